#pragma once

#include <string>
#include <string_view>
#include <vector>

// Paths are joined as strings, since libstdc++'s path corrupts the heap if memory runs out while it is appended to.
namespace dodiff {

// The file behind any links. A path that leads to nothing stays as it is.
std::string resolved_path(const std::string& path);

// The path of `name` in the folder that holds `path`.
std::string path_beside(std::string_view path, std::string_view name);
// What follows the last slash.
std::string_view file_name(std::string_view path);

// Both follow links. A special file is a pipe, a device or a folder.
bool is_regular_file(const std::string& path);
bool is_special_file(const std::string& path);

// Nothing, if the folder cannot be listed.
std::vector<std::string> names_in_folder(const std::string& folder);

}  // namespace dodiff
