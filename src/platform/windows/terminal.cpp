// No target builds this file: it is compiled only for Windows.
#include "platform/terminal.hpp"

#include <io.h>

#include "platform/windows/calls.hpp"

namespace dodiff::platform {
namespace {

// Null, unless the stream shows on a console. A program with only windows has streams that lead nowhere.
HANDLE console_of(std::FILE* stream, DWORD& mode) {
  const int number = _fileno(stream);
  const HANDLE handle = number < 0 ? INVALID_HANDLE_VALUE : reinterpret_cast<HANDLE>(_get_osfhandle(number));
  return GetConsoleMode(handle, &mode) != 0 ? handle : nullptr;
}

}  // namespace

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  const HANDLE console = console_of(stream, mode);
  return console != nullptr && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

void write_text(std::FILE* stream, std::string_view text) {
  DWORD mode = 0;
  const HANDLE console = console_of(stream, mode);
  if (console == nullptr) {
    std::fwrite(text.data(), 1, text.size(), stream);
    // Unlike on POSIX systems, it has a buffer when it leads to a file or a pipe.
    if (stream == stderr) std::fflush(stream);
    return;
  }
  std::fflush(stream);
  const std::wstring wide = widened(text);
  DWORD written = 0;
  for (std::wstring_view rest = wide; !rest.empty(); rest.remove_prefix(written)) {
    if (WriteConsoleW(console, rest.data(), static_cast<DWORD>(rest.size()), &written, nullptr) == 0) return;
  }
}

}  // namespace dodiff::platform
