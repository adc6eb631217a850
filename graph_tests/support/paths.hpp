#pragma once

#include <string>

namespace dodiff::testing {

// The full path of a file of the repository.
std::string source_path(const std::string& relative);
// A folder of the corpus that DODIFF_CORPUS names. Without one it is empty, and the test is reported as skipped.
std::string corpus_folder(const std::string& name);

}  // namespace dodiff::testing
