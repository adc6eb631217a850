#include "ops/support/lines.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace dodiff::testing {

double total(const Line& x) { return std::accumulate(x.begin(), x.end(), 0.0); }

double average(const Line& x) { return total(x) / static_cast<double>(x.size()); }

double dot(const Line& a, const Line& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double spread(const Line& x, double correction) {
  const double mean = average(x);
  double squares = 0;
  for (const double value : x) squares += (value - mean) * (value - mean);
  return squares / (static_cast<double>(x.size()) - correction);
}

double log_total_exp(const Line& x) {
  double sum = 0;
  for (const double value : x) sum += std::exp(value);
  return std::log(sum);
}

Line probabilities(const Line& x) {
  const double logarithm = log_total_exp(x);
  Line result;
  for (const double value : x) result.push_back(std::isinf(logarithm) ? 0 : std::exp(value - logarithm));
  return result;
}

Tensor fold_lines(const Tensor& x, const Sizes& axes, bool keep_dims, const std::function<double(const Line&)>& fold,
                  DType dtype) {
  Sizes shape;
  // For each element of x, the position in the result to which it goes.
  std::vector<std::size_t> targets{0};
  std::size_t count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = axes.empty() || std::ranges::count(axes, axis) + std::ranges::count(axes, axis - x.rank()) > 0;
    const auto size = static_cast<std::size_t>(x.shape()[axis]);
    std::vector<std::size_t> longer;
    for (const std::size_t target : targets) {
      for (std::size_t i = 0; i < size; ++i) longer.push_back(reduced ? target : target * size + i);
    }
    targets = std::move(longer);
    count *= reduced ? 1 : size;
    if (!reduced || keep_dims) shape.push_back(reduced ? 1 : x.shape()[axis]);
  }
  const Line values = x.to_vector<double>();
  Lines lines(count);
  for (std::size_t i = 0; i < values.size(); ++i) lines[targets[i]].push_back(values[i]);
  Line results;
  for (const Line& line : lines) results.push_back(fold(line));
  return Tensor(shape, results).cast(dtype);
}

std::function<Tensors(const Tensors&)> along(std::int64_t axis, const std::function<Line(const Lines&)>& function) {
  return [=](const Tensors& inputs) -> Tensors {
    const Sizes& shape = inputs[0].shape();
    const std::int64_t place = axis < 0 ? axis + inputs[0].rank() : axis;
    const Tensor result = Tensor::zeros(float64, shape);
    Sizes starts = shape;
    starts[place] = 1;
    for_each_index(starts, [&](Sizes index) {
      Lines lines(inputs.size());
      for (index[place] = 0; index[place] < shape[place]; ++index[place]) {
        for (std::size_t k = 0; k < inputs.size(); ++k) lines[k].push_back(at(inputs[k], index));
      }
      const Line line = function(lines);
      for (index[place] = 0; index[place] < shape[place]; ++index[place]) {
        std::int64_t offset = 0;
        for (std::size_t k = 0; k < shape.size(); ++k) offset = offset * shape[k] + index[k];
        result.data<double>()[offset] = line[index[place]];
      }
    });
    return {result.cast(inputs[0].dtype())};
  };
}

double worst_error(const Tensor& actual, const Line& expected) {
  constexpr double kMismatch = std::numeric_limits<double>::infinity();
  const Line values = actual.to_vector<double>();
  if (values.size() != expected.size()) return kMismatch;
  double worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == expected[i] || (std::isnan(values[i]) && std::isnan(expected[i]))) continue;
    const double error = std::abs(values[i] - expected[i]) / std::max(1.0, std::abs(expected[i]));
    if (std::isnan(error)) return kMismatch;
    worst = std::max(worst, error);
  }
  return worst;
}

double worst_error(const Tensor& actual, const Tensor& expected) {
  return actual.shape() == expected.shape() ? worst_error(actual, expected.to_vector<double>())
                                            : std::numeric_limits<double>::infinity();
}

}  // namespace dodiff::testing
