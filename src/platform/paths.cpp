#include "platform/paths.hpp"

namespace dodiff::platform {

std::string path_beside(std::string_view path, std::string_view name) {
  return std::string(path.substr(0, path.size() - file_name(path).size())).append(name);
}

std::string path_inside(std::string_view folder, std::string_view name) {
  return std::string(folder).append(file_name(folder).empty() ? "" : "/").append(name);
}

}  // namespace dodiff::platform
