#pragma once

#include <cstdint>
#include <optional>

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
  /// The share of each label's probability that is spread evenly over all classes.
  double smoothing = 0;
  /// [classes]. With integer labels, the mean then divides by the sum of their classes' weights.
  Variable class_weights{};
  /// Integer labels of this value have no loss, and do not count in the mean.
  std::optional<std::int64_t> ignore_index{};
};

/// The negative log-likelihood of `labels` under softmax(logits). Labels are either integer classes, in the logits'
/// shape without the axis of classes, or probabilities, in the logits' shape. A class out of range is an error.
Variable cross_entropy(const Input& logits, const Input& labels, const CrossEntropyOptions& options = {});
/// The same, given the logarithms of the probabilities instead of logits.
Variable nll_loss(const Input& log_probabilities, const Input& labels, const CrossEntropyOptions& options = {});

/// (prediction - target)^2, reduced. Neither shape may be broadcast beyond the other, as [n, 1] and [n] would be.
Variable mean_squared_error(const Input& prediction, const Input& target, Reduction reduction = Reduction::mean);

// The losses below pair their two arguments in the same way.

/// abs(prediction - target).
Variable mean_absolute_error(const Input& prediction, const Input& target, Reduction reduction = Reduction::mean);
/// Half the squared difference up to `delta`, and from there on a straight line.
Variable huber_loss(const Input& prediction, const Input& target, Real delta = 1,
                    Reduction reduction = Reduction::mean);
/// max(0, 1 - prediction) where the label is positive, and max(0, 1 + prediction) where it is 0 or negative.
Variable hinge_loss(const Input& prediction, const Input& labels, Reduction reduction = Reduction::mean);
/// 1 less the cosine of the angle between the vectors along `axis`. That of a zero vector counts as 0.
Variable cosine_loss(const Input& prediction, const Input& target, Integer axis = -1,
                     Reduction reduction = Reduction::mean);
/// For each sample along the first axis, the mean over all pairs of its elements of the squared error of their
/// difference.
Variable pairwise_squared_error(const Input& prediction, const Input& target, Reduction reduction = Reduction::mean);
/// target * (log(target) - log_probabilities), which is 0 where the target is.
Variable kl_divergence(const Input& log_probabilities, const Input& target, Reduction reduction = Reduction::mean);

struct PoissonLossOptions {
  /// Adds Stirling's approximation of log(count!) where the count is above 1.
  bool full = false;
  Reduction reduction = Reduction::mean;
};
/// exp(log_rate) - counts * log_rate.
Variable poisson_loss(const Input& log_rate, const Input& counts, const PoissonLossOptions& options = {});

struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// Moves each label this share of the way to 1/2.
  double smoothing = 0;
  /// Multiplies the term of the positive class. It is broadcast.
  Variable positive_weight{};
  /// Added to a probability before its logarithm is taken. Logits need none.
  double epsilon = 0;
};
/// -(labels * log(probabilities) + (1 - labels) * log(1 - probabilities)).
Variable binary_cross_entropy(const Input& probabilities, const Input& labels,
                              const BinaryCrossEntropyOptions& options = {});
/// The same of sigmoid(logits), accurate for any logit.
Variable binary_cross_entropy_with_logits(const Input& logits, const Input& labels,
                                          const BinaryCrossEntropyOptions& options = {});

/// Half the sum of x's squares.
Variable l2_loss(const Input& x);

/// What weighted_loss makes of the weighted terms. A mean over no weight is 0.
enum class WeightedReduction : std::uint8_t {
  mean,          ///< their sum over the sum of the weights
  mean_nonzero,  ///< their sum over the number of weights that are not 0
  sum,
  none,
};
/// Weighs the terms of any loss that was given Reduction::none. `weights` are broadcast to them, and a term of weight
/// 0 counts for nothing, even if it is NaN.
Variable weighted_loss(const Input& losses, const Input& weights,
                       WeightedReduction reduction = WeightedReduction::mean);

struct CtcOptions {
  /// Integers [batch]: how many steps, and how many labels, each sample has. By default it has all.
  Variable logit_lengths{};
  Variable label_lengths{};
  /// The class that stands for no label. A negative one counts from the end.
  std::int64_t blank = 0;
  /// The mean is over the batch; it does not divide by lengths.
  Reduction reduction = Reduction::mean;
  /// Gives 0, rather than infinity, for a sample with too few steps for its labels. Its gradient is 0 either way.
  bool zero_infinity = false;
};
/// Connectionist temporal classification: the negative log-likelihood of the integer `labels` [batch, length], over
/// all their alignments with softmax(logits) [batch, time, classes]. A label that is the blank is an error.
Variable ctc_loss(const Input& logits, const Input& labels, const CtcOptions& options = {});

}  // namespace dodiff
