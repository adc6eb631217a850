#pragma once

#include <string>

namespace dodiff::tools {

// What Graphviz's `dot` draws. Throws if it is missing or fails.
std::string to_svg(const std::string& dot);

}  // namespace dodiff::tools
