#include "platform/paths.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "platform/file.hpp"
#include "platform/posix/calls.hpp"

namespace dodiff::platform {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (::realpath(path.c_str(), real.data()) == nullptr) return std::nullopt;
  return real.data();
}

FileKind kind_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return FileKind::missing;
  return S_ISREG(status.st_mode) ? FileKind::regular : S_ISDIR(status.st_mode) ? FileKind::folder : FileKind::stream;
}

std::vector<std::string> names_in_folder(const std::string& folder) {
  std::vector<std::string> names;
  const auto close = [](DIR* list) { ::closedir(list); };
  const std::unique_ptr<DIR, decltype(close)> list(::opendir(folder.c_str()));
  if (!list) return names;
  while (const dirent* const entry = ::readdir(list.get())) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

std::error_code check_writable(const std::string& folder) {
  return error_if(::access(path_inside(folder, ".").c_str(), W_OK) != 0);
}

void remove_file(const std::string& path) { ::unlink(path.c_str()); }

std::error_code replace_file(const std::string& from, const std::string& to) {
  return error_if(std::rename(from.c_str(), to.c_str()) != 0);
}

// Some file systems cannot flush a folder, and the save has succeeded by now.
void flush_folder(const std::string& folder) { std::ignore = File(folder, File::Mode::read).flush(); }

}  // namespace dodiff::platform
