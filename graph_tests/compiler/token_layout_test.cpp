#include "compiler/model.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff::testing {

TEST_CASE("the residual sums of a vision transformer leave the layout of its image", "[passes]") {
  Model model;
  Variable tokens = transpose(model.input({2, 24, 20}), {0, 2, 1});
  for (int layer = 0; layer < 3; ++layer) tokens += matmul(tokens, model.input({24, 24})) + model.input({24});
  CHECK(occurrences(model.plan({tokens}), "-> float64[2, 24, 20]") == 0);
}

}  // namespace dodiff::testing
