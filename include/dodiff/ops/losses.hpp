#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

namespace dodiff {

/// What a loss makes of its terms.
enum class Reduction : std::uint8_t {
  mean,
  sum,
  none,  ///< keeps each term
};

struct CrossEntropyOptions {
  /// The logits' axis of classes.
  std::int64_t axis = -1;
  Reduction reduction = Reduction::mean;
};

/// The negative log-likelihood of `labels` under softmax(logits). Labels are either integer classes, in the logits'
/// shape without the axis of classes, or probabilities, in the logits' shape. A class out of range is an error.
Variable cross_entropy(const Input& logits, const Input& labels, const CrossEntropyOptions& options = {});

/// (prediction - target)^2, reduced. Neither shape may be broadcast beyond the other, as [n, 1] and [n] would be.
Variable mean_squared_error(const Input& prediction, const Input& target, Reduction reduction = Reduction::mean);

}  // namespace dodiff
