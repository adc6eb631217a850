#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace dodiff {

/// The type of a tensor's elements. float16 and bfloat16 are stored as such and computed in float32.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};
using enum DType;

/// The name used in files and messages: "bool", "int8", ... "float64".
std::string_view to_string(DType dtype);
/// The inverse of to_string. Throws for an unknown name.
DType dtype_named(std::string_view name);
/// Bytes an element.
std::size_t size_of(DType dtype);

constexpr bool is_floating(DType dtype) { return dtype >= float16; }
/// bool is not.
constexpr bool is_integer(DType dtype) { return dtype != boolean && !is_floating(dtype); }

/// The bits of a float16 element.
struct Float16 {
  std::uint16_t bits = 0;
  Float16() = default;
  explicit Float16(double value);
  explicit operator float() const;
};

/// The bits of a bfloat16 element.
struct BFloat16 {
  std::uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(double value);
  explicit operator float() const;
};

/// A C++ number that has a DType.
template <class T>
concept Number = std::is_arithmetic_v<T> && !std::same_as<T, long double>;

/// A C++ type that tensors can hold.
template <class T>
concept Element = Number<T> || std::same_as<T, Float16> || std::same_as<T, BFloat16>;

/// The DType of the C++ type T.
template <Element T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::same_as<T, bool>) {
    return boolean;
  } else if constexpr (std::integral<T>) {
    const int width = (sizeof(T) > 1 ? 1 : 0) + (sizeof(T) > 2 ? 1 : 0) + (sizeof(T) > 4 ? 1 : 0);
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? int8 : uint8) + width);
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else {
    return std::same_as<T, Float16> ? float16 : bfloat16;
  }
}();

}  // namespace dodiff
