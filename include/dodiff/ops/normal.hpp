#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// The standard normal distribution.
///
/// The functions are elementwise, and take floating-point types. They keep their relative accuracy far into the tails.
/// For the upper tail, use symmetry: `normal_cdf(-x)` is `1 - normal_cdf(x)` without the cancellation.

namespace dodiff {

/// Returns the probability density, `exp(-x^2 / 2) / sqrt(2 pi)`.
DODIFF_API Variable normal_pdf(const Input& x);
/// Returns the cumulative distribution function: the probability that a draw is at most `x`. It is SciPy's `ndtr`.
DODIFF_API Variable normal_cdf(const Input& x);
/// Returns the logarithm of normal_cdf(), also where that would underflow or round to 1. It is SciPy's `log_ndtr`.
DODIFF_API Variable normal_log_cdf(const Input& x);
/// Returns the inverse of normal_cdf(), which is SciPy's `ndtri`. It is -inf at 0, inf at 1, and NaN outside `[0, 1]`.
DODIFF_API Variable normal_quantile(const Input& probability);

}  // namespace dodiff
