#pragma once

#include "formats/onnx/export/rule.hpp"

namespace dodiff::onnx_export {

// A matmul or a gather that reads the stored form of its weights, or no variable if ONNX Runtime has no way to.
Variable write_quantized_matmul(const Export& op);
Variable write_narrow_gather(const Export& op);

Variable write_integer_matmul(const Export& op);

}  // namespace dodiff::onnx_export
