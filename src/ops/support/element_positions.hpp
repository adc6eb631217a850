#pragma once

#include "dodiff/op_context.hpp"

namespace dodiff::ops {

// The position in the buffer of each element of a tensor, in row-major order.
Sizes element_positions(const Sizes& sizes, const Layout& layout);
// For each element of a tensor of sizes `to`, the element that broadcasting takes from one of sizes `from`.
Sizes broadcast_positions(const Sizes& from, const Sizes& to);

}  // namespace dodiff::ops
