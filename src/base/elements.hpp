#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "dodiff/dtype.hpp"

namespace dodiff {

constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }

// Calls `function(T{})` with float or double, which `dtype` must be.
template <class Function>
decltype(auto) with_real(DType dtype, const Function& function) {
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
    default: return with_real(dtype, function);
  }
}

// The same for every type.
template <class Function>
decltype(auto) with_element(DType dtype, const Function& function) {
  if (dtype == float16) return function(Float16{});
  if (dtype == bfloat16) return function(BFloat16{});
  return with_number(dtype, function);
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
