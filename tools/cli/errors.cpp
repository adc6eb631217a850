#include "errors.hpp"

#include <algorithm>
#include <cstdio>

namespace dodiff::tools {

void print_error(std::string cause) {
  // A message may quote a file, whose text must not steer the terminal.
  std::ranges::replace_if(cause, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, ' ');
  std::fflush(stdout);
  std::fputs(("dodiff: " + cause + '\n').c_str(), stderr);
}

}  // namespace dodiff::tools
