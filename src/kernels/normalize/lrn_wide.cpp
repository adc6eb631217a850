#include "kernels/normalize/lrn_wide.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dodiff::kernels {
namespace {

// A double with an exponent that does not overflow. On many platforms, long double has no more range than double.
class Wide {
 public:
  Wide(double value, int exponent = 0) : fraction_(std::frexp(value, &exponent_)) {
    exponent_ = std::isnormal(fraction_) ? exponent_ + exponent : 0;
  }
  double value() const { return std::ldexp(fraction_, exponent_); }

  friend Wide operator*(Wide a, Wide b) { return {a.fraction_ * b.fraction_, a.exponent_ + b.exponent_}; }
  friend Wide operator/(Wide a, Wide b) { return {a.fraction_ / b.fraction_, a.exponent_ - b.exponent_}; }
  friend Wide operator+(Wide a, Wide b) {
    if (a.fraction_ == 0 || (b.fraction_ != 0 && b.exponent_ > a.exponent_)) std::swap(a, b);
    return {a.fraction_ + std::ldexp(b.fraction_, b.exponent_ - a.exponent_), a.exponent_};
  }
  friend Wide wide_chain(Wide a, Wide b) { return a.fraction_ == 0 || b.fraction_ == 0 ? 0 : a * b; }

  Wide power(double to) const {
    constexpr double kBeyondRange = 1 << 20;
    // The result's base-2 logarithm is the sum of these. Their whole parts make its exponent.
    const double coarse = to * exponent_;
    const double fine = to * std::log2(std::abs(fraction_));
    if (!(std::abs(coarse) + std::abs(fine) < kBeyondRange)) return std::pow(value(), to);
    const double rest = (coarse - std::round(coarse)) + (fine - std::round(fine)) + std::fma(to, exponent_, -coarse);
    return {std::pow(std::copysign(1.0, fraction_), to) * std::exp2(rest),
            static_cast<int>(std::round(coarse) + std::round(fine))};
  }

 private:
  int exponent_ = 0;
  double fraction_;
};

// An element of a panel, and the first and last of its neighbourhood, which lie `step` apart.
struct LrnWindow {
  std::int64_t element;
  std::int64_t first;
  std::int64_t last;
  std::int64_t step;
  // bias + alpha * the sum of the squares, and that to the power -beta.
  Wide base;
  Wide factor;
};

template <class T, class Visit>
void for_each_lrn_window(const Panel& panel, const Visit& visit) {
  const auto* x = static_cast<const T*>(panel.x);
  const std::int64_t step = panel.across ? panel.stride : panel.shift;
  const std::int64_t size = panel.across ? panel.rows : panel.columns / panel.shift;
  for (std::int64_t row = 0; row < panel.rows; ++row) {
    for (std::int64_t column = 0; column < panel.columns; ++column) {
      const std::int64_t element = row * panel.stride + column;
      const std::int64_t position = panel.across ? row : column / panel.shift;
      const std::int64_t first = element - std::min(panel.below, position) * step;
      const std::int64_t last = element + std::min(panel.above, size - 1 - position) * step;
      Wide squares = 0;
      for (std::int64_t i = first; i <= last; i += step) squares = squares + Wide{x[i]} * x[i];
      const Wide base = panel.constants.bias + panel.constants.alpha * squares;
      visit(LrnWindow{element, first, last, step, base, base.power(-panel.constants.beta)});
    }
  }
}

}  // namespace

template <class T>
void wide_lrn(const Panel& panel) {
  const auto* x = static_cast<const T*>(panel.x);
  auto* result = static_cast<T*>(panel.result);
  for_each_lrn_window<T>(panel, [&](const LrnWindow& window) {
    result[window.element] = static_cast<T>((x[window.element] * window.factor).value());
  });
}

template <class T>
void wide_lrn_bp(const Panel& panel) {
  const auto* x = static_cast<const T*>(panel.x);
  auto* result = static_cast<T*>(panel.result);
  for (std::int64_t row = 0; row < panel.rows; ++row) std::fill_n(result + row * panel.stride, panel.columns, T{0});
  const Wide weight = -2 * panel.constants.alpha * panel.constants.beta;
  for_each_lrn_window<T>(panel, [&](const LrnWindow& window) {
    const Wide gradient = static_cast<const T*>(panel.gradient)[window.element];
    result[window.element] += static_cast<T>(wide_chain(gradient, window.factor).value());
    const Wide share = wide_chain(weight, wide_chain(gradient, x[window.element] * window.factor / window.base));
    for (std::int64_t i = window.first; i <= window.last; i += window.step)
      result[i] += static_cast<T>(wide_chain(x[i], share).value());
  });
}

template void wide_lrn<float>(const Panel& panel);
template void wide_lrn<double>(const Panel& panel);
template void wide_lrn_bp<float>(const Panel& panel);
template void wide_lrn_bp<double>(const Panel& panel);

}  // namespace dodiff::kernels
