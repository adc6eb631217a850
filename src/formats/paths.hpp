#pragma once

#include <string>
#include <string_view>

// Paths are joined as strings, since libstdc++'s path corrupts the heap if memory runs out while it is appended to.
namespace dodiff {

// The file behind any links. A path that leads to nothing stays as it is.
std::string resolved_path(const std::string& path);

// The path of `name` in the folder that holds `path`.
std::string path_beside(std::string_view path, std::string_view name);

}  // namespace dodiff
