#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// More random distributions. The rules in random.hpp apply to them too.

namespace dodiff {

/// Draws from the exponential distribution with mean `1 / rate`. `dtype` must be a floating-point type.
DODIFF_API Variable random_exponential(const Graph& graph, DType dtype, const Integers& shape, const Operand& rate = 1);
/// Draws `exp(mean + deviation * z)`, where z is standard normal. `dtype` must be a floating-point type.
DODIFF_API Variable random_log_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                                      const Operand& deviation = 1);
/// Draws `mean + deviation * z`, where z is standard normal and limited to the range from -2 to 2. `dtype` must be a
/// floating-point type.
DODIFF_API Variable random_truncated_normal(const Graph& graph, DType dtype, const Integers& shape,
                                            const Operand& mean = 0, const Operand& deviation = 1);
/// Draws the number of successes in `trials` trials, each with the given probability. `dtype` may be any type that can
/// hold `trials`.
DODIFF_API Variable random_binomial(const Graph& graph, DType dtype, const Integers& shape, Integer trials,
                                    Real probability = 0.5);
/// Draws `count` int64 class indices for each row of `logits`, which has shape `[..., classes]`. The probabilities are
/// `softmax(logits)`. It is an error if a row contains NaN or +inf, or contains only -inf.
DODIFF_API Variable random_categorical(const Input& logits, const Integers& count);

}  // namespace dodiff
