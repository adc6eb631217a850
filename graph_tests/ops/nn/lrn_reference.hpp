#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "dodiff/ops/lrn.hpp"

// Local response normalisation by plain loops.
namespace dodiff::testing {

inline Attributes lrn_attributes(const LrnOptions& options) {
  return {{"radius", options.radius}, {"bias", options.bias}, {"alpha", options.alpha},
          {"beta", options.beta},     {"axis", options.axis}, {"even", options.even}};
}

// Calls `visit(element, neighbour)`, by flat positions, for each neighbour of each element.
template <class Visit>
void for_each_neighbour(const Tensor& x, std::int64_t axis, std::int64_t below, std::int64_t above,
                        const Visit& visit) {
  const auto index = static_cast<std::size_t>(axis < 0 ? axis + x.rank() : axis);
  const std::int64_t size = x.shape()[index];
  std::int64_t stride = 1;
  for (std::size_t later = index + 1; later < x.shape().size(); ++later) stride *= x.shape()[later];
  const std::int64_t count = x.element_count();
  for (std::int64_t element = 0; element < count; ++element) {
    const std::int64_t position = element / stride % size;
    for (std::int64_t step = -std::min(below, position); step <= std::min(above, size - 1 - position); ++step) {
      visit(static_cast<std::size_t>(element), static_cast<std::size_t>(element + step * stride));
    }
  }
}

struct LrnResults {
  Tensor y;
  Tensor x_gradient;
};

inline LrnResults reference_lrn(const Tensor& x, const Tensor& gradient, const LrnOptions& options) {
  const std::vector<double> input = x.to_vector<double>();
  const std::vector<double> incoming = gradient.to_vector<double>();
  const std::int64_t above = options.radius + (options.even ? 1 : 0);
  std::vector<double> base(input.size(), options.bias);
  for_each_neighbour(x, options.axis, options.radius, above,
                     [&](std::size_t i, std::size_t j) { base[i] += options.alpha * input[j] * input[j]; });
  std::vector<double> y(input.size());
  std::vector<double> result(input.size());
  for (std::size_t i = 0; i < input.size(); ++i) {
    y[i] = input[i] * std::pow(base[i], -options.beta);
    result[i] = incoming[i] * std::pow(base[i], -options.beta);
  }
  for_each_neighbour(x, options.axis, options.radius, above, [&](std::size_t i, std::size_t j) {
    result[j] -= incoming[i] * 2 * options.alpha * options.beta * input[j] * y[i] / base[i];
  });
  return {.y = Tensor(x.shape(), y), .x_gradient = Tensor(x.shape(), result)};
}

}  // namespace dodiff::testing
