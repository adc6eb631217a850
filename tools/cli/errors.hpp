#pragma once

#include <string>

namespace dodiff::tools {

// On standard error, after the command's name.
void print_error(std::string cause);

}  // namespace dodiff::tools
