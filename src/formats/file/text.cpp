#include "formats/file/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "dodiff/io.hpp"

namespace dodiff {
namespace {

const utf8proc_uint8_t* units_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// Takes the first character off a text, or one byte if that is not UTF-8, in which case the result is negative.
utf8proc_int32_t take_character(std::string_view& text) {
  utf8proc_int32_t code_point = -1;
  const utf8proc_ssize_t length = utf8proc_iterate(units_of(text), std::ssize(text), &code_point);
  text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  return code_point;
}

std::string mapped_text(std::string_view text, int options) {
  if (text.empty()) return {};
  utf8proc_uint8_t* units = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(units_of(text), std::ssize(text), &units, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(units, std::free);
  if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return length < 0 ? std::string(text) : std::string(units, units + length);
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text) < 0) return false;
  }
  return true;
}

bool append_utf8(std::string& text, char32_t code_point) {
  const auto number = static_cast<utf8proc_int32_t>(code_point);
  if (number < 0 || !utf8proc_codepoint_valid(number)) return false;
  std::array<utf8proc_uint8_t, 4> units{};
  text.append(units.begin(), units.begin() + utf8proc_encode_char(number, units.data()));
  return true;
}

std::string composed(std::string_view text) { return mapped_text(text, UTF8PROC_COMPOSE); }

std::string case_folded(std::string_view text) { return mapped_text(text, UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE); }

bool equal_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const utf8proc_int32_t code_point = take_character(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());
    if (code_point >= 0 && utf8proc_category(code_point) != UTF8PROC_CATEGORY_CC) {
      result += bytes;
      continue;
    }
    for (const unsigned char byte : bytes) result += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 15U]};
  }
  return result;
}

bool FilePath::has_extension(std::string_view extension) const {
  return text_.size() >= extension.size() &&
         equal_in_any_case(std::string_view(text_).substr(text_.size() - extension.size()), extension);
}

}  // namespace dodiff
