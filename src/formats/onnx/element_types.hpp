#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"

// The codes of TensorProto.DataType.
namespace dodiff::onnx {

// Throws, with the type's name, if dodiff has no such type.
DType dtype_of_code(std::int64_t code);
std::int64_t code_of(DType dtype);

}  // namespace dodiff::onnx
