#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "dodiff/compiler.h"

/// @file
/// @ingroup tensors
/// The element types of tensors.

namespace dodiff {

/// The type of a tensor's elements. float16 and bfloat16 are storage types: ops compute them in float32.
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

/// Returns the name that files and messages use, such as "bool", "int8" or "float64".
DODIFF_API std::string_view to_string(DType dtype);
/// Returns the type with this name. It is the inverse of to_string(DType). Throws if the name is unknown.
DODIFF_API DType dtype_named(std::string_view name);
/// Returns the size of one element, in bytes.
DODIFF_API std::size_t size_of(DType dtype);

/// Returns whether `dtype` is a floating-point type.
constexpr bool is_floating(DType dtype) { return dtype >= float16; }
/// Returns whether `dtype` is an integer type. bool does not count as one.
constexpr bool is_integer(DType dtype) { return dtype != boolean && !is_floating(dtype); }

/// One float16 element (IEEE 754 half precision).
struct Float16 {
  /// The bit pattern.
  std::uint16_t bits = 0;
  /// Creates a zero.
  Float16() = default;
  /// Rounds `value` to the nearest float16.
  DODIFF_API explicit Float16(double value);
  /// Converts the value to float, exactly.
  DODIFF_API explicit operator float() const;
};

/// One bfloat16 element.
struct BFloat16 {
  /// The bit pattern.
  std::uint16_t bits = 0;
  /// Creates a zero.
  BFloat16() = default;
  /// Rounds `value` to the nearest bfloat16.
  DODIFF_API explicit BFloat16(double value);
  /// Converts the value to float, exactly.
  DODIFF_API explicit operator float() const;
};

/// A built-in C++ arithmetic type that has a DType.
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
