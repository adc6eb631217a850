#pragma once

#include <string>

namespace dodiff::tools {

// What Graphviz's `dot` draws of the text that to_dot gives. Throws if it is missing or fails, and if the picture is
// past the limits in docs/reference/limits.md.
std::string to_svg(const std::string& dot);

}  // namespace dodiff::tools
