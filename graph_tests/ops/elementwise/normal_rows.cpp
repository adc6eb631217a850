#include <cmath>
#include <numbers>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

double distribution(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

double quantile_by_bisection(double probability) {
  double low = -40;
  double high = 40;
  for (int step = 0; step < 64; ++step) (distribution((low + high) / 2) < probability ? low : high) = (low + high) / 2;
  return low;
}

OpCases normal_cases() {
  OpCases cases;
  const auto add = [&](const char* op, const Tensor& x, double (*f)(double)) {
    const auto reference = [f](const Tensors& in) {
      return Tensors{tabulate(in[0].shape(), [&](const Sizes& index) { return f(at(in[0], index)); })};
    };
    cases.push_back({.op = op, .inputs = {x}, .reference = reference, .order = 3});
  };
  add("normal_pdf", reals({3, 7}, -4, 4),
      [](double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); });
  add("normal_cdf", reals({3, 7}, -4, 4), distribution);
  add("normal_log_cdf", reals({3, 7}, -9, 4), [](double x) { return std::log(distribution(x)); });
  add("normal_quantile", reals({3, 7}, 0.02, 0.98), quantile_by_bisection);
  return cases;
}

const OpRows kRows("normal", normal_cases);

}  // namespace
}  // namespace dodiff::testing
