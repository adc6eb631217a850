// The error and gamma functions, by series.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "formats/onnx/export/rule.hpp"

namespace dodiff::onnx_export {
namespace {

using Coefficients = std::vector<double>;
using std::numbers::pi;

// Where erf's series hands over to erfc's continued fraction.
constexpr double kTail = 2;
// How far the gamma function's recurrence moves an argument up, for Stirling's series to hold.
constexpr int kShift = 12;
// B2, B4, ...
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

// The constant coefficient comes first, and there are at least two.
Variable polynomial(const Coefficients& coefficients, const Variable& x) {
  Variable total = x * coefficients.back();
  for (std::size_t i = coefficients.size() - 2; i > 0; --i) total = (total + coefficients[i]) * x;
  return total + coefficients.front();
}

Variable erfc_of_tail(const Variable& x) {
  const Variable near = minimum(x, 30);
  const Variable doubled = 2 * square(near);
  int level = x.dtype() == float64 ? 28 : 6;
  Variable fraction = doubled + (4 * level + 1);
  for (; level > 0; --level) fraction = doubled + (4 * level - 3) - (2 * level - 1) * (2 * level) / fraction;
  return exp(-square(near)) * near * (2 * std::numbers::inv_sqrtpi) / fraction;
}

Variable write_erf(const Export& op) {
  const Variable& x = op.input(0);
  if (op.dtype() == float32) return op.onnx("Erf", {x});
  Coefficients series{2 * std::numbers::inv_sqrtpi};
  for (int n = 1; n <= 30; ++n) series.push_back(series.back() * 2 / (2 * n + 1));
  return where(abs(x) > kTail, sign(x) * (1 - erfc_of_tail(abs(x))),
               x * exp(-square(x)) * polynomial(series, square(x)));
}

Variable write_erfc(const Export& op) {
  const Variable& x = op.input(0);
  return where(x > kTail, erfc_of_tail(x), 1 - erf(x));
}

// The derivative of that order of lgamma, for positive x.
Variable log_gamma_derivative(const Variable& x, int order) {
  const int shift = kShift + order;
  const Variable far = x + shift;
  Coefficients series{0};
  for (std::size_t i = 0; i < kBernoulli.size(); ++i) {
    const auto twice = static_cast<double>(2 * i + 2);
    series.push_back(kBernoulli.at(i) * std::tgamma(twice + order - 1) / std::tgamma(twice + 1));
  }
  const Variable rest = polynomial(series, reciprocal(square(far)));
  const auto step = [&](int i) { return order == 0 ? log(x + i) : pow(x + i, -order); };
  Variable steps = step(0);
  for (int i = 1; i < shift; ++i) steps += step(i);
  if (order == 0) return (far - 0.5) * (log(far) - 1) + (std::log(2 * pi) - 1) / 2 + rest * far - steps;
  if (order == 1) return log(far) - 0.5 / far - rest - steps;
  const Variable size =
      pow(far, 1 - order) * (std::tgamma(order - 1) + std::tgamma(order) / 2 / far + rest) + std::tgamma(order) * steps;
  return order % 2 == 0 ? size : -size;
}

// The derivative of that order of log |sin(pi x)|. From the first on, it is a polynomial in the cotangent.
Variable log_sine_derivative(const Variable& x, int order) {
  const Variable angle = pi * (x - round(x));
  if (order == 0) return log(abs(sin(angle)));
  Coefficients terms{0, pi};
  for (int done = 1; done < order; ++done) {
    Coefficients next(terms.size() + 1);
    for (std::size_t power = 1; power < terms.size(); ++power) {
      const double slope = -pi * static_cast<double>(power) * terms[power];
      next[power - 1] += slope;
      next[power + 1] += slope;
    }
    terms = std::move(next);
  }
  return polynomial(terms, cos(angle) / sin(angle));
}

// Negative arguments are reflected: gamma(x) gamma(1 - x) = pi / sin(pi x).
Variable write_log_gamma(const Export& op, int order) {
  const Variable x = cast(op.input(0), float64);
  const Variable direct = log_gamma_derivative(where(x < 0, 1 - x, x), order);
  const Variable reflected =
      (order == 0 ? std::log(pi) : 0.0) - log_sine_derivative(x, order) + (order % 2 == 0 ? -direct : direct);
  Variable result = where(x < 0, reflected, direct);
  if (order == 0) result = where(is_inf(x), std::numeric_limits<double>::infinity(), result);
  return cast(result, op.dtype());
}

}  // namespace

Rules special_rules() {
  return {
      {"erf", write_erf},
      {"erfc", write_erfc},
      {"lgamma", +[](const Export& op) { return write_log_gamma(op, 0); }},
      {"polygamma",
       +[](const Export& op) { return write_log_gamma(op, static_cast<int>(op.fixed<std::int64_t>("order")) + 1); }},
  };
}

}  // namespace dodiff::onnx_export
