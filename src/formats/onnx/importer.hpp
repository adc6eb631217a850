#pragma once

#include <string>
#include <string_view>

#include "dodiff/interchange.hpp"

namespace dodiff::onnx {

// `contents` are those of the file at `path`, beside which its external data lies.
Graph import_model(std::string_view contents, const std::string& path, const ImportOptions& options);

}  // namespace dodiff::onnx
