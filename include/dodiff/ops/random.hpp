#pragma once

#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Random ops, which draw new values on each run and in each iteration of a loop.
///
/// A value depends only on the graph's seed, the run, the node and the element's index. So the backward pass sees the
/// same values as the forward pass, and the number of threads does not matter. Arguments such as bounds and means may
/// be variables, which are broadcast. Gradients flow to all of them except probabilities.

namespace dodiff {

/// Draws `low + (high - low) * u`, where u is uniform on `[0, 1)`. The result stays in `[low, high)` even after
/// rounding. `dtype` must be a floating-point type.
Variable random_uniform(const Graph& graph, DType dtype, const Integers& shape, const Operand& low = 0,
                        const Operand& high = 1);
/// Draws `mean + deviation * z`, where z is standard normal. `dtype` must be a floating-point type.
Variable random_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                       const Operand& deviation = 1);
/// Draws 1 with the given probability, and 0 otherwise. `dtype` may be any type.
Variable random_bernoulli(const Graph& graph, DType dtype, const Integers& shape, const Operand& probability = 0.5);

/// Sets each element to 0 with probability `rate`, and divides the others by `1 - rate`. If the rate is a variable, you
/// can feed it 0 for inference.
Variable dropout(const Input& x, const Operand& rate);
/// Rejects a bool rate at compile time, because `true` would drop every element.
template <std::same_as<bool> T>
Variable dropout(const Input& x, T rate) = delete;

}  // namespace dodiff
