#include "kernels/elementwise/gamma.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace dodiff::kernels {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::round(x);
    return fraction == 0 ? kNaN : digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * fraction);
  }
  // 1/x + 1/(x + 1) + ... as one fraction, which needs one division.
  double above = 0;
  double below = 1;
  while (x < kAsymptotic) {
    above = above * x + below;
    below *= x++;
  }
  const double inverse = 1 / x;
  double series = 0;
  for (std::size_t k = kBernoulli.size(); k > 0; --k) {
    series = (series + kBernoulli[k - 1] / static_cast<double>(2 * k)) * (inverse * inverse);
  }
  return std::log(x) - inverse / 2 - series - above / below;
}

double inverse_power(double x, int exponent) {
  double result = 1;
  for (double factor = 1 / x; exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) result *= factor;
  }
  return result;
}

// The sum of (x + k)^-s over k = 0, 1, ..., for a positive x, by Euler and Maclaurin's formula.
double hurwitz_zeta(int s, double x) {
  if (x == kInfinity) return 0;
  double sum = 0;
  while (x < kAsymptotic + 2 * s) sum += inverse_power(x++, s);
  const double inverse = 1 / x;
  double tail = 1.0 / (s - 1) + inverse / 2;
  double factor = s * inverse * inverse / 2;
  for (int k = 1; const double bernoulli : kBernoulli) {
    tail += bernoulli * factor;
    factor *= inverse * inverse * ((s + 2 * k - 1) * (s + 2 * k)) / ((2 * k + 1) * (2 * k + 2));
    ++k;
  }
  return sum + tail * inverse_power(x, s - 1);
}

// The same for any x. The negative terms are a difference of two such sums.
double zeta_anywhere(int s, double x) {
  if (!(x <= 0)) return hurwitz_zeta(s, x);
  if (x == std::floor(x)) return (s % 2 == 0 || x == 0) && std::isfinite(x) ? inverse_power(x == 0 ? x : 0, s) : kNaN;
  const double negative_terms = hurwitz_zeta(s, std::ceil(x) - x) - hurwitz_zeta(s, 1 - x);
  return hurwitz_zeta(s, x - std::floor(x)) + (s % 2 == 0 ? negative_terms : -negative_terms);
}

}  // namespace

double polygamma(int order, double x) {
  return order == 0 ? digamma(x) : polygamma_factor(order) * zeta_anywhere(order + 1, x);
}

}  // namespace dodiff::kernels
