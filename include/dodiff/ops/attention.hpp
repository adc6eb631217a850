#pragma once

#include <optional>

#include "dodiff/graph.hpp"

namespace dodiff {

struct AttentionOptions {
  /// Query i sees only keys 0 to i.
  bool causal = false;
  /// Multiplies the scores. By default it is 1 / sqrt(features).
  std::optional<double> scale{};
  /// Broadcast to [..., queries, keys]: bool, true where a query may see a key, or reals to add to the scores.
  Variable mask{};
};

/// softmax(scale * query key^T) value, for query [..., queries, features], key [..., keys, features] and value
/// [..., keys, values]. The leading axes are broadcast. A query that sees no key gives zeros.
Variable attention(const Input& query, const Input& key, const Input& value, const AttentionOptions& options = {});

}  // namespace dodiff
