#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/elements.hpp"
#include "codegen/program.hpp"

// The meaning of each instruction that only computes. The interpreter and constant folding share it.
namespace dodiff::codegen {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

// Calls `function(T{})` with float, double or std::int64_t.
template <class Visit>
decltype(auto) with_type(Type type, const Visit& function) {
  return type == Type::f32 ? function(float{}) : type == Type::f64 ? function(double{}) : function(std::int64_t{});
}

// Takes and gives bits, so that a mask is never handled as a NaN.
template <Opcode kOp, class T, bool kHasLanes = false>
BitsOf<T> compute(BitsOf<T> x, BitsOf<T> y) {
  using enum Opcode;
  using Bits = BitsOf<T>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, Bits, T>;
  const auto bits = [](auto number) { return std::bit_cast<Bits>(number); };
  const auto mask = [](bool holds) { return holds ? ~Bits{0} : Bits{0}; };
  const auto a = std::bit_cast<T>(x);
  const auto b = std::bit_cast<T>(y);
  const auto guarded = [&](T result, bool vanishes) {
    return vanishes && (kHasLanes || std::isnan(result)) ? Bits{0} : bits(result);
  };
  if constexpr (kOp == add) return bits(std::bit_cast<Wrapping>(x) + std::bit_cast<Wrapping>(y));
  if constexpr (kOp == subtract) return bits(std::bit_cast<Wrapping>(x) - std::bit_cast<Wrapping>(y));
  if constexpr (kOp == multiply) return bits(std::bit_cast<Wrapping>(x) * std::bit_cast<Wrapping>(y));
  if constexpr (kOp == divide) return bits(a / b);
  if constexpr (kOp == minimum) return a < b ? x : y;
  if constexpr (kOp == maximum) return a > b ? x : y;
  if constexpr (kOp == bit_and) return x & y;
  if constexpr (kOp == bit_or) return x | y;
  if constexpr (kOp == bit_xor) return x ^ y;
  if constexpr (kOp == bit_and_not) return ~x & y;
  if constexpr (kOp == less) return mask(a < b);
  if constexpr (kOp == less_equal) return mask(a <= b);
  if constexpr (kOp == equal) return mask(a == b);
  if constexpr (kOp == not_equal) return mask(a != b);
  if constexpr (kOp == below) return mask(x < y);
  if constexpr (std::is_floating_point_v<T>) {
    if constexpr (kOp == chain) return guarded(a * b, a == 0 || b == 0);
    if constexpr (kOp == chain_divide) return guarded(a / b, a == 0 || std::isinf(b));
    if constexpr (kOp == sqrt) return bits(std::sqrt(a));
    if constexpr (kOp == floor) return bits(std::floor(a));
    if constexpr (kOp == ceil) return bits(std::ceil(a));
    if constexpr (kOp == round) return bits(std::nearbyint(a));
  }
  return x;
}

// Calls `each(NAME)` for every opcode that `compute` knows.
#define DODIFF_COMPUTING_OPCODES(each)                                                                            \
  each(add) each(subtract) each(multiply) each(divide) each(chain) each(chain_divide) each(minimum) each(maximum) \
      each(bit_and) each(bit_or) each(bit_xor) each(bit_and_not) each(less) each(less_equal) each(equal)          \
          each(not_equal) each(below) each(copy) each(sqrt) each(floor) each(ceil) each(round)

// The same for an opcode and a type that are known only at run time. An f32 is in the low bits.
std::uint64_t compute(Opcode op, Type type, std::uint64_t x, std::uint64_t y);

inline std::uint64_t converted(Type to, Type from, std::uint64_t bits) {
  return with_type(from, [&]<class From>(From) {
    const auto number = std::bit_cast<From>(static_cast<BitsOf<From>>(bits));
    return with_type(to, [&]<class To>(To) -> std::uint64_t { return std::bit_cast<BitsOf<To>>(convert<To>(number)); });
  });
}

inline std::uint64_t reinterpreted(Type to, Type from, std::uint64_t bits) {
  if (from == Type::f32) return static_cast<std::uint64_t>(std::int64_t{static_cast<std::int32_t>(bits)});
  return to == Type::f32 ? static_cast<std::uint32_t>(bits) : bits;
}

inline std::uint64_t wrapped(DType stored, std::uint64_t bits) {
  const std::size_t unused = 64 - (8 * size_of(stored));
  const bool is_signed = stored == int8 || stored == int16 || stored == int32;
  return is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << unused) >> unused)
                   : bits << unused >> unused;
}

// Returns the sine, and stores the cosine. The C library computes both at once.
template <class T>
T sine_and_cosine(T x, T* cosine) noexcept;

}  // namespace dodiff::codegen
