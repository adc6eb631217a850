// The loops that take one element at a time: bool, the integers, and the rarer functions of reals.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <type_traits>
#include <utility>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/plain_loop.hpp"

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
  if (b == 0) fail("integer division by zero");
  if (std::cmp_equal(b, -1)) return {static_cast<T>(-wrapping(a)), 0};
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

template <std::integral T>
Division<T> divide_down(T a, T b) {
  const auto [quotient, remainder] = divide_towards_zero(a, b);
  if (remainder == 0 || is_negative(remainder) == is_negative(b)) return {quotient, remainder};
  return {static_cast<T>(quotient - 1), static_cast<T>(remainder + b)};
}

// The quotient comes from the exact remainder, since a / b may round up to a whole number. Floats widen to double.
Division<double> divide_down(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (b == 0 || std::isinf(a)) return {a / b, remainder};
  const double quotient = std::copysign(std::round((a - remainder) / b), a / b);
  if (remainder == 0) return {quotient, std::copysign(0.0, b)};
  if ((remainder < 0) == (b < 0)) return {quotient, remainder};
  return {quotient - 1, remainder + b};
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
      plain<bool, bool, bool>("logical_and", std::bit_and<>()),
      plain<bool, bool, bool>("logical_or", std::bit_or<>()),
      plain<bool, bool, bool>("logical_xor", std::bit_xor<>()),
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

template <std::floating_point T>
NamedLoops loops_for(T /*type*/) {
  constexpr int kCall = 200;
  static constexpr std::array kLoops{
      plain<T, T, T>(
          "floor_divide", [](T a, T b) { return divide_down(a, b).quotient; }, kCall),
      plain<T, T, T>(
          "mod", [](T a, T b) { return divide_down(a, b).remainder; }, kCall),
      plain<T, T, T>(
          "fmod", [](T a, T b) { return std::fmod(a, b); }, kCall),
      plain<T, T, T>(
          "atan2", [](T y, T x) { return std::atan2(y, x); }, kCall),
      plain<T, T>(
          "tan", [](T x) { return std::tan(x); }, kCall),
      plain<T, T>(
          "asin", [](T x) { return std::asin(x); }, kCall),
      plain<T, T>(
          "acos", [](T x) { return std::acos(x); }, kCall),
      plain<T, T>(
          "atan", [](T x) { return std::atan(x); }, kCall),
      plain<T, T>(
          "sinh", [](T x) { return std::sinh(x); }, kCall),
      plain<T, T>(
          "cosh", [](T x) { return std::cosh(x); }, kCall),
      plain<T, T>(
          "asinh", [](T x) { return std::asinh(x); }, kCall),
      plain<T, T>(
          "acosh", [](T x) { return std::acosh(x); }, kCall),
      plain<T, T>(
          "atanh", [](T x) { return std::atanh(x); }, kCall),
  };
  return kLoops;
}

}  // namespace

NamedLoops plain_loops(DType dtype) {
  return with_number(dtype, [](auto type) { return loops_for(type); });
}

}  // namespace dodiff::kernels
