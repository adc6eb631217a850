// The loops that take one element at a time: those of bool and the integers, and a few of the C library.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <type_traits>
#include <utility>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/elementwise/plain_loop.hpp"

namespace dodiff::kernels {
namespace {

// Unsigned arithmetic wraps around, and its low bits are the same whatever the operands' signs.
template <class T>
std::uint64_t wrapping(T x) {
  return static_cast<std::make_unsigned_t<T>>(x);
}

template <class T>
bool is_negative(T x) {
  return std::cmp_less(x, 0);
}

template <class T>
struct Division {
  T quotient;
  T remainder;
};

template <class T>
Division<T> divide_towards_zero(T a, T b) {
  if (b == 0) fail(ErrorKind::numerical, "integer division by zero");
  if (std::cmp_equal(b, -1)) return {static_cast<T>(-wrapping(a)), 0};
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

template <std::integral T>
Division<T> divide_down(T a, T b) {
  const auto [quotient, remainder] = divide_towards_zero(a, b);
  if (remainder == 0 || is_negative(remainder) == is_negative(b)) return {quotient, remainder};
  return {static_cast<T>(quotient - 1), static_cast<T>(remainder + b)};
}

// A negative power is a quotient, rounded towards zero.
template <class T>
std::uint64_t integer_power(T base, T exponent) {
  std::uint64_t factor = wrapping(is_negative(exponent) ? divide_towards_zero(T{1}, base).quotient : base);
  std::uint64_t result = 1;
  for (std::uint64_t bits = wrapping(exponent); bits != 0; bits /= 2, factor *= factor) {
    if (bits % 2 != 0) result *= factor;
  }
  return result;
}

template <class T, std::size_t kCount>
constexpr auto with_comparisons(const std::array<NamedLoop, kCount>& others) {
  constexpr std::array kComparisons{
      plain<bool, T, T>("equal", std::equal_to<T>()),
      plain<bool, T, T>("not_equal", std::not_equal_to<T>()),
      plain<bool, T, T>("less", std::less<T>()),
      plain<bool, T, T>("less_equal", std::less_equal<T>()),
      plain<bool, T, T>("greater", std::greater<T>()),
      plain<bool, T, T>("greater_equal", std::greater_equal<T>()),
      plain<T, bool, T, T>("where", [](bool condition, T a, T b) { return condition ? a : b; }),
  };
  std::array<NamedLoop, kCount + kComparisons.size()> all{};
  std::ranges::copy(others, std::ranges::copy(kComparisons, all.begin()).out);
  return all;
}

NamedLoops loops_for(bool /*type*/) {
  static constexpr auto kLoops = with_comparisons<bool>(std::array{
      quick<std::uint8_t, std::uint8_t, std::uint8_t>("logical_and", std::bit_and<>()),
      quick<std::uint8_t, std::uint8_t, std::uint8_t>("logical_or", std::bit_or<>()),
      quick<std::uint8_t, std::uint8_t, std::uint8_t>("logical_xor", std::bit_xor<>()),
      plain<bool, bool>("logical_not", std::logical_not<>()),
  });
  return kLoops;
}

template <std::integral T>
NamedLoops loops_for(T /*type*/) {
  constexpr int kDivision = 50;
  static constexpr auto kLoops = with_comparisons<T>(std::array{
      plain<T, T, T>("add", [](T a, T b) { return wrapping(a) + wrapping(b); }),
      plain<T, T, T>("subtract", [](T a, T b) { return wrapping(a) - wrapping(b); }),
      plain<T, T, T>("multiply", [](T a, T b) { return wrapping(a) * wrapping(b); }),
      plain<T, T, T>(
          "divide", [](T a, T b) { return divide_towards_zero(a, b).quotient; }, kDivision),
      plain<T, T, T>(
          "floor_divide", [](T a, T b) { return divide_down(a, b).quotient; }, kDivision),
      plain<T, T, T>(
          "mod", [](T a, T b) { return divide_down(a, b).remainder; }, kDivision),
      plain<T, T, T>(
          "fmod", [](T a, T b) { return divide_towards_zero(a, b).remainder; }, kDivision),
      plain<T, T, T>(
          "pow", [](T a, T b) { return integer_power(a, b); }, kDivision),
      plain<T, T, T>("maximum", [](T a, T b) { return std::max(a, b); }),
      plain<T, T, T>("minimum", [](T a, T b) { return std::min(a, b); }),
      plain<T, T, T>("squared_difference",
                     [](T x, T z) { return (wrapping(x) - wrapping(z)) * (wrapping(x) - wrapping(z)); }),
      plain<T, T, T, T>("clip", [](T x, T low, T high) { return std::min(std::max(x, low), high); }),
      plain<T, T>("negative", [](T x) { return -wrapping(x); }),
      plain<T, T>("abs", [](T x) { return is_negative(x) ? -wrapping(x) : wrapping(x); }),
      plain<T, T>("sign", [](T x) { return is_negative(x) ? -1 : static_cast<int>(x != 0); }),
      plain<T, T>("square", [](T x) { return wrapping(x) * wrapping(x); }),
      plain<T, T>("relu", [](T x) { return std::max(x, T{0}); }),
      plain<T, T>("floor", std::identity()),
      plain<T, T>("ceil", std::identity()),
      plain<T, T>("round", std::identity()),
  });
  return kLoops;
}

template <class T>
T times_power_of_two(T x, T exponent) {
  // Any finite number has overflowed or underflowed by then.
  constexpr T kSaturated = 4096;
  if (std::isnan(exponent)) return exponent;
  return std::ldexp(x, static_cast<int>(std::clamp(exponent, -kSaturated, kSaturated)));
}

template <std::floating_point T>
NamedLoops loops_for(T /*type*/) {
  constexpr int kCall = 20;
  constexpr int kLongCall = 150;
  static constexpr std::array kLoops{
      plain<T, T, T>("copysign", [](T size, T sign) { return std::copysign(size, sign); }),
      plain<T, T, T, T>(
          "fma", [](T a, T b, T c) { return std::fma(a, b, c); }, kCall),
      plain<T, T, T>(
          "ldexp", [](T x, T exponent) { return times_power_of_two(x, exponent); }, kCall),
      plain<T, T>(
          "logb", [](T x) { return std::logb(x); }, kCall),
      plain<T, T, T>(
          "remainder", [](T a, T b) { return std::remainder(a, b); }, kLongCall),
      plain<T, T>(
          "cbrt", [](T x) { return std::cbrt(x); }, kLongCall),
      plain<T, T>(
          "tgamma", [](T x) { return std::tgamma(x); }, kLongCall),
  };
  return kLoops;
}

}  // namespace

NamedLoops plain_loops(DType dtype) {
  return with_number(dtype, [](auto type) { return loops_for(type); });
}

}  // namespace dodiff::kernels
