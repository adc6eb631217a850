#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// The rarer elementwise functions. They take floating types; those of the first group also take integers.
namespace dodiff {

Variable cube(const Input& x);
/// Rounds towards zero.
Variable trunc(const Input& x);
/// a / b rounded towards zero, and what it leaves, which has a's sign: C's / and %. Dividing an integer by zero is an
/// error. floor_divide and mod round down.
Variable truncate_divide(const Operand& a, const Operand& b);
Variable fmod(const Operand& a, const Operand& b);
/// b - a and b / a.
Variable reverse_subtract(const Operand& a, const Operand& b);
Variable reverse_divide(const Operand& a, const Operand& b);
/// 1 where x is above `cutoff`, else 0.
Variable heaviside(const Input& x, Scalar cutoff = 0);

/// Exact at the whole powers of their base.
Variable log2(const Input& x);
Variable log10(const Input& x);
/// x * log(y), but 0 where x is 0.
Variable xlogy(const Operand& x, const Operand& y);
/// log(exp(a) + exp(b)), with no overflow.
Variable logaddexp(const Operand& a, const Operand& b);

/// The logarithm of the gamma function's absolute value.
Variable lgamma(const Input& x);
/// The derivative of lgamma.
Variable digamma(const Input& x);
/// The derivative of digamma of the given order, from 0 to 170.
Variable polygamma(const Input& x, Integer order);
/// The inverse of erf.
Variable erfinv(const Input& x);

/// 1.7159 f(2x / 3), where f(y) = sign(y) (1 - 1 / (1 + |y| + y² + 1.41645 y⁴)) is close to tanh.
Variable rational_tanh(const Input& x);
/// max(tanh(x), 0).
Variable rectified_tanh(const Input& x);

}  // namespace dodiff
