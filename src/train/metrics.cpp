#include "dodiff/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/message.hpp"

namespace dodiff {
namespace {

double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

// The chance that a row of the class scores above one that is not, with ties counting half.
double roc_auc(std::span<const double> scores, std::size_t classes, const Sizes& labels, std::int64_t wanted) {
  std::vector<double> others;
  std::vector<double> members;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const double score = scores[row * classes + wanted];
    if (std::isnan(score)) return NAN;
    (labels[row] == wanted ? members : others).push_back(score);
  }
  if (members.empty() || others.empty()) return NAN;
  std::ranges::sort(members);
  double wins = 0;
  for (const double score : others) {
    const auto ties = std::ranges::equal_range(members, score);
    wins += static_cast<double>(members.end() - ties.end()) + static_cast<double>(ties.size()) / 2;
  }
  return wins / static_cast<double>(members.size()) / static_cast<double>(others.size());
}

}  // namespace

ClassificationMetrics classification_metrics(const Tensor& probabilities, const Tensor& labels) {
  const std::int64_t rows = labels.element_count();
  const bool is_binary = probabilities.element_count() == rows;
  if (rows == 0 || probabilities.rank() == 0 ||
      (!is_binary && probabilities.element_count() != rows * probabilities.shape().back()) ||
      probabilities.element_count() == 0) {
    fail("metrics: the probabilities {} do not fit the labels {}", probabilities.type(), labels.type());
  }
  const std::int64_t classes = is_binary ? 2 : probabilities.shape().back();
  std::vector<double> scores;
  for (const double score : probabilities.to_vector<double>()) {
    if (is_binary) scores.push_back(1 - score);
    scores.push_back(score);
  }

  ClassificationMetrics metrics;
  metrics.confusion.assign(classes, Sizes(classes));
  Sizes actual;
  Sizes predictions(classes);
  for (const double label : labels.to_vector<double>()) {
    if (!(label >= 0 && label < static_cast<double>(classes)) || label != std::floor(label)) {
      fail("metrics: the label {} is not one of the classes 0 to {}", label, classes - 1);
    }
    const std::span<const double> row = std::span(scores).subspan(actual.size() * classes, classes);
    const std::int64_t predicted = std::ranges::max_element(row) - row.begin();
    ++metrics.confusion[actual.emplace_back(static_cast<std::int64_t>(label))][predicted];
    ++predictions[predicted];
  }

  double all_hits = 0;
  double seen = 0;
  double ranked = 0;
  ClassScores total;
  for (std::int64_t index = 0; index < classes; ++index) {
    const Sizes& counts = metrics.confusion[index];
    const auto hits = static_cast<double>(counts[index]);
    const auto members = static_cast<double>(std::accumulate(counts.begin(), counts.end(), std::int64_t{0}));
    const auto claimed = static_cast<double>(predictions[index]);
    const ClassScores own{.precision = ratio(hits, claimed),
                          .recall = ratio(hits, members),
                          .f1 = ratio(2 * hits, members + claimed),
                          .roc_auc = roc_auc(scores, classes, actual, index)};
    metrics.classes.push_back(own);
    all_hits += hits;
    seen += members + claimed > 0 ? 1 : 0;
    total.precision += own.precision;
    total.recall += own.recall;
    total.f1 += own.f1;
    if (std::isnan(own.roc_auc)) continue;
    total.roc_auc += own.roc_auc;
    ++ranked;
  }
  metrics.accuracy = all_hits / static_cast<double>(rows);
  metrics.mean = {.precision = total.precision / seen,
                  .recall = total.recall / seen,
                  .f1 = total.f1 / seen,
                  .roc_auc = ranked > 0 ? total.roc_auc / ranked : NAN};
  return metrics;
}

RegressionMetrics regression_metrics(const Tensor& predictions, const Tensor& targets) {
  if (targets.element_count() == 0 || targets.rank() == 0 || predictions.rank() == 0 ||
      predictions.shape()[0] != targets.shape()[0] || predictions.element_count() != targets.element_count()) {
    fail("metrics: the predictions {} do not fit the targets {}", predictions.type(), targets.type());
  }
  const std::vector<double> predicted = predictions.to_vector<double>();
  const std::vector<double> actual = targets.to_vector<double>();
  const std::size_t columns = actual.size() / targets.shape()[0];
  const auto count = static_cast<double>(actual.size());
  RegressionMetrics metrics;
  for (std::size_t column = 0; column < columns; ++column) {
    // Measured from the first row, so that a constant column has no spread at all.
    double offset = 0;
    for (std::size_t at = column; at < actual.size(); at += columns) offset += actual[at] - actual[column];
    const double mean = actual[column] + offset / static_cast<double>(targets.shape()[0]);
    double errors = 0;
    double spread = 0;
    for (std::size_t at = column; at < actual.size(); at += columns) {
      const double error = predicted[at] - actual[at];
      metrics.mae += std::abs(error) / count;
      errors += error * error;
      spread += (actual[at] - mean) * (actual[at] - mean);
    }
    metrics.mse += errors / count;
    metrics.r2 += (spread > 0 ? 1 - errors / spread : errors == 0 ? 1 : 0) / static_cast<double>(columns);
  }
  return metrics;
}

}  // namespace dodiff
