#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Comparisons, logical ops and casts. Operands are broadcast as in NumPy, and may be plain numbers.

namespace dodiff {

/// @{
/// Compares `a` and `b` elementwise, and returns bool. If either element is NaN, only `not_equal` is true.
DODIFF_API Variable equal(const Operand& a, const Operand& b);
DODIFF_API Variable not_equal(const Operand& a, const Operand& b);
DODIFF_API Variable less(const Operand& a, const Operand& b);
DODIFF_API Variable less_equal(const Operand& a, const Operand& b);
DODIFF_API Variable greater(const Operand& a, const Operand& b);
DODIFF_API Variable greater_equal(const Operand& a, const Operand& b);
/// @}

/// @{
/// The comparison operators call equal(), less() and so on. They return a bool variable, not a C++ bool.
inline Variable operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Variable operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Variable operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Variable operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Variable operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Variable operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
/// @}

/// @{
/// Applies a logical operation elementwise. The operands and the result are bool.
DODIFF_API Variable logical_and(const Operand& a, const Operand& b);
DODIFF_API Variable logical_or(const Operand& a, const Operand& b);
DODIFF_API Variable logical_xor(const Operand& a, const Operand& b);
DODIFF_API Variable logical_not(const Input& x);
/// @}

/// Returns true where the floating-point `x` is NaN.
DODIFF_API Variable is_nan(const Input& x);
/// Returns true where the floating-point `x` is positive or negative infinity.
DODIFF_API Variable is_inf(const Input& x);
/// Returns true where the floating-point `x` is neither infinite nor NaN.
DODIFF_API Variable is_finite(const Input& x);

/// Returns `a` where the bool `condition` is true, and `b` elsewhere. If both `a` and `b` are numbers, the result has
/// the floating-point type from which the condition was computed, as in `where(x > 0, 1, -1)`.
DODIFF_API Variable where(const Input& condition, const Operand& a, const Operand& b);

/// Converts `x` to another element type. If `x` already has that type, it is returned unchanged.
///
/// A floating-point value rounds to the nearest value of a floating-point type. For an integer type, it rounds towards
/// zero and saturates, and NaN becomes 0. A conversion between integer types wraps around. For bool, every nonzero
/// value becomes true.
DODIFF_API Variable cast(const Input& x, DType dtype);

}  // namespace dodiff
