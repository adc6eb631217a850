#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Norms, distances and statistics. `axes` and `keep_dims` work as in reductions.hpp. Two operands are broadcast.

namespace dodiff {

/// Returns the sum of the absolute values (the L1 norm).
DODIFF_API Variable norm1(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the largest absolute value (the infinity norm), or 0 if there are no elements.
DODIFF_API Variable norm_max(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the smallest absolute value.
DODIFF_API Variable abs_min(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the mean of the absolute values.
DODIFF_API Variable abs_mean(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the sum of the squares.
DODIFF_API Variable squared_norm(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Computes `argmax(abs(x))`.
DODIFF_API Variable abs_argmax(const Input& x, Integer axis = -1, Flag keep_dims = false);
/// Computes `argmin(abs(x))`.
DODIFF_API Variable abs_argmin(const Input& x, Integer axis = -1, Flag keep_dims = false);

/// Computes `-sum(x * log(x))`. An element that is 0 adds nothing.
DODIFF_API Variable entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the entropy() in bits, `-sum(x * log2(x))`.
DODIFF_API Variable shannon_entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Returns the logarithm of entropy().
DODIFF_API Variable log_entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// Computes the dot product `sum(a * b)` along `axes`.
DODIFF_API Variable vecdot(const Input& a, const Input& b, const Integers& axes = -1, Flag keep_dims = false);
/// Computes `norm2(a - b)`.
DODIFF_API Variable euclidean_distance(const Input& a, const Input& b, const Integers& axes = {},
                                       Flag keep_dims = false);
/// Computes `norm1(a - b)`.
DODIFF_API Variable manhattan_distance(const Input& a, const Input& b, const Integers& axes = {},
                                       Flag keep_dims = false);
/// Returns the cosine of the angle between `a` and `b`. If either vector is zero, the result and its gradient are 0.
DODIFF_API Variable cosine_similarity(const Input& a, const Input& b, const Integers& axes = {},
                                      Flag keep_dims = false);
/// Computes `1 - cosine_similarity(a, b)`.
DODIFF_API Variable cosine_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
/// Computes `1 - sum(minimum(a, b)) / sum(maximum(a, b))`. The result is 0 if both vectors are zero.
DODIFF_API Variable jaccard_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
/// Counts the elements that differ, as int64.
DODIFF_API Variable hamming_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);

/// The result of moments() and normalize_moments().
struct Moments {
  /// The mean.
  Variable mean;
  /// The population variance, which divides by the number of elements.
  Variable variance;
};
/// Returns the mean and the variance along `axes`.
DODIFF_API Moments moments(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// Computes the mean and the variance of `count` numbers from their sums. `sums` is `sum(x - shift)`, and `squares` is
/// `sum((x - shift)^2)`.
DODIFF_API Moments normalize_moments(const Input& count, const Input& sums, const Input& squares, Real shift = 0);
/// Subtracts the mean and divides by the standard deviation along `axes`. The result is 0 if all elements are equal.
DODIFF_API Variable standardize(const Input& x, const Integers& axes = {});

/// Scales `x` down where its norm2() along `axes` is greater than `limit`, so that the norm equals `limit`.
DODIFF_API Variable clip_by_norm(const Input& x, Real limit, const Integers& axes = {});
/// Works like clip_by_norm(), but limits the norm divided by the number of elements.
DODIFF_API Variable clip_by_average_norm(const Input& x, Real limit, const Integers& axes = {});

/// Returns the elementwise sum of several tensors.
DODIFF_API Variable add_n(const Variables& terms, SourceLocation where = SourceLocation::current());
/// Returns the elementwise mean of several tensors.
DODIFF_API Variable mean_n(const Variables& terms, SourceLocation where = SourceLocation::current());
/// Returns the elementwise maximum of several tensors.
DODIFF_API Variable max_n(const Variables& terms, SourceLocation where = SourceLocation::current());
/// For each element, returns the index of the first tensor that has the maximum.
DODIFF_API Variable argmax_n(const Variables& terms, SourceLocation where = SourceLocation::current());

}  // namespace dodiff
