#pragma once

#include <string>
#include <string_view>

#include "dodiff/interchange.hpp"
#include "formats/import/onnx_outline.hpp"

namespace dodiff::onnx {

// `contents` are those of the file at `path`, beside which its external data lies. If `outline` is given, they
// are its bytes.
Graph import_model(std::string_view contents, const std::string& path, const ImportOptions& options,
                   OnnxOutline* outline = nullptr);

}  // namespace dodiff::onnx
