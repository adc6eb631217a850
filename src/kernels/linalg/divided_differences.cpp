#include "kernels/linalg/divided_differences.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace dodiff::kernels {
namespace {

using Kind = ScalarFunction::Kind;

// Derivative number `order` at x, over that number's factorial.
double taylor_coefficient(const ScalarFunction& f, double x, int order) {
  if (f.kind == Kind::log) return order == 0 ? std::log(x) : -std::pow(-x, -order) / order;
  double factor = 1;
  for (int i = 0; i < order; ++i) factor *= (f.kind == Kind::exp ? 1 : f.exponent - i) / (i + 1);
  if (factor == 0) return 0;
  return factor * (f.kind == Kind::exp ? std::exp(x) : std::pow(x, f.exponent - order));
}

// The distance over which the function changes by about its own size near x.
double unit_at(const ScalarFunction& f, double x) {
  return f.kind == Kind::exp ? 1 : x / (f.kind == Kind::power ? std::max(1.0, std::abs(f.exponent)) : 1);
}

// Sums the Taylor series about the points' middle. The divided difference of (x - middle)^(k + m) over k + 1 points is
// the sum of all products of m of their offsets.
double by_series(const ScalarFunction& f, std::span<const double> points, double middle) {
  constexpr int kTerms = 32;
  const int order = static_cast<int>(points.size()) - 1;
  const double unit = f.kind == Kind::exp ? 1 : middle;
  std::array<double, kTerms> products{1};
  for (const double point : points) {
    for (int m = 1; m < kTerms; ++m) products[m] += (point - middle) / unit * products[m - 1];
  }
  double total = 0;
  double coefficient = 1;
  for (int m = 0; m < kTerms; ++m) {
    total += coefficient * products[m];
    coefficient *= (f.kind == Kind::exp ? 1 : (f.kind == Kind::log ? 0 : f.exponent) - order - m) / (order + m + 1);
  }
  return total * taylor_coefficient(f, middle, order);
}

double of_sorted(const ScalarFunction& f, std::span<const double> points) {
  const double spread = points.back() - points.front();
  if (spread == 0) return taylor_coefficient(f, points.front(), static_cast<int>(points.size()) - 1);
  const double middle = points.front() + (spread / 2);
  if (spread <= 0.25 * std::abs(unit_at(f, middle))) return by_series(f, points, middle);
  return (of_sorted(f, points.subspan(1)) - of_sorted(f, points.first(points.size() - 1))) / spread;
}

}  // namespace

double divided_difference(const ScalarFunction& function, std::span<const double> points) {
  std::array<double, kMostPoints> sorted{};
  std::ranges::partial_sort_copy(points, sorted);
  return of_sorted(function, std::span(sorted).first(points.size()));
}

}  // namespace dodiff::kernels
