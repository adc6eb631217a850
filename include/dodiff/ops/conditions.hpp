#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/graph.hpp"

// Ops that count and find the elements that meet a condition. Axes and `keep_dims` are as in reductions.hpp.
namespace dodiff {

/// As int64. NaN is not zero.
Variable count_nonzero(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable count_zero(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// The share of the elements that are zero, as float32.
Variable zero_fraction(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// A comparison that is chosen by name: "equal", "not_equal", "less", "less_equal", "greater" or "greater_equal", or
/// one of those after "abs_" for x's absolute value; or "is_nan", "is_inf" or "is_finite", which ignore `value`.
Variable match_condition(const Input& x, std::string_view condition, Scalar value = 0);
/// How many elements meet it, as int64.
Variable match_condition_count(const Input& x, std::string_view condition, Scalar value = 0, const Integers& axes = {},
                               Flag keep_dims = false);

/// The position, as int64, of the first or last true element of a mask such as `x > 0`, or -1 if there is none.
Variable first_index(const Input& mask, Integer axis = -1, Flag keep_dims = false);
Variable last_index(const Input& mask, Integer axis = -1, Flag keep_dims = false);

/// True at the first greatest element along `axes`, or the first NaN, and false elsewhere.
Variable is_max(const Input& x, const Integers& axes = {});
/// Whether each element, in row-major order, is at least, or above, the one before it: a bool scalar.
Variable is_non_decreasing(const Input& x);
Variable is_strictly_increasing(const Input& x);

}  // namespace dodiff
