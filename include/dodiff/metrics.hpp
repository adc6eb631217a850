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

struct ClassificationMetrics {
  double accuracy = 0;
  /// Plain means over the classes that occur or are predicted. For two classes, classes[1] has the usual figures.
  ClassScores mean;
  std::vector<ClassScores> classes;
  /// confusion[actual][predicted] counts rows.
  std::vector<Sizes> confusion;
};

/// `labels` are classes, and `probabilities` has one more axis, over the classes. With one probability for each label,
/// it is that of class 1 of two. Logits give the same figures but for the AUC, unless there is only one.
ClassificationMetrics classification_metrics(const Tensor& probabilities, const Tensor& labels);

struct RegressionMetrics {
  /// The mean squared error and the mean absolute error.
  double mse = 0;
  double mae = 0;
  /// The mean over the columns. For a constant column it is 1 if that is predicted exactly, and else 0.
  double r2 = 0;
};

/// Both have the same number of rows and of elements.
RegressionMetrics regression_metrics(const Tensor& predictions, const Tensor& targets);

}  // namespace dodiff
