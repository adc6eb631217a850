#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that combine the elements along some axes. No axes means all of them, a negative axis counts from the end, and
// `keep_dims` leaves the reduced axes in the result with size 1.
namespace dodiff {

/// 0 over no elements. Integers wrap.
Variable sum(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// NaN over no elements. The mean of integers is exact, and then rounded towards zero.
Variable mean(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// 1 over no elements. Its gradient never divides, so zeros are safe.
Variable prod(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// NaN if any element is, and the type's extreme (an infinity for reals) over no elements. Ties share the gradient.
Variable max(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable min(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// `max(a, b)` reads as the elementwise `maximum`, so axes that come from a variable are spelled `Integers(axes)`.
template <std::derived_from<Variable> T>
Variable max(const Input& x, const T& other) = delete;
template <std::derived_from<Variable> T>
Variable min(const Input& x, const T& other) = delete;
/// Whether some element, or every element, of a bool tensor is true.
Variable any(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable all(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// The Euclidean norm, with no overflow or underflow where the result fits. Every derivative is 0 at 0.
Variable norm2(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// log(sum(exp(x))) with no overflow. Where every element is -inf it is -inf, with gradient 0.
Variable logsumexp(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

struct VarianceOptions {
  bool keep_dims = false;
  /// Taken from the count of elements before dividing by it: 1 gives the unbiased estimator.
  double correction = 0;
};

/// The mean square of the distances from the mean.
Variable variance(const Input& x, const Integers& axes = {}, const VarianceOptions& options = {});
/// The variance's square root. Every derivative is 0 where it is 0.
Variable standard_deviation(const Input& x, const Integers& axes = {}, const VarianceOptions& options = {});

/// The position, as int64, of the first greatest or least element along `axis`, or of the first NaN.
Variable argmax(const Input& x, Integer axis = -1, Flag keep_dims = false);
Variable argmin(const Input& x, Integer axis = -1, Flag keep_dims = false);

struct CumulativeOptions {
  /// Leaves each element out of its own result.
  bool exclusive = false;
  /// Runs from the end of the axis.
  bool reverse = false;
};

/// Running sums and products along `axis`. The product's gradient never divides.
Variable cumsum(const Input& x, Integer axis = -1, const CumulativeOptions& options = {});
Variable cumprod(const Input& x, Integer axis = -1, const CumulativeOptions& options = {});

}  // namespace dodiff
