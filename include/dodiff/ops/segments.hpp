#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/graph.hpp"

// Ops that group the slices of x by integer ids. The ids have the shape of x's leading axes and may come in any order.
// An id that is negative or too large is an error when the graph runs.
namespace dodiff {

/// Slice i of the result combines the slices whose id is i. Without `count`, there is one for each id up to the
/// greatest. An empty segment gives what the reduction gives over no elements: 0, NaN, 1 or the type's extreme.
Variable segment_sum(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
Variable segment_mean(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
Variable segment_prod(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
Variable segment_max(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
Variable segment_min(const Input& x, const Input& ids, const std::optional<Integers>& count = {});
/// Each segment's sum over the square root of its length, and 0 for an empty one.
Variable segment_sqrt_n(const Input& x, const Input& ids, const std::optional<Integers>& count = {});

/// How often each id occurs, as int64[count].
Variable bincount(const Input& ids, const std::optional<Integers>& count = {});
/// [classes, classes], where row i and column j count the samples with label i and prediction j, as int64, or sum
/// their `weights`.
Variable confusion_matrix(const Input& labels, const Input& predictions, const Integers& classes,
                          const Variable& weights = {});

/// `count` tensors, of which number i holds the slices whose id is i, in order.
Variables dynamic_partition(const Input& x, const Input& ids, Integer count);
/// One tensor whose slice indices[k][i] is parts[k][i]. The last of repeated indices wins, and gaps are zero.
Variable dynamic_stitch(const Variables& indices, const Variables& parts,
                        SourceLocation where = SourceLocation::current());

}  // namespace dodiff
