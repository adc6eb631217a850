#include "dodiff/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {
namespace {

double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

std::vector<double> checked_weights(const Tensor& weights, const Tensor& targets) {
  if (!weights.defined()) return std::vector<double>(targets.element_count(), 1);
  if (weights.element_count() != targets.element_count()) {
    fail("metrics: the weights {} do not fit the targets {}", weights.type(), targets.type());
  }
  std::vector<double> values = weights.to_vector<double>();
  for (const double weight : values) {
    if (!std::isfinite(weight) || weight < 0) fail("metrics: a weight must be finite and not negative, not {}", weight);
  }
  if (std::ranges::count(values, 0) == std::ssize(values)) fail("metrics: every target is ignored or has weight 0");
  return values;
}

// Reads the scores of one label at a time, so that they are never all held as doubles.
class ScoreReader {
 public:
  ScoreReader(const Tensor& scores, const Tensor& labels, const ClassificationOptions& options)
      : scores_(scores), is_binary_(scores.element_count() == labels.element_count()), logits_(options.logits) {
    const bool has_scores = scores.rank() > 0 && scores.element_count() > 0;
    if (has_scores && !is_binary_) layout_ = around_axis(scores.shape(), normalize_axis(options.axis, scores.rank()));
    if (!has_scores || (!is_binary_ && !fits(labels, options.axis))) {
      fail("metrics: the scores {} do not fit the labels {}", scores.type(), labels.type());
    }
    row_.resize(is_binary_ ? 2 : layout_.size);
  }

  std::int64_t classes() const { return std::ssize(row_); }

  // Decides, from the labels that count, whether the scores are probabilities.
  void inspect(const Sizes& counted) {
    // A float16 softmax can round a little above 1.
    const auto is_outside = [](double score) { return score < 0 || score > 1.001; };
    for (std::size_t at = 0; at < counted.size() && !logits_; ++at) {
      const std::span<const double> row = read(counted[at]);
      const auto outside = std::ranges::find_if(row, is_outside);
      logits_ = outside != row.end();
      if (logits_ && is_binary_) {
        fail("metrics: the score {} is not a probability; for a logit, give its sigmoid", *outside);
      }
    }
  }

  // Scores that compare, within the row and with other rows, as the classes' probabilities do.
  std::span<const double> operator[](std::int64_t label) {
    const std::span<double> row = read(label);
    if (is_binary_) {
      row_[0] = (logits_ ? 0 : 1) - row_[1];
    } else if (logits_) {
      // The infinities of a mask, and of an overflow, must not meet in a subtraction.
      const double largest = std::ranges::max(row);
      double total = 0;
      for (double& score : row) total += std::exp(score = score == largest ? 0 : score - largest);
      const double logarithm = std::log(total);
      for (double& score : row) score -= logarithm;
    }
    return row_;
  }

 private:
  // Labels may be flattened, or have axes of size 1.
  bool fits(const Tensor& labels, std::int64_t axis) const {
    Sizes expected = scores_.shape();
    expected.erase(expected.begin() + normalize_axis(axis, scores_.rank()));
    Sizes given = labels.shape();
    std::erase(expected, 1);
    std::erase(given, 1);
    return expected.size() == given.size() ? expected == given : product(expected) == product(given);
  }

  std::span<double> read(std::int64_t label) {
    const std::span<double> row = std::span(row_).last(layout_.size);
    const std::int64_t first = (label / layout_.inner * layout_.size * layout_.inner) + (label % layout_.inner);
    with_element(scores_.dtype(), [&]<class T>(T) {
      const T* const source = scores_.data<T>() + first;
      for (std::int64_t at = 0; at < layout_.size; ++at) row[at] = convert<double>(source[at * layout_.inner]);
    });
    return row;
  }

  const Tensor& scores_;
  bool is_binary_;
  bool logits_;
  AroundAxis layout_{.outer = 0, .size = 1, .inner = 1};
  std::vector<double> row_;
};

// The weights that one class's scores are computed from.
struct ClassTotals {
  double hits = 0;
  double members = 0;
  double claimed = 0;
  // Each member's score for the class, with its weight. Once sorted, the weight is that of all members up to it.
  std::vector<std::pair<double, double>> ranking;
  double others = 0;
  // Over all pairs of a member and another row: the product of their weights if the member scores higher.
  double wins = 0;

  void sort() {
    std::ranges::sort(ranking);
    double total = 0;
    for (auto& [score, weight] : ranking) weight = total += weight;
  }

  // Ties count half.
  void compare(double score, double weight) {
    const auto ties = std::ranges::equal_range(ranking, score, {}, &std::pair<double, double>::first);
    const auto before = [&](auto place) { return place == ranking.begin() ? 0 : std::prev(place)->second; };
    wins += weight * (ranking.back().second - ((before(ties.begin()) + before(ties.end())) / 2));
    others += weight;
  }

