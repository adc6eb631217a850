#include "support/paths.hpp"

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "platform/paths.hpp"

namespace dodiff::testing {

std::string source_path(const std::string& relative) {
  // Under Wine, this adds the drive.
  return platform::path_inside(platform::resolved_path(DODIFF_SOURCE_DIR), relative);
}

std::string corpus_folder(const std::string& name) {
  const char* const corpus = std::getenv("DODIFF_CORPUS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (corpus != nullptr && std::filesystem::is_directory(corpus + ("/" + name))) return corpus + ("/" + name);
  std::cout << "skipped: DODIFF_CORPUS names no corpus\n";
  return {};
}

}  // namespace dodiff::testing
