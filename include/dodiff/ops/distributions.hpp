#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// More random draws, which behave as those of random.hpp do.
namespace dodiff {

/// Waiting times with the mean 1 / rate. The type is floating.
Variable random_exponential(const Graph& graph, DType dtype, const Integers& shape, const Operand& rate = 1);
/// exp(mean + deviation * z), for a standard normal z. The type is floating.
Variable random_log_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                           const Operand& deviation = 1);
/// mean + deviation * z, for a standard normal z that lies between -2 and 2. The type is floating.
Variable random_truncated_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean = 0,
                                 const Operand& deviation = 1);
/// How many of `trials` succeed, each with the given probability, in any type that reaches `trials`.
Variable random_binomial(const Graph& graph, DType dtype, const Integers& shape, Integer trials,
                         Real probability = 0.5);
/// `count` classes, as int64, for each row of [..., classes], drawn with the probabilities softmax(logits).
/// A row with a NaN, with inf or with nothing above -inf is an error.
Variable random_categorical(const Input& logits, const Integers& count);

}  // namespace dodiff
