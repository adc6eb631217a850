#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Reductions, which combine the elements along some axes.
///
/// An empty list of axes means all axes, and a negative axis counts from the end. `keep_dims` keeps the reduced axes in
/// the result, with size 1.

namespace dodiff {

/// Returns the sum. The sum of no elements is 0. Integers wrap around on overflow.
DODIFF_API Variable sum(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the mean. The mean of no elements is NaN. The mean of integers is computed exactly, and then rounded towards
/// zero.
DODIFF_API Variable mean(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the product. The product of no elements is 1. The gradient uses no division, so zeros are safe.
DODIFF_API Variable prod(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Returns the maximum, or NaN if any element is NaN. Tied elements share the gradient. The maximum of no elements is
/// the type's lowest value, which is -inf for floating-point types.
DODIFF_API Variable max(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the minimum, or NaN if any element is NaN. Tied elements share the gradient. The minimum of no elements is
/// the type's highest value, which is +inf for floating-point types.
DODIFF_API Variable min(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Rejects two variables at compile time, because the call looks like the elementwise maximum(). To pass axes that are
/// in a variable, write `Integers(axes)`.
template <std::derived_from<Variable> T>
Variable max(const Input& x, const T& other) = delete;
/// Rejects two variables at compile time, because the call looks like the elementwise minimum().
template <std::derived_from<Variable> T>
Variable min(const Input& x, const T& other) = delete;
/// Returns whether any element of a bool tensor is true.
DODIFF_API Variable any(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns whether all elements of a bool tensor are true.
DODIFF_API Variable all(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Returns the Euclidean norm. It does not overflow or underflow if the result fits in the type. All derivatives are 0
/// where the norm is 0.
DODIFF_API Variable norm2(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Computes `log(sum(exp(x)))` without overflow. If every element is -inf, the result is -inf and the gradient is 0.
DODIFF_API Variable logsumexp(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Options for variance() and standard_deviation().
struct VarianceOptions {
  /// Keeps the reduced axes in the result, with size 1.
  bool keep_dims = false;
  /// The divisor is the number of elements minus this value. 1 gives the unbiased estimator.
  double correction = 0;
};

/// Returns the variance, which is the mean squared distance from the mean.
DODIFF_API Variable variance(const Input& x, const Integers& axes = {}, const VarianceOptions& options = {});
/// Returns the square root of the variance. All derivatives are 0 where the result is 0.
DODIFF_API Variable standard_deviation(const Input& x, const Integers& axes = {}, const VarianceOptions& options = {});

/// Returns the int64 index of the first maximum along `axis`, or of the first NaN if there is one.
DODIFF_API Variable argmax(const Input& x, Integer axis = -1, Flag keep_dims = false);
/// Returns the int64 index of the first minimum along `axis`, or of the first NaN if there is one.
DODIFF_API Variable argmin(const Input& x, Integer axis = -1, Flag keep_dims = false);

/// Options for cumsum() and cumprod().
struct CumulativeOptions {
  /// Excludes each element from its own result.
  bool exclusive = false;
  /// Accumulates from the end of the axis towards its start.
  bool reverse = false;
};

/// Returns the cumulative sum along `axis`.
DODIFF_API Variable cumsum(const Input& x, Integer axis = -1, const CumulativeOptions& options = {});
/// Returns the cumulative product along `axis`. The gradient uses no division, so zeros are safe.
DODIFF_API Variable cumprod(const Input& x, Integer axis = -1, const CumulativeOptions& options = {});

}  // namespace dodiff
