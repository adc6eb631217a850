#include "scores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/ops/activations.hpp>
#include <dodiff/ops/arithmetic.hpp>
#include <dodiff/ops/logic.hpp>
#include <dodiff/ops/math.hpp>
#include <dodiff/ops/shape.hpp>
#include <numeric>
#include <set>
#include <span>

#include "inputs.hpp"

namespace dodiff::tools {
namespace {

using Reals = std::vector<double>;

// So many of the last results are tried as the logits.
constexpr std::size_t kMostCandidates = 64;
// It is added to a probability before its logarithm is taken.
constexpr double kLeastProbability = 1e-7;
// The rounding of half precision and of 8-bit quantisation stays within this share.
constexpr double kRoughly = 0.04;

// The output when `probes` stand in for their variables. Empty if the model rejects them.
Reals probed(const Variable& output, const Feeds& sample, Feeds probes) try {
  std::set<std::uint32_t> replaced;
  for (const Feed& probe : probes) replaced.insert(probe.variable.id());
  for (const Feed& feed : sample) {
    if (!replaced.contains(feed.variable.id())) probes.push_back(feed);
  }
  return eval(output, probes, {.threads = 1}).to_vector<double>();
} catch (const Error&) {
  return {};
}

// The last floating results on the way to the output, from the output backwards.
Variables last_results(const Variable& output) {
  Variables results = dependencies({output});
  std::erase_if(results, [](const Variable& variable) {
    return variable.kind() != VariableKind::result || !is_floating(variable.dtype());
  });
  std::ranges::reverse(results);
  results.resize(std::min(results.size(), kMostCandidates));
  return results;
}

double total_of(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

// The softmax of each row; with a width of 1, the sigmoid of each value.
Reals squashed(Reals logits, std::size_t width) {
  for (double& value : logits) value = std::exp(value);
  for (std::size_t start = 0; start < logits.size(); start += width) {
    const std::span row = std::span(logits).subspan(start, width);
    const double total = total_of(row) + (width == 1 ? 1 : 0);
    for (double& value : row) value /= total;
  }
  return logits;
}

bool agree(const Reals& values, const Reals& probabilities, double tolerance) {
  tolerance = std::min(tolerance, 0.1 * std::ranges::max(probabilities));
  return std::ranges::equal(values, probabilities, [&](double a, double b) { return std::abs(a - b) <= tolerance; });
}

bool is_narrow(const Variable& variable) { return variable.dtype() == float16 || variable.dtype() == bfloat16; }

bool is_weight(const Variable& variable) {
  return variable.kind() == VariableKind::parameter &&
         (variable.rank() > 1 || variable.shape().element_count().size() > 1);
}

// Whether a node applies weights, so that training can give its result any value. A branch or a loop hides its ops.
bool is_layer(const Node& node) {
  const auto is_body = [](const auto& attribute) { return attribute.second.kind() == AttributeKind::subgraph; };
  return std::ranges::any_of(node.inputs(), is_weight) && std::ranges::none_of(node.attributes(), is_body);
}

// The variables at which the model's last, fixed steps begin: the results of its last layers, and any inputs and
// weights that reach the output past them. A scalar parameter behind a layer is likely to be an epsilon that an
// importer took for a bias, so it keeps its value.
Variables head_inputs(const Variable& output) {
  const std::set<std::uint32_t> varying = ids_depending_on(VariableKind::placeholder, {output});
  Variables found;
  bool has_layer = false;
  std::set<std::uint32_t> seen;
  for (Variables pending{output}; !pending.empty();) {
    const Variable variable = pending.back();
    pending.pop_back();
    if (!seen.insert(variable.id()).second) continue;
    const VariableKind kind = variable.kind();
    const bool is_real = is_floating(variable.dtype());
    if (kind != VariableKind::result) {
      if (is_real && (kind == VariableKind::placeholder || kind == VariableKind::parameter)) found.push_back(variable);
    } else if (is_real && varying.contains(variable.id()) && is_layer(variable.node())) {
      found.push_back(variable);
      has_layer = true;
    } else {
      for (const Variable& input : variable.node().inputs()) pending.push_back(input);
    }
  }
  std::erase_if(found, [&](const Variable& variable) {
    return has_layer && variable.kind() == VariableKind::parameter && !is_weight(variable);
  });
  return found;
}

// The least and the greatest of some numbers.
struct Interval {
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  bool is_near(double value) const { return low >= value * (1 - kRoughly) && high <= value * (1 + kRoughly); }

  double low = HUGE_VAL;
  double high = -HUGE_VAL;
};

// What the finite rows of some outputs have in common.
struct Survey {
  void include(const Reals& outputs, std::size_t width) {
    Reals columns(width);
    for (std::size_t start = 0; start + width <= outputs.size(); start += width) {
      const std::span row = std::span(outputs).subspan(start, width);
      for (std::size_t column = 0; column < width; ++column) columns[column] += row[column];
      if (!std::isfinite(total_of(row))) continue;
      for (const double value : row) values.include(value);
      row_sums.include(total_of(row));
      ++rows;
    }
    for (const double total : columns) {
      if (!outputs.empty() && std::isfinite(total)) column_sums.include(total);
    }
  }

  Interval values;
  Interval row_sums;
  Interval column_sums;
  std::int64_t rows = 0;
};

// Whether the output stays a distribution when an earlier result changes it, with the weights as they are.
bool stays_distribution(const Variable& output, const Feeds& sample, const Tensor& present) {
  const auto is_distribution = [&](const Reals& outputs) {
    Survey survey;
    survey.include(outputs, present.element_count() / present.shape()[0]);
    return survey.rows > 0 && survey.values.low >= 0 && survey.row_sums.low > 0.999 && survey.row_sums.high < 1.001;
  };
  const Reals before = present.to_vector<double>();
  return is_distribution(before) && std::ranges::any_of(last_results(output), [&](const Variable& result) {
           const Tensor value = eval(result, sample, {.threads = 1});
           const Reals after =
               probed(output, sample, {{result, Tensor::uniform(value.dtype(), value.shape(), 1, -4, 4)}});
           return is_distribution(after) && !agree(after, before, kRoughly);
         });
}

}  // namespace

Scores::Scores(const Variable& output, const Feeds& sample) : output_(output) {
  const Tensor present = eval(output, sample, {.threads = 1});
  width = present.element_count() / present.shape()[0];
  if (find_logits(sample, present.shape()[0])) return;
  find_range(sample, present);
  if (kind == Kind::logits && width > 1 && stays_distribution(output, sample, present)) {
    fault_ = "holds probabilities, which training the weights behind its softmax would spoil";
  }
}

// Feeds random values in the place of each of the last results, and looks for their softmax or sigmoid in the output.
bool Scores::find_logits(const Feeds& sample, std::int64_t rows) {
  const Variables candidates = last_results(output_);
  const std::vector<Tensor> present = eval(candidates, sample, {.threads = 1});
  double tolerance = 0.1 * kRoughly;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (is_narrow(candidates[index])) tolerance = kRoughly;
    source_is_binary_ = width == 2 && present[index].element_count() == rows;
    if (index == 0 || (present[index].element_count() != rows * width && !source_is_binary_)) continue;
    const Tensor probe = Tensor::uniform(present[index].dtype(), present[index].shape(), 1, -4, 4);
    Reals outputs = probed(output_, sample, {{candidates[index], probe}});
    if (outputs.empty()) continue;
    is_logarithm =
        std::ranges::all_of(outputs, [&](double value) { return value <= tolerance; }) && std::ranges::min(outputs) < 0;
    for (double& value : outputs) value = is_logarithm ? std::exp(value) : value;

    Reals logits;
    for (const double logit : probe.to_vector<double>()) {
      if (source_is_binary_) logits.push_back(0);
      logits.push_back(logit);
    }
    const bool is_softmax = width > 1 && agree(outputs, squashed(logits, width), tolerance);
    if (!is_softmax && (source_is_binary_ || !agree(outputs, squashed(logits, 1), tolerance))) continue;
    kind = is_softmax ? Kind::shares : Kind::probabilities;
    source_ = candidates[index];
    return true;
  }
  is_logarithm = false;
  return false;
}

// Feeds random values in the place of the last layers' results, and sees where the output stays.
void Scores::find_range(const Feeds& sample, const Tensor& present) {
  const Variables inputs = head_inputs(output_);
  if (inputs.size() == 1 && inputs[0].is_same(output_)) return;
  const std::vector<Tensor> values = eval(inputs, sample, {.threads = 1});
  Survey survey;
  std::int64_t seed = 0;
  for (const double scale : {1, 1, 4, 4, 16, 16, 64, 64}) {
    Feeds probes;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      probes.push_back({inputs[index], Tensor::normal(values[index].dtype(), values[index].shape(), ++seed, 0, scale)});
    }
    survey.include(probed(output_, sample, probes), width);
  }
  const bool was_probed = survey.rows > 0;
  survey.include(present.to_vector<double>(), width);

