#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff {

/// A precision or recall of no cases is 0. The AUC is NaN unless some rows are of the class and some are not.
struct ClassScores {
  double precision = 0;
  double recall = 0;
  double f1 = 0;
  /// The area under the ROC curve, of this class against the rest.
  double roc_auc = 0;
};

/// How many rows of one class were given one prediction.
struct ConfusionCount {
  std::int64_t actual = 0;
  std::int64_t predicted = 0;
  std::int64_t rows = 0;
  bool operator==(const ConfusionCount&) const = default;
};

/// The most classes for which ClassificationMetrics::confusion is filled.
inline constexpr std::int64_t kMaxConfusionClasses = 2048;

/// A row with a NaN score predicts no class: it counts as wrong, makes every AUC NaN, and is in no confusion count.
struct ClassificationMetrics {
  double accuracy = 0;
  /// Plain means over the classes that occur or are predicted. For two classes, classes[1] has the usual figures.
  ClassScores mean;
  std::vector<ClassScores> classes;
  /// confusion[actual][predicted] counts the rows whose weight is not 0. Empty beyond kMaxConfusionClasses.
  std::vector<Sizes> confusion;
  /// The counts that are not 0, for any number of classes, sorted by the actual and then the predicted class.
  std::vector<ConfusionCount> sparse_confusion{};
};

struct ClassificationOptions {
  /// One for each label, finite and not negative. A label of weight 0 is ignored, and need not be a class.
  Tensor weights{};
  /// Whether the scores are logits. Scores for several classes are also taken as logits if any is outside [0, 1].
  bool logits = false;
  /// The scores' axis of classes.
  std::int64_t axis = -1;
};

/// `labels` are classes, and `scores` has one more axis, over the classes. With one score for each label, it is that of
/// class 1 of two, and must be a probability unless `logits` is set. Throws if no label counts.
ClassificationMetrics classification_metrics(const Tensor& scores, const Tensor& labels,
                                             const ClassificationOptions& options = {});

/// A NaN in a prediction or a target that counts makes each figure NaN.
struct RegressionMetrics {
  /// The mean squared error and the mean absolute error.
  double mse = 0;
  double mae = 0;
  /// The mean over the columns. For a constant column it is 1 if that is predicted exactly, and else 0.
  double r2 = 0;
};

/// Both have the same number of rows and of elements. `weights` has one for each target, finite and not negative.
/// Throws if no target counts.
RegressionMetrics regression_metrics(const Tensor& predictions, const Tensor& targets, const Tensor& weights = {});

}  // namespace dodiff
