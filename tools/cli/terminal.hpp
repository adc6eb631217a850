#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>
#include <utility>

// Everything that the command prints goes through here, because any name in it may come from a file.
namespace dodiff::tools {

// Writes the text with its control characters escaped, except for line breaks and tabs.
void print_text(std::FILE* stream, std::string_view text);

// Prints on standard output.
template <class... Arguments>
void print_result(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_text(stdout, fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Prints a note or an error as a line on standard error, after the command's name.
template <class... Arguments>
void print_note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_text(stderr, "dodiff: " + fmt::format(format, std::forward<Arguments>(arguments)...) + '\n');
}

}  // namespace dodiff::tools
