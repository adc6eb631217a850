#include "dodiff/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"

namespace dodiff {
namespace {

struct Description {
  std::string_view name;
  std::size_t bytes;
};

constexpr std::array<Description, 13> kTypes{{
    {.name = "bool", .bytes = 1},
    {.name = "int8", .bytes = 1},
    {.name = "int16", .bytes = 2},
    {.name = "int32", .bytes = 4},
    {.name = "int64", .bytes = 8},
    {.name = "uint8", .bytes = 1},
    {.name = "uint16", .bytes = 2},
    {.name = "uint32", .bytes = 4},
    {.name = "uint64", .bytes = 8},
    {.name = "float16", .bytes = 2},
    {.name = "bfloat16", .bytes = 2},
    {.name = "float32", .bytes = 4},
    {.name = "float64", .bytes = 8},
}};

const Description& describe(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= kTypes.size()) fail("{} is not an element type", index);
  return kTypes[index];
}

// The nearest 16-bit float with kFraction bits of fraction, ties to even. Going through float would round twice.
template <int kFraction>
std::uint16_t round_to_half(double value) {
  constexpr int kDoubleFraction = 52;
  constexpr int kDoubleBias = 1023;
  constexpr int kBias = (1 << (14 - kFraction)) - 1;
  constexpr std::uint64_t kOne = 1;
  constexpr std::uint64_t kInfinity = std::uint64_t{(2 * kBias) + 1} << kFraction;

  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = (bits >> 63) << 15;
  const int exponent = static_cast<int>((bits >> kDoubleFraction) & 0x7ff) - kDoubleBias;
  const std::uint64_t fraction = bits & ((kOne << kDoubleFraction) - 1);
  if (exponent > kDoubleBias && fraction != 0) {
    return static_cast<std::uint16_t>(sign | kInfinity | (kOne << (kFraction - 1)));
  }

  const int stored_exponent = std::max(exponent + kBias, 1);
  const int shift = std::min(kDoubleFraction - kFraction + (stored_exponent - exponent - kBias), 63);
  const std::uint64_t significand = fraction | (kOne << kDoubleFraction);
  const std::uint64_t rounded = (significand + (kOne << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift;
  // The leading one, and a carry out of the rounding, each add one to the exponent.
  const std::uint64_t magnitude = (static_cast<std::uint64_t>(stored_exponent - 1) << kFraction) + rounded;
  return static_cast<std::uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

std::string_view to_string(DType dtype) { return describe(dtype).name; }

std::size_t size_of(DType dtype) { return describe(dtype).bytes; }

DType dtype_named(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &Description::name);
  if (found != kTypes.end()) return static_cast<DType>(found - kTypes.begin());
  std::vector<std::string> names;
  names.reserve(kTypes.size());
  for (const Description& type : kTypes) names.emplace_back(type.name);
  // The nearest name to "float" or "int" is the narrowest type, which is seldom the one meant.
  const bool lacks_width = name.find_first_of("0123456789") == std::string_view::npos;
  const std::string hint = lacks_width ? "" : suggestion(name, names);
  fail("unknown element type \"{}\"{}", name, hint.empty() ? "; the types are " + join(names, ", ") : hint);
}

Float16::Float16(double value) : bits(round_to_half<10>(value)) {}

Float16::operator float() const {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude < 0x400U) {
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const std::uint32_t added_exponent = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (added_exponent << 23)));
}

BFloat16::BFloat16(double value) : bits(round_to_half<7>(value)) {}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }

void refuse_type(DType dtype) { fail("there is no kernel for the element type {}", dtype); }

void convert_elements(DType from, const void* source, DType to, void* target, std::int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memmove(target, source, static_cast<std::size_t>(count) * size_of(to));
    return;
  }
  with_element(from, [&]<class From>(From) {
    with_element(to, [&]<class To>(To) {
      const auto* first = static_cast<const From*>(source);
      std::transform(first, first + count, static_cast<To*>(target), [](From value) { return convert<To>(value); });
    });
  });
}

}  // namespace dodiff
