#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Scaled dot-product attention, multi-head attention and rotary embeddings.

namespace dodiff {

/// Positions the causal mask when there are fewer queries than keys. In all other cases, query i sees keys 0 to i.
enum class CausalAlignment : std::uint8_t {
  first_key,  ///< Query i sees keys 0 to i, as in PyTorch's `is_causal`.
  last_key,   ///< The last query sees every key. Use this to decode with a cache of earlier keys.
};

/// Options for attention().
struct AttentionOptions {
  /// Applies a causal mask, so that a query cannot see the keys that come after it.
  bool causal = false;
  /// The factor that multiplies the scores. The default is `1 / sqrt(features)`.
  std::optional<double> scale{};
  /// An optional mask, which is broadcast to `[..., queries, keys]`. A bool mask is true where a query may see a key. A
  /// floating-point mask is added to the scores.
  ///
  /// With inputs of shape `[batch, heads, time, features]`, a mask `[batch, queries, keys]` applies to every head, and
  /// a mask `[heads, queries, keys]` applies to every sample. A mask that fits both forms is an error, so give it both
  /// axes.
  Variable mask{};
  /// The position of the causal mask.
  CausalAlignment alignment = CausalAlignment::last_key;
  /// Grouped-query attention: the key and the value have fewer heads than the query, on the third axis from the end.
  /// Each serves a group of consecutive query heads, and is not copied.
  bool grouped = false;
};

/// Computes `softmax(scale * query * key^T) * value`, with matrix products.
///
/// `query` has shape `[..., queries, features]`, `key` has `[..., keys, features]`, and `value` has
/// `[..., keys, values]`. The leading axes are broadcast. The result is zero for a query that sees no key.
DODIFF_API Variable attention(const Input& query, const Input& key, const Input& value,
                              const AttentionOptions& options = {});

/// Options for rotary_embedding().
struct RotaryOptions {
  /// Pairs each even feature with the next one. By default, feature i is paired with feature `i + features / 2`.
  bool interleaved = false;
};

/// Rotates each pair `(a, b)` of features to `(a cos - b sin, b cos + a sin)`.
///
/// `x` has shape `[..., features]`, with an even number of features. The last axis of `cosines` and `sines` has an
/// element for each pair, or one for each feature. Their other axes are broadcast to those of `x`.
DODIFF_API Variable rotary_embedding(const Input& x, const Input& cosines, const Input& sines,
                                     const RotaryOptions& options = {});

/// The weights of multi_head_attention(). Each matrix has shape `[in, out]`, as in linear(). Each bias is optional,
/// with shape `[out]`. The query, key and value projections output the features of the first head, then the second, and
/// so on.
struct MultiHeadWeights {
  /// The projection of the queries.
  Variable query{};
  /// The projection of the keys.
  Variable key{};
  /// The projection of the values.
  Variable value{};
  /// The projection of the concatenated heads.
  Variable output{};
  /// The bias of the query projection.
  Variable query_bias{};
  /// The bias of the key projection.
  Variable key_bias{};
  /// The bias of the value projection.
  Variable value_bias{};
  /// The bias of the output projection.
  Variable output_bias{};
};

/// Options for multi_head_attention().
struct MultiHeadOptions {
  /// The number of query heads.
  std::int64_t heads = 1;
  /// The number of key and value heads, for grouped-query attention. Each serves a group of consecutive query heads. 0
  /// means the same number as `heads`.
  std::int64_t key_heads = 0;
  /// Applies a causal mask, so that a query cannot see the keys that come after it.
  bool causal = false;
  /// The factor that multiplies the scores. The default is 1 over the square root of the features in one head.
  std::optional<double> scale{};
  /// An optional mask for scores of shape `[..., heads, queries, keys]`. See AttentionOptions::mask.
  Variable mask{};
  /// An optional padding mask, `bool[..., keys]`. It is true for keys that may be seen, and false for padding.
  Variable key_mask{};
  /// The position of the causal mask.
  CausalAlignment alignment = CausalAlignment::last_key;
};

/// Projects the inputs, computes attention in each head, and projects the concatenated heads. `query` has shape
/// `[..., queries, in]`, and `key` and `value` have `[..., keys, in]`. The result has shape `[..., queries, out]`.
DODIFF_API Variable multi_head_attention(const Input& query, const Input& key, const Input& value,
                                         const MultiHeadWeights& weights, const MultiHeadOptions& options = {});

}  // namespace dodiff
