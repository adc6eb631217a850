#include "graph/exact_value.hpp"

#include <bit>
#include <charconv>
#include <limits>
#include <string>

namespace dodiff {
namespace {

template <class T>
std::optional<T> parsed(std::string_view digits) {
  T number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && stop == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

bool fits_a_double(std::uint64_t magnitude) {
  return static_cast<int>(std::bit_width(magnitude)) - std::countr_zero(magnitude) <=
         std::numeric_limits<double>::digits;
}

}  // namespace

Attribute value_attribute(Scalar value) {
  const Tensor number = Tensor::full(value.dtype(), {}, value);
  if (is_floating(value.dtype())) return number.item<double>();
  const std::string digits = value.dtype() == int64 ? std::to_string(number.item<std::int64_t>())
                                                    : std::to_string(number.item<std::uint64_t>());
  return long_value(std::string_view(digits)).value_or(number.item<double>());
}

Scalar value_of(const Attribute& attribute) {
  if (attribute.kind() != AttributeKind::text) return attribute.as<double>();
  const auto& digits = attribute.as<std::string>();
  if (const std::optional<std::int64_t> number = parsed<std::int64_t>(digits)) return *number;
  return parsed<std::uint64_t>(digits).value_or(0);
}

std::optional<Attribute> long_value(std::string_view digits) {
  const bool is_negative = digits.starts_with('-');
  if (is_negative && !parsed<std::int64_t>(digits)) return std::nullopt;
  const std::optional<std::uint64_t> magnitude = parsed<std::uint64_t>(digits.substr(is_negative ? 1 : 0));
  if (!magnitude || fits_a_double(*magnitude)) return std::nullopt;
  return std::string(digits);
}

std::optional<Attribute> long_value(const Attribute& given) {
  if (given.kind() == AttributeKind::text) return long_value(std::string_view(given.as<std::string>()));
  if (given.kind() != AttributeKind::integer) return std::nullopt;
  return long_value(std::string_view(std::to_string(given.as<std::int64_t>())));
}

}  // namespace dodiff
