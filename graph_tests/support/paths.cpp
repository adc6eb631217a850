#include "support/paths.hpp"

namespace dodiff::testing {

std::string source_path(const std::string& relative) { return DODIFF_SOURCE_DIR "/" + relative; }

}  // namespace dodiff::testing
