#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Norms, distances and statistics. Axes and `keep_dims` are as in reductions.hpp, and two operands are broadcast.
namespace dodiff {

/// The sum, the greatest, the least and the mean of the absolute values. norm_max is 0 over no elements.
Variable norm1(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable norm_max(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable abs_min(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable abs_mean(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// The sum of the squares.
Variable squared_norm(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// argmax and argmin of the absolute values.
Variable abs_argmax(const Input& x, Integer axis = -1, Flag keep_dims = false);
Variable abs_argmin(const Input& x, Integer axis = -1, Flag keep_dims = false);

/// -sum(x log(x)), where 0 log(0) is 0; the same in bits; and the logarithm of the first.
Variable entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable shannon_entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
Variable log_entropy(const Input& x, const Integers& axes = {}, Flag keep_dims = false);

/// sum(a * b).
Variable vecdot(const Input& a, const Input& b, const Integers& axes = -1, Flag keep_dims = false);
/// norm2 and norm1 of a - b.
Variable euclidean_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
Variable manhattan_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
/// The cosine of the angle between a and b, which is 0 with gradient 0 if either is zero; and 1 less that.
Variable cosine_similarity(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
Variable cosine_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
/// 1 - sum(min(a, b)) / sum(max(a, b)), and 0 if both are zero.
Variable jaccard_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);
/// How many elements differ, as int64.
Variable hamming_distance(const Input& a, const Input& b, const Integers& axes = {}, Flag keep_dims = false);

struct Moments {
  Variable mean;
  Variable variance;
};
/// The mean, and the variance over the count.
Moments moments(const Input& x, const Integers& axes = {}, Flag keep_dims = false);
/// The moments of `count` numbers, given the sums of their distances from `shift` and of those distances' squares.
Moments normalize_moments(const Input& count, const Input& sums, const Input& squares, Real shift = 0);
/// (x - mean) / standard deviation along `axes`, and 0 where the elements are all equal.
Variable standardize(const Input& x, const Integers& axes = {});

/// x, scaled down where its norm2 along `axes`, or that over the number of elements, is above `limit`.
Variable clip_by_norm(const Input& x, Real limit, const Integers& axes = {});
Variable clip_by_average_norm(const Input& x, Real limit, const Integers& axes = {});

/// The elementwise sum, mean and maximum of several tensors, and the number of the first that has the maximum.
Variable add_n(const Variables& terms, SourceLocation where = SourceLocation::current());
Variable mean_n(const Variables& terms, SourceLocation where = SourceLocation::current());
Variable max_n(const Variables& terms, SourceLocation where = SourceLocation::current());
Variable argmax_n(const Variables& terms, SourceLocation where = SourceLocation::current());

}  // namespace dodiff
