#pragma once

#include <array>

// The gamma function's relatives for single numbers, on which the vectorised loops fall back.
namespace dodiff::kernels {

// The Bernoulli numbers B2, B4 and so on, for asymptotic series that hold from kAsymptotic on.
inline constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
inline constexpr double kAsymptotic = 10;

// The derivative of order `order` + 1 of log |Γ(x)|.
double polygamma(int order, double x);

// (-1)^(order + 1) order!, by which polygamma differs from a sum of inverse powers.
constexpr double polygamma_factor(int order) {
  double factor = -1;
  for (int k = 1; k <= order; ++k) factor *= -k;
  return factor;
}

}  // namespace dodiff::kernels
