#include <cmath>
#include <iostream>
#include <limits>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// The references need more digits than double has, which libc++'s <numbers> does not give.
using Wide = long double;

Wide wide_cdf(Wide x) { return std::erfc(-x / std::sqrt(Wide{2})) / 2; }
Wide wide_pdf(Wide x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::acos(Wide{-1})); }

// The greatest relative error of y, in units of its type's epsilon. `exact` is given x and y.
double worst_error(const Variable& x, const Variable& y, Wide (*exact)(Wide x, Wide y)) {
  const std::vector<double> points = computed(x, true).to_vector<double>();
  const std::vector<double> values = computed(y, true).to_vector<double>();
  double worst = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto error = static_cast<double>(std::abs((values[i] / exact(points[i], values[i])) - 1));
    if (!(error <= worst)) worst = error;
    if (std::isnan(error)) break;
  }
  return worst /
         (y.dtype() == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon());
}

TEST_CASE("the normal distribution's functions keep their relative accuracy in both tails", "[normal]") {
  const DType dtype = GENERATE(float32, float64);
  CAPTURE(to_string(dtype));
  if (dtype == float64 && sizeof(Wide) == sizeof(double)) {
    std::cout << "skipped: long double is too narrow for a reference of the normal distribution in float64\n";
    return;
  }
  const double reach = dtype == float64 ? 37 : 12.5;
  const Graph graph;
  const Variable x = stored(graph, Tensor::uniform(dtype, {2000}, 1, -reach, reach));
  CHECK(worst_error(x, normal_pdf(x), [](Wide at, Wide) { return wide_pdf(at); }) < 4);
  CHECK(worst_error(x, normal_cdf(x), [](Wide at, Wide) { return wide_cdf(at); }) < 5);
  CHECK(worst_error(x, normal_log_cdf(x),
                    [](Wide at, Wide) { return at < 0 ? std::log(wide_cdf(at)) : std::log1p(-wide_cdf(-at)); }) < 5);
  CHECK(worst_error(x, grad(sum(normal_log_cdf(x)), x), [](Wide at, Wide) { return wide_pdf(at) / wide_cdf(at); }) < 8);

  // One Newton step from the result gives the exact quantile.
  const Variable small = normal_cdf(-abs(x));
  const Variable p =
      concatenate({small, 1 - maximum(small, 1e-7), stored(graph, Tensor::uniform(dtype, {2000}, 2, 0, 1))});
  CHECK(worst_error(p, normal_quantile(p), [](Wide at, Wide y) {
          return y - ((y < 0 ? wide_cdf(y) - at : 1 - at - wide_cdf(-y)) / wide_pdf(y));
        }) < 6);
}

TEST_CASE("the normal distribution's functions have the right limits", "[normal]") {
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
  const Graph graph;
  const Variable x = stored(graph, float64, {3}, {-kEndless, kEndless, kMissing});
  CHECK(comes_to(normal_pdf(x), {0, 0, kMissing}));
  CHECK(comes_to(normal_cdf(x), {0, 1, kMissing}));
  CHECK(comes_to(normal_log_cdf(x), {-kEndless, 0, kMissing}));
  CHECK(comes_to(grad(sum(grad(sum(normal_cdf(x)), x)), x), {0, 0, kMissing}));
  CHECK(comes_to(normal_quantile(stored(graph, float64, {6}, {0, 0.5, 1, -0.1, 1.1, kMissing})),
                 {-kEndless, 0, kEndless, kMissing, kMissing, kMissing}));
}

TEST_CASE("the higher derivatives of normal_log_cdf do not cancel far in the tail", "[normal]") {
  const Graph graph;
  const Variable x = stored(graph, Tensor::scalar(-1e8));
  const Variable second = grad(grad(normal_log_cdf(x), x), x);
  CHECK(comes_to(second, {-1}, 1e-15));
  CHECK(comes_to(grad(second, x) * 1e24, {2}, 1e-13));
}

}  // namespace
}  // namespace dodiff::testing
