#pragma once

#include <string>
#include <string_view>

// Text from files. io.hpp declares `printable`.
namespace dodiff {

bool is_utf8(std::string_view text);
// Appends a code point as UTF-8, and returns false if there is no such code point.
bool append_utf8(std::string& text, char32_t code_point);

// Unicode's normal form C, in which texts are equal if they differ only in how accents are encoded. Text that is not
// UTF-8 stays as it is.
std::string composed(std::string_view text);
// The same, and in one case.
std::string case_folded(std::string_view text);
// Compares ASCII letters in any case, and allocates nothing.
bool equal_in_any_case(std::string_view a, std::string_view b);

}  // namespace dodiff
