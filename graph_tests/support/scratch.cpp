#include "support/scratch.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace dodiff::testing {

ScratchFolder::ScratchFolder() : folder_(std::filesystem::temp_directory_path() / "dodiff-test-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
}

ScratchFolder::~ScratchFolder() {
  // tools/dev/fuzz starts from the files that the tests write.
  if (std::getenv("DODIFF_KEEP_SCRATCH") != nullptr) return;
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string ScratchFolder::write(const std::string& name, std::string_view contents) const {
  std::ofstream(path(name), std::ios::binary) << contents;
  return path(name);
}

std::string ScratchFolder::read(const std::string& name) const {
  std::ifstream stream(path(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::vector<std::string> ScratchFolder::names() const {
  std::vector<std::string> result;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) result.push_back(entry.path().filename());
  std::ranges::sort(result);
  return result;
}

}  // namespace dodiff::testing
