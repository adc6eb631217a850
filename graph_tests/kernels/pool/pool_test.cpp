#include <cstdint>
#include <vector>

#include "dodiff/eval.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {

TEST_CASE("maxima are located in windows whose taps are too many to count in 64 bits") {
  constexpr std::int64_t kHuge = 2'147'483'647;
  const Tensor x({1, 1, 1, 1, 3}, std::vector<double>{1, 5, 3});
  const std::vector<Tensor> places =
      run_op("max_pool_indices", {x}, {{"kernel", Sizes{kHuge, kHuge, kHuge}}, {"same", true}});
  CHECK(same_bits(places.front(), Tensor::full(int64, x.shape(), 1)));
}

}  // namespace dodiff::testing
