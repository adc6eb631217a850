#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "dodiff/dtype.hpp"

namespace dodiff {

constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }

// The type in which ops compute: float32 for a half type, and otherwise `dtype` itself.
constexpr DType computing_type(DType dtype) { return is_half(dtype) ? float32 : dtype; }

// Throws, for code that has no case for `dtype`.
[[noreturn]] void refuse_type(DType dtype);

// Calls `function(T{})` with float or double. Throws for any other type.
template <class Function>
decltype(auto) with_real(DType dtype, const Function& function) {
  if (dtype != float32 && dtype != float64) refuse_type(dtype);
  return dtype == float32 ? function(float{}) : function(double{});
}

// The same for bool, the integers, float and double.
template <class Function>
decltype(auto) with_number(DType dtype, const Function& function) {
  switch (dtype) {
    case boolean: return function(bool{});
    case int8: return function(std::int8_t{});
    case int16: return function(std::int16_t{});
    case int32: return function(std::int32_t{});
    case int64: return function(std::int64_t{});
    case uint8: return function(std::uint8_t{});
    case uint16: return function(std::uint16_t{});
    case uint32: return function(std::uint32_t{});
    case uint64: return function(std::uint64_t{});
    case float32: return function(float{});
    case float64: return function(double{});
    case float16:
    case bfloat16: break;
  }
  refuse_type(dtype);
}

// The same for every type.
template <class Function>
decltype(auto) with_element(DType dtype, const Function& function) {
  if (dtype == float16) return function(Float16{});
  if (dtype == bfloat16) return function(BFloat16{});
  return with_number(dtype, function);
}

// Calls `function(T{})` with the unsigned type of an integer type's size. Throws for any other type.
template <class Function>
decltype(auto) with_unsigned(DType dtype, const Function& function) {
  if (dtype == int8 || dtype == uint8) return function(std::uint8_t{});
  if (dtype == int16 || dtype == uint16) return function(std::uint16_t{});
  if (dtype == int32 || dtype == uint32) return function(std::uint32_t{});
  if (dtype == int64 || dtype == uint64) return function(std::uint64_t{});
  refuse_type(dtype);
}

// The one meaning of a cast. Reals go to integers towards zero, saturating, and NaN gives 0; integers wrap.
template <Element To, Element From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!Number<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (!Number<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value < 0 ? Limits::min() : To{};
  } else {
    return static_cast<To>(value);
  }
}

// Converts `count` contiguous elements.
void convert_elements(DType from, const void* source, DType to, void* target, std::int64_t count);

}  // namespace dodiff
