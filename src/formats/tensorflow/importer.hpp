#pragma once

#include <string_view>

#include "dodiff/interchange.hpp"

namespace dodiff::tensorflow {

Graph import_model(std::string_view contents, const ImportOptions& options);

}  // namespace dodiff::tensorflow
