#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>

namespace dodiff {

// A number for people to read, with so many significant digits, in any locale.
inline std::string figure(double number, int digits = 5) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::general, digits).ptr};
}

// At most about `bytes` long: the middle is left out, between whole UTF-8 characters.
inline std::string shortened(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  const auto character_at = [&](std::size_t at) {
    while (at > 0 && (static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80) --at;
    return at;
  };
  return std::string(text.substr(0, character_at(bytes / 2)))
      .append("…")
      .append(text.substr(character_at(text.size() - bytes / 2)));
}

}  // namespace dodiff
