#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup derivatives
/// Automatic batching (vectorising map) and per-sample gradients.

namespace dodiff {

/// Options for vmap() and per_sample_grad().
struct VmapOptions {
  /// The batch axis of each input, or `std::nullopt` for an input that all samples share. The default is the first axis
  /// of every input.
  std::vector<std::optional<std::int64_t>> input_axes{};
  /// The position of the batch axis in each result.
  Integer output_axis = 0;
};

/// Applies `function` to each sample of `inputs`, and stacks the results.
///
/// The function is called once, and its nodes are rewritten to process the whole batch. It may read any outer variable.
/// A variable that it creates can be used outside only if it is returned. Each sample gets different random numbers.
DODIFF_API Variables vmap(const GraphFunction& function, const Variables& inputs, const VmapOptions& options = {},
                          SourceLocation where = SourceLocation::current());

/// Computes the gradient of `loss` separately for each sample of `inputs`. It returns the stacked gradients for each of
/// `xs`.
DODIFF_API Variables per_sample_grad(const std::function<Variable(const Variables& sample)>& loss,
                                     const Variables& inputs, const Variables& xs, const VmapOptions& options = {},
                                     SourceLocation where = SourceLocation::current());

}  // namespace dodiff
