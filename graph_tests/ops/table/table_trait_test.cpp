#include <algorithm>

#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// Passes rely on a record's traits, so each row checks them.
namespace dodiff::testing {

TEST_CASE("swapping the inputs of a commutative op keeps its result", "[table][traits]") {
  for_each_row([](const Row& row) {
    if (!op_named(row.op).has(Trait::commutative)) return;
    Row swapped = row;
    std::ranges::reverse(swapped.inputs);
    for (const DType dtype : {float64, float32}) {
      if (!fits(row, dtype)) continue;
      CHECK(close(Trial(swapped, {.dtype = dtype}).evaluate(), Trial(row, {.dtype = dtype}).evaluate(), 0.0));
    }
  });
}

}  // namespace dodiff::testing