  ClassScores scores() const {
    return {.precision = ratio(hits, claimed),
            .recall = ratio(hits, members),
            .f1 = ratio(2 * hits, members + claimed),
            .roc_auc = others > 0 ? wins / members / others : NAN};
  }
};

void summarize(const std::vector<ClassTotals>& totals, ClassificationMetrics& metrics) {
  double hits = 0;
  double members = 0;
  double seen = 0;
  double ranked = 0;
  ClassScores sum;
  for (const ClassTotals& own : totals) {
    const ClassScores& scores = metrics.classes.emplace_back(own.scores());
    hits += own.hits;
    members += own.members;
    seen += own.members + own.claimed > 0 ? 1 : 0;
    sum.precision += scores.precision;
    sum.recall += scores.recall;
    sum.f1 += scores.f1;
    if (std::isnan(scores.roc_auc)) continue;
    sum.roc_auc += scores.roc_auc;
    ++ranked;
  }
  metrics.accuracy = hits / members;
  metrics.mean = {.precision = sum.precision / seen,
                  .recall = sum.recall / seen,
                  .f1 = sum.f1 / seen,
                  .roc_auc = ranked > 0 ? sum.roc_auc / ranked : NAN};
}

}  // namespace

ClassificationMetrics classification_metrics(const Tensor& scores, const Tensor& labels,
                                             const ClassificationOptions& options) {
  ScoreReader reader(scores, labels, options);
  const std::int64_t classes = reader.classes();
  const std::vector<double> weights = checked_weights(options.weights, labels);
  const std::vector<double> given = labels.to_vector<double>();
  Sizes counted = iota(labels.element_count());
  std::erase_if(counted, [&](std::int64_t at) { return weights[at] == 0; });
  reader.inspect(counted);

  std::vector<ClassTotals> totals(classes);
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> counts;
  bool has_nan = false;
  for (const std::int64_t at : counted) {
    if (!(given[at] >= 0 && given[at] < static_cast<double>(classes)) || given[at] != std::floor(given[at])) {
      fail("metrics: the label {} is not one of the classes 0 to {}", given[at], classes - 1);
    }
    const auto actual = static_cast<std::int64_t>(given[at]);
    totals[actual].members += weights[at];
    const std::span<const double> row = reader[at];
    if (std::ranges::any_of(row, [](double score) { return std::isnan(score); })) {
      has_nan = true;
      continue;
    }
    const std::int64_t predicted = std::ranges::max_element(row) - row.begin();
    ++counts[{actual, predicted}];
    totals[predicted].claimed += weights[at];
    if (predicted == actual) totals[actual].hits += weights[at];
    totals[actual].ranking.emplace_back(row[actual], weights[at]);
  }

  Sizes present = iota(has_nan ? 0 : classes);
  std::erase_if(present, [&](std::int64_t index) { return totals[index].ranking.empty(); });
  for (const std::int64_t index : present) totals[index].sort();
  for (const std::int64_t at : counted) {
    const std::span<const double> row = reader[at];
    for (const std::int64_t index : present) {
      if (static_cast<double>(index) != given[at]) totals[index].compare(row[index], weights[at]);
    }
  }

  ClassificationMetrics metrics;
  summarize(totals, metrics);
  if (classes <= kMaxConfusionClasses) metrics.confusion.assign(classes, Sizes(classes));
  for (const auto& [cell, rows] : counts) {
    metrics.sparse_confusion.push_back({.actual = cell.first, .predicted = cell.second, .rows = rows});
    if (!metrics.confusion.empty()) metrics.confusion[cell.first][cell.second] = rows;
  }
  return metrics;
}

RegressionMetrics regression_metrics(const Tensor& predictions, const Tensor& targets, const Tensor& weights) {
  if (targets.element_count() == 0 || targets.rank() == 0 || predictions.rank() == 0 ||
      predictions.shape()[0] != targets.shape()[0] || predictions.element_count() != targets.element_count()) {
    fail("metrics: the predictions {} do not fit the targets {}", predictions.type(), targets.type());
  }
  const std::vector<double> predicted = predictions.to_vector<double>();
  const std::vector<double> actual = targets.to_vector<double>();
  const std::vector<double> weight = checked_weights(weights, targets);
  const std::size_t columns = actual.size() / targets.shape()[0];
  const double total = std::accumulate(weight.begin(), weight.end(), 0.0);
  RegressionMetrics metrics;
  double scored_columns = 0;
  std::vector<std::size_t> counted;
  for (std::size_t column = 0; column < columns; ++column) {
    counted.clear();
    for (std::size_t at = column; at < actual.size(); at += columns) {
      if (weight[at] != 0) counted.push_back(at);
    }
    if (counted.empty()) continue;
    // Measured from the first row, so that a constant column has no spread at all.
    const double first = actual[counted[0]];
    double offset = 0;
    double column_weight = 0;
    for (const std::size_t at : counted) {
      offset += weight[at] * (actual[at] - first);
      column_weight += weight[at];
    }
    const double mean = first + (offset / column_weight);
    double errors = 0;
    double spread = 0;
    for (const std::size_t at : counted) {
      const double error = predicted[at] - actual[at];
      metrics.mae += weight[at] * std::abs(error) / total;
      errors += weight[at] * error * error;
      spread += weight[at] * (actual[at] - mean) * (actual[at] - mean);
    }
    metrics.mse += errors / total;
    metrics.r2 += spread != 0 || std::isnan(errors) ? 1 - (errors / spread) : errors == 0 ? 1 : 0;
    ++scored_columns;
  }
  metrics.r2 /= scored_columns;
  return metrics;
}

}  // namespace dodiff
