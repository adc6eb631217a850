#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

// The ways to combine elements, and what each means for two of them.
namespace dodiff::kernels {

// For bool, max is "any" and min is "all". Only reals have a sum of squares.
enum class Combine : std::uint8_t { sum, sum_of_squares, product, max, min };

template <Combine kHow, class T>
constexpr T identity_of() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kHow != Combine::max && kHow != Combine::min) {
    return static_cast<T>(kHow == Combine::product ? 1 : 0);
  } else if constexpr (Limits::has_infinity) {
    return kHow == Combine::max ? -Limits::infinity() : Limits::infinity();
  } else {
    return kHow == Combine::max ? Limits::min() : Limits::max();
  }
}

// Whether `value` takes the place of the greatest or least so far. The first NaN does, and keeps it.
template <Combine kHow, class T>
bool displaces(T value, T best) {
  if constexpr (std::is_floating_point_v<T>) {
    return !(kHow == Combine::max ? value <= best : value >= best) && !std::isnan(best);
  } else {
    return kHow == Combine::max ? value > best : value < best;
  }
}

// `total` with one more element. Integers wrap.
template <Combine kHow, class T>
T combined(T total, T value) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (kHow == Combine::sum) {
    return static_cast<T>(static_cast<Wrapping>(total) + static_cast<Wrapping>(value));
  } else if constexpr (kHow == Combine::sum_of_squares) {
    return total + value * value;
  } else if constexpr (kHow == Combine::product) {
    return static_cast<T>(static_cast<Wrapping>(total) * static_cast<Wrapping>(value));
  } else {
    return displaces<kHow>(value, total) ? value : total;
  }
}

}  // namespace dodiff::kernels
