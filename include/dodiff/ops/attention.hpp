#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/graph.hpp"

namespace dodiff {

/// Where a causal mask's diagonal lies when there are fewer queries than keys. Otherwise query i sees keys 0 to i.
enum class CausalAlignment : std::uint8_t {
  first_key,  ///< Query i sees keys 0 to i, as in PyTorch's `is_causal`.
  last_key,   ///< The last query sees every key, as decoding over a cache of earlier keys needs.
};

struct AttentionOptions {
  /// Hides from each query the keys that come after it.
  bool causal = false;
  /// Multiplies the scores. By default it is 1 / sqrt(features).
  std::optional<double> scale{};
  /// Broadcast to [..., queries, keys]: bool, true where a query may see a key, or reals to add to the scores.
  /// For inputs [batch, heads, time, features], a mask [batch, queries, keys] serves every head of its sample, and a
  /// mask [heads, queries, keys] every sample. One that could be either is an error: give it both axes.
  Variable mask{};
  CausalAlignment alignment = CausalAlignment::last_key;
};

/// softmax(scale * query key^T) value, for query [..., queries, features], key [..., keys, features] and value
/// [..., keys, values]. The leading axes are broadcast. A query that sees no key gives zeros.
Variable attention(const Input& query, const Input& key, const Input& value, const AttentionOptions& options = {});

/// Each matrix is [in, out], as in `linear`, and each bias [out] or no variable. The first three give the features of
/// one head after another.
struct MultiHeadWeights {
  Variable query{};
  Variable key{};
  Variable value{};
  Variable output{};
  Variable query_bias{};
  Variable key_bias{};
  Variable value_bias{};
  Variable output_bias{};
};

struct MultiHeadOptions {
  std::int64_t heads = 1;
  /// The heads of the keys and values, if there are fewer: each then serves a run of query heads.
  std::int64_t key_heads = 0;
  bool causal = false;
  std::optional<double> scale{};
  /// As in AttentionOptions, for scores of the shape [..., heads, queries, keys].
  Variable mask{};
  /// bool[..., keys]: true at the keys that may be seen, and false at padding.
  Variable key_mask{};
  CausalAlignment alignment = CausalAlignment::last_key;
};

/// Projects query [..., queries, in], key and value [..., keys, in], attends in each head, and projects the joined
/// heads to [..., queries, out].
Variable multi_head_attention(const Input& query, const Input& key, const Input& value, const MultiHeadWeights& weights,
                              const MultiHeadOptions& options = {});

}  // namespace dodiff
