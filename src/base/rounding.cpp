#include "base/rounding.hpp"

#include <cmath>
#include <limits>

#include "base/elements.hpp"

namespace dodiff {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

template <class T>
double next_above(T value) {
  if constexpr (std::integral<T>) {
    return value == std::numeric_limits<T>::max() ? kUnbounded : static_cast<double>(value) + 1;
  } else if constexpr (std::floating_point<T>) {
    return std::nextafter(value, std::numeric_limits<T>::infinity());
  } else {
    const auto real = static_cast<float>(value);
    value.bits = static_cast<std::uint16_t>(real == 0 ? 1 : value.bits + (real > 0 ? 1 : -1));
    return static_cast<float>(value);
  }
}

}  // namespace

double least_at_or_above(DType dtype, double x) {
  return with_element(dtype, [x]<class T>(T) {
    const T nearest = std::same_as<T, bool> ? convert<T>(x > 0) : convert<T>(x);
    return convert<double>(nearest) >= x ? convert<double>(nearest) : next_above(nearest);
  });
}

double greatest_at_or_below(DType dtype, double x) { return -least_at_or_above(dtype, -x); }

double greatest_below(DType dtype, double x) { return greatest_at_or_below(dtype, std::nextafter(x, -kUnbounded)); }

}  // namespace dodiff
