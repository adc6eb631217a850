#pragma once

#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Elementwise mathematical functions.
///
/// They match the C++ standard library to within 4 ulp, also for infinities and NaN. They take floating-point types.
/// `abs`, `sign`, `square`, `floor`, `ceil`, `round` and `clip` also take integers.

namespace dodiff {

/// Returns the absolute value. The derivative at 0 is 0.
Variable abs(const Input& x);
/// Returns the sign: -1, 0 or 1. NaN stays NaN.
Variable sign(const Input& x);
/// Computes `x * x`.
Variable square(const Input& x);
/// Rounds down to a whole number.
Variable floor(const Input& x);
/// Rounds up to a whole number.
Variable ceil(const Input& x);
/// Rounds to the nearest whole number. A tie rounds to the even number.
Variable round(const Input& x);
/// Computes `min(max(x, low), high)`. The gradient goes to `x` strictly between the bounds, and to a bound elsewhere.
Variable clip(const Operand& x, const Operand& low, const Operand& high);

/// Returns the square root.
Variable sqrt(const Input& x);
/// Computes `1 / sqrt(x)`.
Variable rsqrt(const Input& x);
/// Computes `1 / x`.
Variable reciprocal(const Input& x);

/// Raises e to the power `x`.
Variable exp(const Input& x);
/// Computes `exp(x) - 1`. It stays accurate near 0.
Variable expm1(const Input& x);
/// Returns the natural logarithm.
Variable log(const Input& x);
/// Computes `log(1 + x)`. It stays accurate near 0.
Variable log1p(const Input& x);

/// @{
/// Computes a trigonometric function or its inverse. Angles are in radians.
Variable sin(const Input& x);
Variable cos(const Input& x);
Variable tan(const Input& x);
Variable asin(const Input& x);
Variable acos(const Input& x);
Variable atan(const Input& x);
/// @}

/// @{
/// Computes a hyperbolic function or its inverse.
Variable sinh(const Input& x);
Variable cosh(const Input& x);
Variable tanh(const Input& x);
Variable asinh(const Input& x);
Variable acosh(const Input& x);
Variable atanh(const Input& x);
/// @}

/// Computes the error function.
Variable erf(const Input& x);
/// Computes `1 - erf(x)`. It stays accurate for large `x`.
Variable erfc(const Input& x);

}  // namespace dodiff
