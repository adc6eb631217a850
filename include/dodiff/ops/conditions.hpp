#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that count and find the elements that meet a condition. `axes` and `keep_dims` work as in reductions.hpp.

namespace dodiff {

/// Counts the nonzero elements, as int64. NaN counts as nonzero.
DODIFF_API Variable count_nonzero(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Counts the elements that are zero, as int64.
DODIFF_API Variable count_zero(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the fraction of the elements that are zero, as float32.
DODIFF_API Variable zero_fraction(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Tests each element with a condition that is given by name.
///
/// "equal", "not_equal", "less", "less_equal", "greater" and "greater_equal" compare `x` with `value`. With the prefix
/// "abs_", they compare the absolute value of `x`. "is_nan", "is_inf" and "is_finite" ignore `value`.
DODIFF_API Variable match_condition(const Input& x, std::string_view condition, Scalar value = 0);
/// Counts the elements for which match_condition() is true, as int64.
DODIFF_API Variable match_condition_count(const Input& x, std::string_view condition, Scalar value = 0,
                                          const Integers& axes = {}, Flag keep_dims = false);

/// Returns the int64 index of the first true element of a mask such as `x > 0`, or -1 if there is none.
DODIFF_API Variable first_index(const Input& mask, Integer axis = -1, Flag keep_dims = false);
/// Returns the int64 index of the last true element of a mask, or -1 if there is none.
DODIFF_API Variable last_index(const Input& mask, Integer axis = -1, Flag keep_dims = false);

/// Returns a mask that is true only at the first maximum along `axes`, or at the first NaN if there is one.
DODIFF_API Variable is_max(const Input& x, const Integers& axes = {});
/// Returns a bool scalar that is true if each element, in row-major order, is at least the previous one.
DODIFF_API Variable is_non_decreasing(const Input& x);
/// Returns a bool scalar that is true if each element, in row-major order, is greater than the previous one.
DODIFF_API Variable is_strictly_increasing(const Input& x);

}  // namespace dodiff
