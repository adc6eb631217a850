#pragma once

#include <string_view>

#include "ops/support/shape_rules.hpp"

// Small pieces of decompositions that lay values out along axes. Sizes are in size.hpp.
namespace dodiff::ops {

// An attribute that holds an axis of x, counted from the front.
int axis_attribute(const BuildContext& op, const Variable& x, std::string_view name = "axis");

// A vector, with axes of size 1 after it so that it broadcasts along `axis` of `rank` axes.
Variable lying_along(const Variable& vector, int axis, int rank);
// 0, 1, ... as int64, which broadcasts along that axis of x.
Variable positions_along(const Variable& x, int axis);
// Each element's row-major position, as int64 in x's shape.
Variable flat_positions(const Variable& x);
// Each of them, broadcast to the shape that they have together.
Variables broadcast_together(Variables parts);

}  // namespace dodiff::ops
