#include "formats/paths.hpp"

#include <array>
#include <climits>
#include <cstdlib>

namespace dodiff {

std::string resolved_path(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  return ::realpath(path.c_str(), real.data()) != nullptr ? real.data() : path;
}

std::string path_beside(std::string_view path, std::string_view name) {
  return std::string(path.substr(0, path.rfind('/') + 1)).append(name);
}

}  // namespace dodiff
