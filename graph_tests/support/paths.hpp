#pragma once

#include <string>

namespace dodiff::testing {

// The full path of a file of the repository.
std::string source_path(const std::string& relative);

}  // namespace dodiff::testing
