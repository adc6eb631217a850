#pragma once

#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// The functions of `<cmath>` that math.hpp and special.hpp lack, so that code for `double` finds them by
/// argument-dependent lookup.
///
/// They work elementwise, and take floating-point types. `fabs`, `fmin`, `fmax`, `rint` and `nearbyint` also take
/// integers.

namespace dodiff {

/// Returns abs().
Variable fabs(const Input& x);
/// Returns the smaller of `a` and `b`. Unlike minimum(), it returns the other operand if one is NaN.
Variable fmin(const Operand& a, const Operand& b);
/// Returns the larger of `a` and `b`. Unlike maximum(), it returns the other operand if one is NaN.
Variable fmax(const Operand& a, const Operand& b);
/// Returns `a - b` where `a` is greater than `b`, and 0 elsewhere.
Variable fdim(const Operand& a, const Operand& b);
/// Computes `a * b + c` with one rounding.
Variable fma(const Operand& a, const Operand& b, const Operand& c);
/// Computes `a + t * (b - a)`. It is exactly `a` at 0, and `b` at 1.
Variable lerp(const Operand& a, const Operand& b, const Operand& t);
/// Computes `a - n * b` exactly, where `n` is `a / b` rounded to the nearest whole number.
Variable remainder(const Operand& a, const Operand& b);

/// @{
/// Returns the square root of the sum of the squares, as norm2() does. It does not overflow if the result fits.
Variable hypot(const Operand& x, const Operand& y);
Variable hypot(const Operand& x, const Operand& y, const Operand& z);
/// @}
/// Returns the cube root.
Variable cbrt(const Input& x);
/// Raises 2 to the power `x`.
Variable exp2(const Input& x);
/// Returns the gamma function.
Variable tgamma(const Input& x);

/// @{
/// Multiplies `x` by 2 to the power `exponent`, which is rounded towards zero and may have an integer type.
Variable ldexp(const Operand& x, const Operand& exponent);
Variable scalbn(const Operand& x, const Operand& exponent);
/// @}
/// Returns the binary exponent, which is `floor(log2(abs(x)))` without any rounding.
Variable logb(const Input& x);

/// @{
/// Returns round(), which rounds a tie to the even number.
Variable rint(const Input& x);
Variable nearbyint(const Input& x);
/// @}
/// Rounds to the nearest int64. A tie rounds away from zero.
Variable lround(const Input& x);
/// Stores trunc() of `x` in `whole`, and returns the fraction that is left.
Variable modf(const Input& x, Variable* whole);

/// Returns the absolute value of `size`, with the sign of `sign`.
Variable copysign(const Operand& size, const Operand& sign);
/// Returns true where the sign is negative, also for -0.
Variable signbit(const Input& x);
/// @{
/// Returns is_nan(), is_inf() or is_finite(). The result is a bool variable, not a C++ bool.
Variable isnan(const Input& x);
Variable isinf(const Input& x);
Variable isfinite(const Input& x);
/// @}

}  // namespace dodiff
