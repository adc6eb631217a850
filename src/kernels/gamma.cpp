#include "kernels/gamma.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/plain_loop.hpp"

namespace dodiff::kernels {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The Bernoulli numbers B2, B4 and so on, for asymptotic series that hold from kLarge on.
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr double kLarge = 10;

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::round(x);
    return fraction == 0 ? kNaN : digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * fraction);
  }
  // 1/x + 1/(x + 1) + ... as one fraction, which needs one division.
  double above = 0;
  double below = 1;
  while (x < kLarge) {
    above = above * x + below;
    below *= x++;
  }
  const double inverse = 1 / x;
  double series = 0;
#pragma GCC unroll 8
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
  while (x < kLarge + 2 * s) sum += inverse_power(x++, s);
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

// The parameters are the order n and (-1)^(n + 1) n!.
template <class T>
void polygamma_rows(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                    const Loop::Parameters& parameters) {
  const auto order = static_cast<int>(parameters[0]);
  for (std::int64_t row = 0; row < rows; ++row) {
    const PlainRow<T> y(operands[0], row);
    const PlainRow<T> x(operands[1], row);
    for (std::int64_t column = 0; column < columns; ++column) {
      const double value = x.data[column * x.step];
      y.data[column] = static_cast<T>(order == 0 ? digamma(value) : parameters[1] * zeta_anywhere(order + 1, value));
    }
  }
}

// std::lgamma writes the sign to a global variable, on which threads would race.
template <class T>
constexpr NamedLoop kLgamma = plain<T, T>("lgamma", [](T x) {
  int sign = 0;
  if constexpr (std::is_same_v<T, float>) {
    return lgammaf_r(x, &sign);
  } else {
    return lgamma_r(x, &sign);
  }
});

constexpr int kCost = 300;

}  // namespace

Loop lgamma_loop(DType dtype) {
  return {.function = dtype == float32 ? kLgamma<float>.function : kLgamma<double>.function, .cost = kCost};
}

Loop polygamma_loop(DType dtype, int order) {
  double scale = -1;
  for (int factor = 1; factor <= order; ++factor) scale *= -factor;
  return {.function = dtype == float32 ? polygamma_rows<float> : polygamma_rows<double>,
          .parameters = {static_cast<double>(order), scale},
          .cost = kCost};
}

}  // namespace dodiff::kernels
