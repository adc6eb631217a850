#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Loss functions.
///
/// Most losses compare two tensors element by element. One of the two shapes may be broadcast to the other. It is an
/// error if both would have to grow, as `[n, 1]` and `[n]` would.

namespace dodiff {

/// Selects how a loss combines its terms.
enum class Reduction : std::uint8_t {
  mean,  ///< Returns the mean of the terms.
  sum,   ///< Returns the sum of the terms.
  none,  ///< Returns every term.
};

/// Options for cross_entropy() and nll_loss().
struct CrossEntropyOptions {
  /// The class axis of the logits.
  Integer axis = -1;
  /// How the terms are combined.
  Reduction reduction = Reduction::mean;
  /// Label smoothing: the fraction of each label's probability that is spread evenly over all classes.
  double smoothing = 0;
  /// Optional weights of shape `[classes]`. With integer labels, the mean divides by the sum of the labels' weights.
  Variable class_weights{};
  /// Integer labels with this value add no loss, and do not count in the mean.
  std::optional<std::int64_t> ignore_index{};
};

/// Returns the negative log-likelihood of `labels` under `softmax(logits)`.
///
/// The labels are either integer classes or probabilities. Classes have the shape of `logits` without the class axis,
/// and a class that is out of range is an error. Probabilities have the same shape as `logits`.
DODIFF_API Variable cross_entropy(const Input& logits, const Input& labels, const CrossEntropyOptions& options = {});
/// Works like cross_entropy(), but takes log-probabilities instead of logits.
DODIFF_API Variable nll_loss(const Input& log_probabilities, const Input& labels,
                             const CrossEntropyOptions& options = {});

/// Computes `(prediction - target)^2` and reduces it.
DODIFF_API Variable mean_squared_error(const Input& prediction, const Input& target,
                                       Reduction reduction = Reduction::mean);

/// Computes `abs(prediction - target)` and reduces it.
DODIFF_API Variable mean_absolute_error(const Input& prediction, const Input& target,
                                        Reduction reduction = Reduction::mean);
/// Computes the Huber loss. It is half the squared difference for differences up to `delta`, and grows linearly beyond
/// that.
DODIFF_API Variable huber_loss(const Input& prediction, const Input& target, Real delta = 1,
                               Reduction reduction = Reduction::mean);
/// Computes `max(0, 1 - prediction)` where the label is positive, and `max(0, 1 + prediction)` where the label is 0 or
/// negative.
DODIFF_API Variable hinge_loss(const Input& prediction, const Input& labels, Reduction reduction = Reduction::mean);
/// Computes 1 minus the cosine similarity of the vectors along `axis`. The similarity with a zero vector is 0.
DODIFF_API Variable cosine_loss(const Input& prediction, const Input& target, Integer axis = -1,
                                Reduction reduction = Reduction::mean);
/// Compares the differences between all pairs of elements within each sample, where the first axis is the batch. A
/// sample's loss is the mean squared error of the predicted differences against the target's differences.
DODIFF_API Variable pairwise_squared_error(const Input& prediction, const Input& target,
                                           Reduction reduction = Reduction::mean);
/// Computes the Kullback-Leibler divergence, `target * (log(target) - log_probabilities)`. A term is 0 where the target
/// is 0.
DODIFF_API Variable kl_divergence(const Input& log_probabilities, const Input& target,
                                  Reduction reduction = Reduction::mean);

/// Options for poisson_loss().
struct PoissonLossOptions {
  /// Adds Stirling's approximation of `log(count!)` where the count is greater than 1.
  bool full = false;
  /// How the terms are combined.
  Reduction reduction = Reduction::mean;
};
/// Computes the Poisson negative log-likelihood, `exp(log_rate) - counts * log_rate`.
DODIFF_API Variable poisson_loss(const Input& log_rate, const Input& counts, const PoissonLossOptions& options = {});

/// Options for binary_cross_entropy() and binary_cross_entropy_with_logits().
struct BinaryCrossEntropyOptions {
  /// How the terms are combined.
  Reduction reduction = Reduction::mean;
  /// Label smoothing: moves each label this fraction of the way towards 1/2.
  double smoothing = 0;
  /// An optional weight that multiplies the term of the positive class. It is broadcast.
  Variable positive_weight{};
  /// A number that is added to each probability before taking its logarithm. It is not needed for logits.
  double epsilon = 0;
};
/// Computes `-(labels * log(probabilities) + (1 - labels) * log(1 - probabilities))`.
DODIFF_API Variable binary_cross_entropy(const Input& probabilities, const Input& labels,
                                         const BinaryCrossEntropyOptions& options = {});
/// Computes binary_cross_entropy() of `sigmoid(logits)`. It is accurate for logits of any size.
DODIFF_API Variable binary_cross_entropy_with_logits(const Input& logits, const Input& labels,
                                                     const BinaryCrossEntropyOptions& options = {});

/// Computes `sum(x^2) / 2`.
DODIFF_API Variable l2_loss(const Input& x);

/// Selects how weighted_loss() combines the weighted terms. A mean is 0 if there is no nonzero weight.
enum class WeightedReduction : std::uint8_t {
  mean,          ///< Divides the sum of the terms by the sum of the weights.
  mean_nonzero,  ///< Divides the sum of the terms by the number of nonzero weights.
  sum,           ///< Returns the sum of the terms.
  none,          ///< Returns every weighted term.
};
/// Applies weights to the terms of any loss that was computed with Reduction::none. `weights` are broadcast to the
/// terms. A term with weight 0 is ignored, even if it is NaN.
DODIFF_API Variable weighted_loss(const Input& losses, const Input& weights,
                                  WeightedReduction reduction = WeightedReduction::mean);

/// Options for ctc_loss().
struct CtcOptions {
  /// The number of time steps in each sample, as integers of shape `[batch]`. By default all steps are used.
  Variable logit_lengths{};
  /// The number of labels in each sample, as integers of shape `[batch]`. By default all labels are used.
  Variable label_lengths{};
  /// The blank class, which means "no label". A negative value counts from the end.
  std::int64_t blank = 0;
  /// How the samples' losses are combined. The mean is over the batch, and does not divide by the lengths.
  Reduction reduction = Reduction::mean;
  /// Returns 0 instead of infinity for a sample that has too few steps for its labels. Such a sample has gradient 0
  /// with or without this option.
  bool zero_infinity = false;
};
/// Computes the connectionist temporal classification (CTC) loss. It is the negative log-likelihood of `labels`, over
/// all their alignments with `softmax(logits)`. `logits` has shape `[batch, time, classes]`, and the integer `labels`
/// have `[batch, length]`. It is an error if a label is the blank class.
DODIFF_API Variable ctc_loss(const Input& logits, const Input& labels, const CtcOptions& options = {});

}  // namespace dodiff
