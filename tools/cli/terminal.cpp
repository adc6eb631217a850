#include "terminal.hpp"

#include <algorithm>
#include <dodiff/io.hpp>
#include <string>

#include "platform/terminal.hpp"

namespace dodiff::tools {

void print_text(std::FILE* stream, std::string_view text) {
  std::string safe;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of("\n\t", start), text.size());
    safe.append(printable(text.substr(start, end - start))).append(text.substr(end, 1));
    start = end + 1;
  }
  // An error then follows the results that were printed before it.
  if (stream != stdout) std::fflush(stdout);
  platform::write_text(stream, safe);
}

}  // namespace dodiff::tools
