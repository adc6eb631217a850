#pragma once

#include "dodiff/graph.hpp"

// Random draws, fresh on each run and in each iteration of a loop. A draw depends only on the graph's seed, the run,
// the node and the element's index, so the backward pass sees the same one, on any number of threads. Bounds, means
// and the like may be variables, which are broadcast; gradients flow to all but a probability.
namespace dodiff {

/// low + (high - low) * u, for u uniform on [0, 1). The type is floating, and rounding never leaves [low, high).
Variable random_uniform(const Graph& graph, DType dtype, const Integers& shape, const Operand& low = 0,
                        const Operand& high = 1);
/// mean + deviation * z, for a standard normal z. The type is floating.
Variable random_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                       const Operand& deviation = 1);
/// 1 with the given probability, else 0, in any type.
Variable random_bernoulli(const Graph& graph, DType dtype, const Integers& shape, const Operand& probability = 0.5);

/// Sets each element to 0 with the probability `rate`, and divides the others by 1 - rate. A rate that is a variable
/// can be fed 0 for inference.
Variable dropout(const Input& x, const Operand& rate);
/// `true` is no rate: it would drop everything.
template <std::same_as<bool> T>
Variable dropout(const Input& x, T rate) = delete;

}  // namespace dodiff
