#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "dodiff/graph.hpp"

namespace dodiff {

struct VmapOptions {
  /// For each input, the axis that holds the samples, or std::nullopt for one that all samples share. By default it
  /// is the first axis of every input.
  std::vector<std::optional<std::int64_t>> input_axes{};
  /// Where the samples lie in each result.
  std::int64_t output_axis = 0;
};

/// What `function` gives for each sample of `inputs`, stacked. It is called once, and its nodes are rewritten to do
/// the whole batch. It may read any outer variable, but what it makes can leave it only by being returned. Its
/// random draws differ from sample to sample.
Variables vmap(const GraphFunction& function, const Variables& inputs, const VmapOptions& options = {},
               SourceLocation where = SourceLocation::current());

/// For each of `xs`, the gradients of `loss` on each sample of `inputs`, stacked.
Variables per_sample_grad(const std::function<Variable(const Variables& sample)>& loss, const Variables& inputs,
                          const Variables& xs, const VmapOptions& options = {},
                          SourceLocation where = SourceLocation::current());

}  // namespace dodiff
