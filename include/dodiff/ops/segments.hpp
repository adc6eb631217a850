#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that group the slices of `x` by integer ids.
///
/// The ids have the shape of the leading axes of `x`, and need not be sorted. An id that is negative or too large is an
/// error at run time. In a segment reduction, slice i of the result combines the slices whose id is i. `count` is the
/// number of segments, and defaults to the largest id plus 1.

namespace dodiff {

/// Returns the sum of each segment. An empty segment gives 0.
DODIFF_API Variable segment_sum(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Returns the mean of each segment. An empty segment gives NaN.
DODIFF_API Variable segment_mean(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Returns the product of each segment. An empty segment gives 1.
DODIFF_API Variable segment_prod(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Returns the maximum of each segment. An empty segment gives the type's lowest value (-inf for floating point).
DODIFF_API Variable segment_max(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Returns the minimum of each segment. An empty segment gives the type's highest value (+inf for floating point).
DODIFF_API Variable segment_min(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Returns the sum of each segment divided by the square root of its length. An empty segment gives 0.
DODIFF_API Variable segment_sqrt_n(const Input& x, const Input& ids, const std::optional<Integers>& count = {});

/// Counts how often each id occurs, as `int64[count]`.
DODIFF_API Variable bincount(const Input& ids, const std::optional<Integers>& count = {});
/// Returns a matrix of shape `[classes, classes]`. Entry (i, j) is the int64 count of the samples with label i and
/// prediction j. If `weights` are given, it is the sum of those samples' weights instead.
DODIFF_API Variable confusion_matrix(const Input& labels, const Input& predictions, const Integers& classes,
                                     const Variable& weights = {});

/// Splits `x` into `count` tensors. Tensor i holds the slices whose id is i, in their original order.
DODIFF_API Variables dynamic_partition(const Input& x, const Input& ids, Integer count);
/// Merges `parts` into one tensor, in which slice `indices[k][i]` is `parts[k][i]`. If an index is repeated, the last
/// slice is kept. Slices that no index names are zero.
DODIFF_API Variable dynamic_stitch(const Variables& indices, const Variables& parts,
                                   SourceLocation where = SourceLocation::current());

}  // namespace dodiff
