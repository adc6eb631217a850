#pragma once

#include <cstdio>
#include <string_view>

namespace dodiff::platform {

// Whether the stream shows on a terminal that takes escape sequences. A Windows console is told to take them.
bool is_terminal(std::FILE* stream);

// Writes UTF-8 in one piece. A Windows console shows it rightly whatever its code page.
void write_text(std::FILE* stream, std::string_view text);

}  // namespace dodiff::platform
