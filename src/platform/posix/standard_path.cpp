#include "platform/standard_path.hpp"

namespace dodiff::platform {

std::filesystem::path to_path(const std::string& text) { return text; }

std::string to_text(const std::filesystem::path& path) { return path.native(); }

}  // namespace dodiff::platform
