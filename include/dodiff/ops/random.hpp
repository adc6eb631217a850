#pragma once

#include <cstdint>
#include <functional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Random ops, which draw new values on each run and in each iteration of a loop.
///
/// A value depends only on the graph's seed, the run, the node and the element's index. So the backward pass sees the
/// same values as the forward pass, and the number of threads does not matter. Arguments such as bounds and means may
/// be variables, which are broadcast. Gradients flow to all of them except probabilities.
///
/// Inside with_key(), a key takes the place of the seed and the run, so that a call can repeat its draws. A key is an
/// `int64[2]`.

namespace dodiff {

/// Draws `low + (high - low) * u`, where u is uniform on `[0, 1)`. The result stays in `[low, high)` even after
/// rounding. `dtype` must be a floating-point type.
DODIFF_API Variable random_uniform(const Graph& graph, DType dtype, const Integers& shape, const Operand& low = 0,
                                   const Operand& high = 1);
/// Draws `mean + deviation * z`, where z is standard normal. `dtype` must be a floating-point type.
DODIFF_API Variable random_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                                  const Operand& deviation = 1);
/// Draws 1 with the given probability, and 0 otherwise. `dtype` may be any type.
DODIFF_API Variable random_bernoulli(const Graph& graph, DType dtype, const Integers& shape,
                                     const Operand& probability = 0.5);

/// Sets each element to 0 with probability `rate`, and divides the others by `1 - rate`. If the rate is a variable, you
/// can feed it 0 for inference.
DODIFF_API Variable dropout(const Input& x, const Operand& rate);
/// Rejects a bool rate at compile time, because `true` would drop every element.
template <std::same_as<bool> T>
Variable dropout(const Input& x, T rate) = delete;

/// Makes a key from an integer, to pass to a function.
DODIFF_API Tensor random_key(std::uint64_t seed);
/// Makes the same key from an integer variable. Seeds of shape `[...]` give keys of shape `[..., 2]`.
DODIFF_API Variable random_key(const Input& seeds);
/// Derives a key from `key` and an integer, such as a step number. Its draws are independent of those of `key` and of
/// any other index. Indices of shape `[...]` give keys of shape `[..., 2]`.
DODIFF_API Variable fold_key(const Input& key, const Operand& index);
/// Derives `count` independent keys, of shape `[count, 2]`. Row i is `fold_key(key, i)`.
DODIFF_API Variable split_key(const Input& key, const Integers& count);

/// Returns `function()`, in which every random op and dropout layer draws from `key` instead of the graph's random
/// state.
///
/// A draw then depends only on the key, on how many random ops `function` has added before it, and on the iterations of
/// the loops and vmap() calls inside `function`. So the same key repeats the draws in another call, in another use of
/// with_key(), and in another graph. Loops outside do not change them; use fold_key() for that.
DODIFF_API Variables with_key(const Input& key, const std::function<Variables()>& function);
/// Works like the overload above, for a function that returns a single variable.
DODIFF_API Variable with_key(const Input& key, const std::function<Variable()>& function);
/// Returns copies of `variables` that draw from `key` instead of the graph's random state. It does for nodes that exist
/// already, such as those of a loaded model, what with_key() does for new ones. The variables must not belong to a
/// branch or a loop's body.
DODIFF_API Variables rekeyed(const Input& key, const Variables& variables);

}  // namespace dodiff
