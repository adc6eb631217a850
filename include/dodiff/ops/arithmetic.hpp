#pragma once

#include <utility>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Elementwise arithmetic.
///
/// Operands are broadcast as in NumPy, and must have the same element type. Either operand may be a plain number.
/// Integers wrap around on overflow.

namespace dodiff {

/// Computes `a + b`.
DODIFF_API Variable add(const Operand& a, const Operand& b);
/// Computes `a - b`.
DODIFF_API Variable subtract(const Operand& a, const Operand& b);
/// Computes `a * b`.
DODIFF_API Variable multiply(const Operand& a, const Operand& b);
/// Computes `a / b`. Integer division rounds towards zero, and integer division by zero is an error.
DODIFF_API Variable divide(const Operand& a, const Operand& b);
/// Computes `-x`.
DODIFF_API Variable negative(const Input& x);
/// Raises `base` to the power `exponent`. If the exponent is a non-negative whole number, all derivatives at 0 are
/// finite.
DODIFF_API Variable pow(const Operand& base, const Operand& exponent);

/// Returns the larger of `a` and `b`, or NaN if either is NaN. If they are equal, each gets half of the gradient.
DODIFF_API Variable maximum(const Operand& a, const Operand& b);
/// Returns the smaller of `a` and `b`, or NaN if either is NaN. If they are equal, each gets half of the gradient.
DODIFF_API Variable minimum(const Operand& a, const Operand& b);

/// Computes `a / b` rounded down, like Python's floor division.
DODIFF_API Variable floor_divide(const Operand& a, const Operand& b);
/// Returns the remainder of floor_divide(), which has the sign of `b`, like Python's `%`.
DODIFF_API Variable mod(const Operand& a, const Operand& b);

/// Returns the angle of the point (x, y), in radians from -pi to pi.
DODIFF_API Variable atan2(const Operand& y, const Operand& x);
/// Computes `(x - z)^2`.
DODIFF_API Variable squared_difference(const Operand& x, const Operand& z);
/// Computes `a * b`, but returns 0 if either factor is 0, even if the other is infinite or NaN. Gradient rules use it
/// so that a masked-out branch cannot put NaN into a gradient.
DODIFF_API Variable chain(const Operand& a, const Operand& b);

/// @{
/// The arithmetic operators call add(), subtract(), multiply(), divide() and negative().
inline Variable operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Variable operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Variable operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Variable operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Variable operator-(const Input& x) { return negative(x); }
/// @}
/// Returns `x`.
inline Variable operator+(const Input& x) { return x; }

/// @{
/// A compound assignment adds a node and makes the handle `a` refer to its result. The variable that `a` referred to
/// before does not change.
inline Variable& operator+=(Variable& a, const Operand& b) { return a = add({a, {}}, b); }
inline Variable& operator-=(Variable& a, const Operand& b) { return a = subtract({a, {}}, b); }
inline Variable& operator*=(Variable& a, const Operand& b) { return a = multiply({a, {}}, b); }
inline Variable& operator/=(Variable& a, const Operand& b) { return a = divide({a, {}}, b); }
inline Variable& operator++(Variable& a) { return a += 1; }
inline Variable& operator--(Variable& a) { return a -= 1; }
inline Variable operator++(Variable& a, int) { return std::exchange(a, add({a, {}}, 1)); }
inline Variable operator--(Variable& a, int) { return std::exchange(a, subtract({a, {}}, 1)); }
/// @}

}  // namespace dodiff
