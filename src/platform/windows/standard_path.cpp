// No target builds this file: it is compiled only for Windows.
#include "platform/standard_path.hpp"

#include "platform/windows/calls.hpp"

namespace dodiff::platform {

std::filesystem::path to_path(const std::string& text) { return widened(text); }

std::string to_text(const std::filesystem::path& path) { return narrowed(path.native()); }

}  // namespace dodiff::platform
