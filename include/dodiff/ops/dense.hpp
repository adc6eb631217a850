#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/graph.hpp"

// The parts of fully connected layers.
namespace dodiff {

/// x [..., in] times `weights` [in, out], plus `bias` [out] unless that is no variable.
Variable linear(const Input& x, const Input& weights, const Variable& bias = {});
/// relu(linear(x, weights, bias)).
Variable linear_relu(const Input& x, const Input& weights, const Variable& bias = {});
/// Adds the vector `bias` along `axis`.
Variable bias_add(const Input& x, const Input& bias, Integer axis = -1);

struct EmbeddingOptions {
  /// A row that gets no gradient.
  std::optional<std::int64_t> padding_index{};
};

/// The rows of `table` [rows, features] at integer `indices` of any shape. A negative index is an error.
Variable embedding(const Input& table, const Input& indices, const EmbeddingOptions& options = {});

}  // namespace dodiff
