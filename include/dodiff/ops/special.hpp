#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Less common elementwise functions.
///
/// They take floating-point types. `cube`, `trunc`, `truncate_divide`, `fmod`, `reverse_subtract`, `reverse_divide` and
/// `heaviside` also take integers.

namespace dodiff {

/// Computes `x * x * x`.
DODIFF_API Variable cube(const Input& x);
/// Rounds towards zero.
DODIFF_API Variable trunc(const Input& x);
/// Computes `a / b` rounded towards zero, like integer division in C. Integer division by zero is an error. To round
/// down, use floor_divide().
DODIFF_API Variable truncate_divide(const Operand& a, const Operand& b);
/// Returns the remainder of truncate_divide(), which has the sign of `a`, like `%` in C. Integer division by zero is an
/// error. For the sign of `b`, use mod().
DODIFF_API Variable fmod(const Operand& a, const Operand& b);
/// Computes `b - a`.
DODIFF_API Variable reverse_subtract(const Operand& a, const Operand& b);
/// Computes `b / a`.
DODIFF_API Variable reverse_divide(const Operand& a, const Operand& b);
/// Returns 1 where `x` is greater than `cutoff`, and 0 elsewhere.
DODIFF_API Variable heaviside(const Input& x, Scalar cutoff = 0);

/// Returns the base-2 logarithm. It is exact for whole powers of 2.
DODIFF_API Variable log2(const Input& x);
/// Returns the base-10 logarithm. It is exact for whole powers of 10.
DODIFF_API Variable log10(const Input& x);
/// Computes `x * log(y)`, and returns 0 where `x` is 0.
DODIFF_API Variable xlogy(const Operand& x, const Operand& y);
/// Computes `log(exp(a) + exp(b))` without overflow.
DODIFF_API Variable logaddexp(const Operand& a, const Operand& b);

/// Returns the logarithm of the absolute value of the gamma function.
DODIFF_API Variable lgamma(const Input& x);
/// Returns the derivative of lgamma().
DODIFF_API Variable digamma(const Input& x);
/// Returns a derivative of digamma(). `order` ranges from 0 to 170.
DODIFF_API Variable polygamma(const Input& x, Integer order);
/// Returns the inverse of the error function, erf().
DODIFF_API Variable erfinv(const Input& x);

/// Computes `1.7159 * f(2x / 3)`, where `f(y) = sign(y) * (1 - 1 / (1 + abs(y) + y^2 + 1.41645 * y^4))` approximates
/// tanh.
DODIFF_API Variable rational_tanh(const Input& x);
/// Computes `max(tanh(x), 0)`.
DODIFF_API Variable rectified_tanh(const Input& x);

}  // namespace dodiff
