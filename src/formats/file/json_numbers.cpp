#include "formats/file/json_numbers.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>

#include "base/elements.hpp"
#include "dodiff/parse.hpp"

namespace dodiff {
namespace {

template <std::integral T>
bool parse(const std::string& digits, T& value) {
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  return error == std::errc{} && stop == end;
}

template <class... Arguments>
std::string digits_of(Arguments... arguments) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), arguments...).ptr};
}

[[noreturn]] void reject_range(const Json& value, DType dtype) {
  value.reject(message("{} is out of the range of {}", value.token, dtype));
}

double read_double(const Json& value) {
  using Limits = std::numeric_limits<double>;
  if (value.kind == Json::Kind::text) {
    if (value.token == "nan") return Limits::quiet_NaN();
    if (value.token == "inf") return Limits::infinity();
    if (value.token == "-inf") return -Limits::infinity();
  }
  if (value.kind != Json::Kind::number) value.reject_kind(R"(a number, "nan", "inf" or "-inf")");
  // The parser has rejected what overflows, so a number out of range is too near to zero.
  return parse_double(value.token).value_or(value.token.starts_with('-') ? -0.0 : 0.0);
}

template <class T>
T read_floating(const Json& value) {
  if constexpr (std::same_as<T, float>) {
    // Rounding to double first would move a few numbers to the wrong neighbour.
    if (const auto number = parse_float(value.token); number && value.kind == Json::Kind::number) return *number;
  }
  const T number = convert<T>(read_double(value));
  if (value.kind == Json::Kind::number && std::isinf(convert<double>(number))) reject_range(value, dtype_of<T>);
  return number;
}

template <class T>
T read_integer(const Json& value) {
  if (value.kind != Json::Kind::number) value.reject_kind("an integer");
  if (T number = 0; parse(value.token, number)) return number;
  // 3.0 and 1e3 are whole too, up to where a double may have rounded them.
  const double real = read_double(value);
  if (real != std::trunc(real)) value.reject_kind("an integer");
  if (std::abs(real) >= 0x1p53 && value.token.find_first_of(".eE") != std::string::npos) {
    value.reject(message("write the integer {} with all its digits, and no point or exponent", value.token));
  }
  if (std::abs(real) >= 0x1p53 || !std::in_range<T>(static_cast<std::int64_t>(real))) reject_range(value, dtype_of<T>);
  return static_cast<T>(real);
}

bool read_boolean(const Json& value) {
  if (value.kind == Json::Kind::number && (value.token == "0" || value.token == "1")) return value.token == "1";
  return value.flag();
}

template <class T>
std::string json_floating(T element) {
  const auto number = convert<double>(element);
  if (std::isnan(number)) return "\"nan\"";
  if (std::isinf(number)) return number > 0 ? "\"inf\"" : "\"-inf\"";
  // Other parsers read -0 as an integer, and lose the sign.
  if (number == 0 && std::signbit(number)) return "-0.0";
  if constexpr (Number<T>) {
    return digits_of(element);
  } else {
    for (int precision = 1;; ++precision) {
      const double rounded = parse_double(digits_of(number, std::chars_format::general, precision)).value_or(0);
      if (T(rounded).bits == element.bits) return digits_of(rounded);
    }
  }
}

}  // namespace

std::int64_t integer_of(const Json& value) { return read_integer<std::int64_t>(value); }

void read_element(const Json& value, DType dtype, void* element) {
  with_element(dtype, [&]<class T>(T) {
    T& target = *static_cast<T*>(element);
    if constexpr (std::same_as<T, bool>) {
      target = read_boolean(value);
    } else if constexpr (std::integral<T>) {
      target = read_integer<T>(value);
    } else {
      target = read_floating<T>(value);
    }
  });
}

std::string json_element(DType dtype, const void* element) {
  return with_element(dtype, [&]<class T>(T) -> std::string {
    const T value = *static_cast<const T*>(element);
    if constexpr (std::same_as<T, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::integral<T>) {
      return std::to_string(value);
    } else {
      return json_floating(value);
    }
  });
}

}  // namespace dodiff
