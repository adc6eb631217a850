#pragma once

#include <filesystem>
#include <string>

// The one way between our paths, which are UTF-8 on Windows, and the standard library's. There, the conversions of
// std::filesystem::path itself use a legacy code page, or throw on a name that is not valid Unicode.
namespace dodiff::platform {

std::filesystem::path to_path(const std::string& text);
std::string to_text(const std::filesystem::path& path);

}  // namespace dodiff::platform
