#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Elementwise mathematical functions.
///
/// They match the C++ standard library to within 4 ulp, also for infinities and NaN. They take floating-point types.
/// `abs`, `sign`, `square`, `floor`, `ceil`, `round` and `clip` also take integers.

namespace dodiff {

/// Returns the absolute value. The derivative at 0 is 0.
DODIFF_API Variable abs(const Input& x);
/// Returns the sign: -1, 0 or 1. NaN stays NaN.
DODIFF_API Variable sign(const Input& x);
/// Computes `x * x`.
DODIFF_API Variable square(const Input& x);
/// Rounds down to a whole number.
DODIFF_API Variable floor(const Input& x);
/// Rounds up to a whole number.
DODIFF_API Variable ceil(const Input& x);
/// Rounds to the nearest whole number. A tie rounds to the even number.
DODIFF_API Variable round(const Input& x);
/// Computes `min(max(x, low), high)`. The gradient goes to `x` strictly between the bounds, and to a bound elsewhere.
DODIFF_API Variable clip(const Operand& x, const Operand& low, const Operand& high);

/// Returns the square root.
DODIFF_API Variable sqrt(const Input& x);
/// Computes `1 / sqrt(x)`.
DODIFF_API Variable rsqrt(const Input& x);
/// Computes `1 / x`.
DODIFF_API Variable reciprocal(const Input& x);

/// Raises e to the power `x`.
DODIFF_API Variable exp(const Input& x);
/// Computes `exp(x) - 1`. It stays accurate near 0.
DODIFF_API Variable expm1(const Input& x);
/// Returns the natural logarithm.
DODIFF_API Variable log(const Input& x);
/// Computes `log(1 + x)`. It stays accurate near 0.
DODIFF_API Variable log1p(const Input& x);

/// @{
/// Computes a trigonometric function or its inverse. Angles are in radians.
DODIFF_API Variable sin(const Input& x);
DODIFF_API Variable cos(const Input& x);
DODIFF_API Variable tan(const Input& x);
DODIFF_API Variable asin(const Input& x);
DODIFF_API Variable acos(const Input& x);
DODIFF_API Variable atan(const Input& x);
/// @}

/// @{
/// Computes a hyperbolic function or its inverse.
DODIFF_API Variable sinh(const Input& x);
DODIFF_API Variable cosh(const Input& x);
DODIFF_API Variable tanh(const Input& x);
DODIFF_API Variable asinh(const Input& x);
DODIFF_API Variable acosh(const Input& x);
DODIFF_API Variable atanh(const Input& x);
/// @}

/// Computes the error function.
DODIFF_API Variable erf(const Input& x);
/// Computes `1 - erf(x)`. It stays accurate for large `x`.
DODIFF_API Variable erfc(const Input& x);

}  // namespace dodiff
