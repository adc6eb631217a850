#pragma once

#include "dodiff/graph.hpp"

// Elementwise functions, which agree with those of <cmath> to 4 ulp, infinities and NaN included. They take floating
// types; those of the first group also take integers.
namespace dodiff {

/// The slope at 0 is 0.
Variable abs(const Input& x);
/// -1, 0 or 1; NaN stays NaN.
Variable sign(const Input& x);
Variable square(const Input& x);
Variable floor(const Input& x);
Variable ceil(const Input& x);
/// To the nearest whole number, and halves to the even one.
Variable round(const Input& x);
/// min(max(x, low), high). x has the gradient strictly between the bounds, and a bound has it elsewhere.
Variable clip(const Operand& x, const Operand& low, const Operand& high);

Variable sqrt(const Input& x);
/// 1 / sqrt(x).
Variable rsqrt(const Input& x);
Variable reciprocal(const Input& x);

Variable exp(const Input& x);
/// exp(x) - 1, accurate near 0.
Variable expm1(const Input& x);
Variable log(const Input& x);
/// log(1 + x), accurate near 0.
Variable log1p(const Input& x);

Variable sin(const Input& x);
Variable cos(const Input& x);
Variable tan(const Input& x);
Variable asin(const Input& x);
Variable acos(const Input& x);
Variable atan(const Input& x);

Variable sinh(const Input& x);
Variable cosh(const Input& x);
Variable tanh(const Input& x);
Variable asinh(const Input& x);
Variable acosh(const Input& x);
Variable atanh(const Input& x);

Variable erf(const Input& x);
/// 1 - erf(x), accurate for large x.
Variable erfc(const Input& x);

}  // namespace dodiff