  const auto [low, high] = survey.values;
  const double slack = 1e-6;
  const bool is_in_unit_range = low >= -slack && high <= 1 + (is_narrow(output_) ? kRoughly : slack);
  if (!was_probed) {
    if (is_in_unit_range) fault_ = "may hold logits or probabilities, and the model rejects the values that would tell";
  } else if (low == high) {
    fault_ = fmt::format("is always {}{}", low, width == 1 && low == 1 ? ", as a softmax over one class is" : "");
  } else if (width > 1 && low >= -slack && survey.row_sums.is_near((survey.row_sums.low + survey.row_sums.high) / 2)) {
    kind = Kind::shares;
  } else if (is_in_unit_range && present.shape()[0] > 1 && survey.column_sums.is_near(1)) {
    fault_ = "sums to 1 over the rows, not over the classes: its softmax has the wrong axis";
  } else if (is_in_unit_range) {
    kind = Kind::probabilities;
  } else if (width == 1 && low * high >= -slack && std::min(std::abs(low), std::abs(high)) < 0.01 * (high - low)) {
    fault_ = "never changes its sign, as a logit must, and is not a probability";
  }
}

Variable Scores::logits() const {
  if (!fault_.empty()) {
    throw Error(fmt::format("the output {} {}; name the logits with --output", to_string(output_), fault_));
  }
  if (source_.defined())
    return source_is_binary_ ? pad(as_matrix(source_, 1), {0, 1, 0, 0}) : as_matrix(source_, width);
  Variable matrix = as_matrix(output_, width);
  if (kind == Kind::logits) return matrix;
  if (is_narrow(matrix)) matrix = cast(matrix, float32);
  const auto logarithm = [](const Variable& probability) { return log(relu(probability) + kLeastProbability); };
  return kind == Kind::shares ? logarithm(matrix) : logarithm(matrix) - logarithm(1 - matrix);
}

double Scores::threshold() const { return kind == Kind::logits ? 0 : is_logarithm ? std::log(0.5) : 0.5; }

Reals Scores::probabilities(Reals row) const {
  if (kind == Kind::logits) {
    if (width == 1) row.insert(row.begin(), 0);
    const double largest = std::ranges::max(row);
    for (double& value : row) value -= largest;
    return squashed(row, row.size());
  }
  for (double& value : row) value = is_logarithm ? std::exp(value) : value;
  if (width == 1) return {1 - row[0], row[0]};
  const double total = kind == Kind::shares ? total_of(row) : 1;
  for (double& value : row) value /= total;
  return row;
}

Variable as_matrix(const Variable& values, std::int64_t width) {
  const Shape shape = values.shape();
  const bool is_matrix = shape.has_rank() && shape.rank() == 2 && provably_equal(shape[1], width);
  return is_matrix ? values : reshape(values, {-1, width});
}

}  // namespace dodiff::tools
