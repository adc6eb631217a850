#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops for fully connected layers and embeddings.

namespace dodiff {

/// Computes `matmul(x, weights) + bias`. `x` has shape `[..., in]`, `weights` has `[in, out]`, and the optional `bias`
/// has `[out]`.
DODIFF_API Variable linear(const Input& x, const Input& weights, const Variable& bias = {});
/// Computes `relu(linear(x, weights, bias))`.
DODIFF_API Variable linear_relu(const Input& x, const Input& weights, const Variable& bias = {});
/// Adds the vector `bias` along `axis`.
DODIFF_API Variable bias_add(const Input& x, const Input& bias, Integer axis = -1);

/// Options for embedding().
struct EmbeddingOptions {
  /// The index of a row that gets no gradient, such as the row for padding.
  std::optional<std::int64_t> padding_index{};
};

/// Looks up rows of `table`, which has shape `[rows, features]`. `indices` are integers of any shape. A negative index
/// is an error.
DODIFF_API Variable embedding(const Input& table, const Input& indices, const EmbeddingOptions& options = {});

}  // namespace dodiff
