#pragma once

#include "dodiff/graph.hpp"

// Elementwise arithmetic. Operands are broadcast as in NumPy and have one element type; either may be a plain number.
// Integers wrap around.
namespace dodiff {

Variable add(const Operand& a, const Operand& b);
Variable subtract(const Operand& a, const Operand& b);
Variable multiply(const Operand& a, const Operand& b);
/// Integers are rounded towards zero, and dividing one by zero is an error.
Variable divide(const Operand& a, const Operand& b);
Variable negative(const Input& x);
/// Whole, non-negative powers have finite derivatives at 0, at every order.
Variable pow(const Operand& base, const Operand& exponent);

/// NaN wins, and a tie shares the gradient equally.
Variable maximum(const Operand& a, const Operand& b);
Variable minimum(const Operand& a, const Operand& b);

/// a / b rounded down, and what it leaves, which has b's sign: Python's // and %.
Variable floor_divide(const Operand& a, const Operand& b);
Variable mod(const Operand& a, const Operand& b);

/// The angle of the point (x, y), from -pi to pi.
Variable atan2(const Operand& y, const Operand& x);
/// (x - z)².
Variable squared_difference(const Operand& x, const Operand& z);
/// a * b, but 0 if either is 0, even against an infinity or a NaN. Derivative rules multiply with it, so that a
/// branch that is masked out cannot spoil a gradient.
Variable chain(const Operand& a, const Operand& b);

inline Variable operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Variable operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Variable operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Variable operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Variable operator-(const Input& x) { return negative(x); }

/// These add a node and point the handle `a` at its result; the variable that it named does not change.
inline Variable& operator+=(Variable& a, const Operand& b) { return a = add({a, {}}, b); }
inline Variable& operator-=(Variable& a, const Operand& b) { return a = subtract({a, {}}, b); }
inline Variable& operator*=(Variable& a, const Operand& b) { return a = multiply({a, {}}, b); }
inline Variable& operator/=(Variable& a, const Operand& b) { return a = divide({a, {}}, b); }

}  // namespace dodiff
