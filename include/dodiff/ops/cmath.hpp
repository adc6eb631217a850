#pragma once

#include "dodiff/compiler.h"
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
DODIFF_API Variable fabs(const Input& x);
/// Returns the smaller of `a` and `b`. Unlike minimum(), it returns the other operand if one is NaN.
DODIFF_API Variable fmin(const Operand& a, const Operand& b);
/// Returns the larger of `a` and `b`. Unlike maximum(), it returns the other operand if one is NaN.
DODIFF_API Variable fmax(const Operand& a, const Operand& b);
/// Returns `a - b` where `a` is greater than `b`, and 0 elsewhere.
DODIFF_API Variable fdim(const Operand& a, const Operand& b);
/// Computes `a * b + c` with one rounding.
DODIFF_API Variable fma(const Operand& a, const Operand& b, const Operand& c);
/// Computes `a + t * (b - a)`. It is exactly `a` at 0, and `b` at 1.
DODIFF_API Variable lerp(const Operand& a, const Operand& b, const Operand& t);
/// Computes `a - n * b` exactly, where `n` is `a / b` rounded to the nearest whole number.
DODIFF_API Variable remainder(const Operand& a, const Operand& b);

/// @{
/// Returns the square root of the sum of the squares, as norm2() does. It does not overflow if the result fits.
DODIFF_API Variable hypot(const Operand& x, const Operand& y);
DODIFF_API Variable hypot(const Operand& x, const Operand& y, const Operand& z);
/// @}
/// Returns the cube root.
DODIFF_API Variable cbrt(const Input& x);
/// Raises 2 to the power `x`.
DODIFF_API Variable exp2(const Input& x);
/// Returns the gamma function.
DODIFF_API Variable tgamma(const Input& x);

/// @{
/// Multiplies `x` by 2 to the power `exponent`, which is rounded towards zero and may have an integer type.
DODIFF_API Variable ldexp(const Operand& x, const Operand& exponent);
DODIFF_API Variable scalbn(const Operand& x, const Operand& exponent);
/// @}
/// Returns the binary exponent, which is `floor(log2(abs(x)))` without any rounding.
DODIFF_API Variable logb(const Input& x);

/// @{
/// Returns round(), which rounds a tie to the even number.
DODIFF_API Variable rint(const Input& x);
DODIFF_API Variable nearbyint(const Input& x);
/// @}
/// Rounds to the nearest int64. A tie rounds away from zero.
DODIFF_API Variable lround(const Input& x);
/// Stores trunc() of `x` in `whole`, and returns the fraction that is left.
DODIFF_API Variable modf(const Input& x, Variable* whole);

/// Returns the absolute value of `size`, with the sign of `sign`.
DODIFF_API Variable copysign(const Operand& size, const Operand& sign);
/// Returns true where the sign is negative, also for -0.
DODIFF_API Variable signbit(const Input& x);
/// @{
/// Returns is_nan(), is_inf() or is_finite(). The result is a bool variable, not a C++ bool.
DODIFF_API Variable isnan(const Input& x);
DODIFF_API Variable isinf(const Input& x);
DODIFF_API Variable isfinite(const Input& x);
/// @}

}  // namespace dodiff
