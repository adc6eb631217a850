#include "support/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include "platform/paths.hpp"
#include "platform/standard_path.hpp"

namespace dodiff::testing {

ScratchFolder::ScratchFolder() {
  const std::string start =
      platform::path_inside(platform::to_text(std::filesystem::temp_directory_path()), "dodiff-test-");
  do {
    folder_ = start + std::to_string(std::random_device()());
  } while (!std::filesystem::create_directory(platform::to_path(folder_)));
  std::filesystem::permissions(platform::to_path(folder_), std::filesystem::perms::owner_all);
}

ScratchFolder::~ScratchFolder() {
  // tools/dev/fuzz starts from the files that the tests write.
  if (std::getenv("DODIFF_KEEP_SCRATCH") != nullptr) return;
  std::error_code ignored;
  std::filesystem::remove_all(platform::to_path(folder_), ignored);
}

std::string ScratchFolder::write(const std::string& name, std::string_view contents) const {
  std::ofstream(platform::to_path(path(name)), std::ios::binary) << contents;
  return path(name);
}

std::string ScratchFolder::read(const std::string& name) const {
  std::ifstream stream(platform::to_path(path(name)), std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::vector<std::string> ScratchFolder::names() const {
  std::vector<std::string> result = platform::names_in_folder(folder_);
  std::ranges::sort(result);
  return result;
}

}  // namespace dodiff::testing
