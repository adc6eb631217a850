#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

namespace dodiff {

/// exp(x) / sum(exp(x)) along `axis`, with no overflow. Where every element is -inf it gives zeros.
Variable softmax(const Input& x, std::int64_t axis = -1);
/// The logarithm of softmax, accurate where that underflows.
Variable log_softmax(const Input& x, std::int64_t axis = -1);

struct LayerNormOptions {
  /// The first normalised axis: the statistics are taken over it and all those after it.
  std::int64_t axis = -1;
  double epsilon = 1e-5;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias. `scale` and `bias` are broadcast to x's shape.
Variable layer_norm(const Input& x, const Input& scale, const Input& bias, const LayerNormOptions& options = {});

}  // namespace dodiff
