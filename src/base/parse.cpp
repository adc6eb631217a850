#include "dodiff/parse.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>

namespace dodiff {
namespace {

// Removes the characters of `allowed` from the start of the text, and returns them.
std::string_view take_all_of(std::string_view& text, std::string_view allowed) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(allowed));
  text.remove_prefix(taken.size());
  return taken;
}

bool take_letter(std::string_view& text, char letter) {
  const bool is_there = text.starts_with(letter);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

// "1.25e3" as "125e1", which strtod reads alike in every locale. Empty if the text is not such a number.
std::string without_point(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  // No text has enough digits to make up for an exponent beyond this.
  constexpr std::int64_t kLargestExponent = 1'000'000'000'000'000;
  std::string digits(take_all_of(text, kDigits));
  const std::string_view fraction = take_letter(text, '.') ? take_all_of(text, kDigits) : "";
  digits += fraction;
  std::int64_t exponent = 0;
  if (take_letter(text, 'e')) {
    const int sign = !take_letter(text, '+') && take_letter(text, '-') ? -1 : 1;
    if (text.empty()) return {};
    for (const char digit : take_all_of(text, kDigits)) {
      exponent = std::min((10 * exponent) + (digit - '0'), kLargestExponent);
    }
    exponent *= sign;
  }
  if (digits.empty() || !text.empty()) return {};
  return digits + 'e' + std::to_string(exponent - std::ssize(fraction));
}

// A number with no sign, in lower case.
template <class T>
std::optional<T> parse_magnitude(std::string_view text) {
  if (text == "inf" || text == "infinity") return std::numeric_limits<T>::infinity();
  if (text == "nan" || (text.starts_with("nan(") && text.ends_with(')') &&
                        text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", 4) == text.size() - 1)) {
    return std::numeric_limits<T>::quiet_NaN();
  }
  const std::string plain = without_point(text);
  if (plain.empty()) return std::nullopt;
  T number = 0;
  if constexpr (std::same_as<T, float>) {
    number = std::strtof(plain.c_str(), nullptr);
  } else {
    number = std::strtod(plain.c_str(), nullptr);
  }
  // C libraries disagree on whether a subnormal result sets errno.
  const bool is_zero = plain[plain.find_first_not_of('0')] == 'e';
  return std::isinf(number) || (number == 0 && !is_zero) ? std::nullopt : std::optional(number);
}

template <class T>
std::optional<T> parse_real(std::string_view text) {
#ifdef __cpp_lib_to_chars
  // This is several times faster. But libc++ lacks it, and some versions call a subnormal number out of range.
  T number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (stop != text.data() + text.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error == std::errc{} && !std::isnan(number)) return number;
#endif
  const bool is_negative = take_letter(text, '-');
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  const std::optional<T> magnitude = parse_magnitude<T>(lower);
  return magnitude && is_negative ? std::optional(-*magnitude) : magnitude;
}

}  // namespace

std::optional<double> parse_double(std::string_view text) { return parse_real<double>(text); }
std::optional<float> parse_float(std::string_view text) { return parse_real<float>(text); }

}  // namespace dodiff
