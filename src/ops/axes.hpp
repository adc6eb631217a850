#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/shape_rules.hpp"

// Small pieces of decompositions that handle axes whose sizes may be symbolic.
namespace dodiff::ops {

// An attribute that holds an axis of x, counted from the front.
int axis_attribute(const BuildContext& op, const Variable& x, std::string_view name = "axis");
// An attribute that gives the number of results.
std::size_t result_count(const OpContext& op);
// The dtypes rule of an op with that many results of its first input's type.
std::vector<DType> counted_dtypes(const InferContext& op);

// Sizes, each int64[1] or longer, as one list.
Integers listed(const Variables& sizes);
// The sizes of the axes [begin, end) of x, as an int64 vector.
Variable sizes_between(const Variable& x, std::int64_t begin, std::int64_t end = kToEnd);
// A vector, with axes of size 1 after it so that it broadcasts along `axis` of `rank` axes.
Variable lying_along(const Variable& vector, int axis, int rank);
// 0, 1, ... as int64, which broadcasts along that axis of x.
Variable positions_along(const Variable& x, int axis);
// Each element's row-major position, as int64 in x's shape.
Variable flat_positions(const Variable& x);
// Each of them, broadcast to the shape that they have together.
Variables broadcast_together(Variables parts);

// x as int64. Throws unless it has an integer type.
Variable as_int64(const Variable& x);
// The operand's value, unless it is a variable.
std::optional<double> number_of(const Operand& operand);

}  // namespace dodiff::ops
