#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup training
/// Low-rank adapters (LoRA), which fine-tune a model whose own weights stay frozen (see docs/guides/fine-tuning.md).

namespace dodiff {

/// Options for add_adapters().
struct AdapterOptions {
  /// The rank of the change that an adapter makes to its layer's matrix.
  std::int64_t rank = 8;
  /// The adapter's result is multiplied by `alpha / rank`.
  double alpha = 16;
  /// The rate of dropout on the adapter's input, in training.
  double dropout = 0;
  /// Freezes every parameter of the graph that is not part of an adapter. thaw() undoes that.
  bool freeze_base = true;
};

/// Adds an adapter to each linear layer whose weight matches one of the patterns (see find_weights()), and returns the
/// new parameters. A linear layer multiplies its input by a stored matrix, which may be half-precision or quantised.
///
/// The layer `x W` becomes `x W + (alpha / rank) x Aᵀ Bᵀ`, and its result keeps its handle and its name. For the weight
/// "q_proj.weight", A is "q_proj.lora_A.weight" of shape `[rank, in]`, and B is "q_proj.lora_B.weight" of shape
/// `[out, rank]`. B starts at zero, so the model's results do not change until it is trained. A is random, and depends
/// only on its name and on the graph's seed. Both are float32 or wider.
///
/// Throws, and changes nothing, if a pattern matches no linear layer or if a layer already has an adapter.
DODIFF_API Variables add_adapters(const Graph& graph, const std::vector<std::string>& patterns,
                                  const AdapterOptions& options = {});

/// Adds each adapter's change to its layer's matrix, removes the adapter, and returns the number of adapters. It also
/// works on a graph that was saved as a graph file and loaded again.
///
/// A merged matrix has the floating-point type of its layer's input, also if the base was narrower or quantised, since
/// rounding it again could undo the training. Other readers of the base, such as a tied embedding, are not affected.
DODIFF_API std::size_t merge_adapters(const Graph& graph);

}  // namespace dodiff
