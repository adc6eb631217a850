#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup training
/// Metrics for classification and regression.

namespace dodiff {

/// The scores of one class, or their mean over the classes.
struct ClassScores {
  /// The fraction of this class's predictions that are correct. It is 0 if the class is never predicted.
  double precision = 0;
  /// The fraction of this class's rows that are predicted correctly. It is 0 if the class has no rows.
  double recall = 0;
  /// The harmonic mean of precision and recall.
  double f1 = 0;
  /// The area under the ROC curve, for this class against the rest. It is NaN if all rows or no rows have this class.
  double roc_auc = 0;
};

/// One entry of a confusion matrix.
struct ConfusionCount {
  /// The true class.
  std::int64_t actual = 0;
  /// The predicted class.
  std::int64_t predicted = 0;
  /// The number of rows with this true class and this prediction.
  std::int64_t rows = 0;
  /// Returns whether all members are equal.
  bool operator==(const ConfusionCount&) const = default;
};

/// The largest number of classes for which ClassificationMetrics::confusion is filled.
inline constexpr std::int64_t kMaxConfusionClasses = 2048;

/// The result of classification_metrics(). A row with a NaN score predicts no class: it counts as wrong, makes every
/// AUC NaN, and is left out of the confusion matrix.
struct ClassificationMetrics {
  /// The fraction of rows that are predicted correctly.
  double accuracy = 0;
  /// The unweighted mean (macro average) over the classes that occur or are predicted. For binary classification, the
  /// usual scores are in `classes[1]`.
  ClassScores mean;
  /// The scores of each class.
  std::vector<ClassScores> classes;
  /// The confusion matrix. `confusion[actual][predicted]` counts the rows whose weight is not 0. It is empty if there
  /// are more than kMaxConfusionClasses classes.
  std::vector<Sizes> confusion;
  /// The nonzero entries of the confusion matrix, for any number of classes. They are sorted by the actual class, and
  /// then by the predicted class.
  std::vector<ConfusionCount> sparse_confusion{};
};

/// Options for classification_metrics().
struct ClassificationOptions {
  /// One finite, non-negative weight for each label. A label with weight 0 is ignored, and need not be a valid class.
  Tensor weights{};
  /// Whether the scores are logits. Scores for several classes are also treated as logits if any is outside `[0, 1]`.
  bool logits = false;
  /// The class axis of the scores.
  Integer axis = -1;
};

/// Compares predicted scores with the true classes in `labels`. `scores` has one more axis than `labels`, for the
/// classes. For two classes, it may instead hold one score per label: the probability of class 1, or its logit if
/// `logits` is set. Throws if there is no label with a nonzero weight.
DODIFF_API ClassificationMetrics classification_metrics(const Tensor& scores, const Tensor& labels,
                                                        const ClassificationOptions& options = {});

/// The result of regression_metrics(). Every metric is NaN if a prediction or target with a nonzero weight is NaN.
struct RegressionMetrics {
  /// The mean squared error.
  double mse = 0;
  /// The mean absolute error.
  double mae = 0;
  /// The coefficient of determination (R²), averaged over the columns. A constant column scores 1 if it is predicted
  /// exactly, and 0 otherwise.
  double r2 = 0;
};

/// Compares predictions with targets. Both must have the same number of rows and of elements. `weights` holds one
/// finite, non-negative weight for each target. Throws if there is no target with a nonzero weight.
DODIFF_API RegressionMetrics regression_metrics(const Tensor& predictions, const Tensor& targets,
                                                const Tensor& weights = {});

}  // namespace dodiff
