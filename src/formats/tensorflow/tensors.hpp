#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/tensor.hpp"
#include "formats/import/expansion.hpp"

// TensorFlow's DataType, TensorShapeProto and TensorProto.
namespace dodiff::tensorflow {

// Throws, with the type's name, if dodiff has no such type.
DType dtype_of_code(std::int64_t code);
std::int64_t code_of(DType dtype);
Shape read_shape(std::string_view encoded);
Tensor read_tensor(std::string_view encoded, ExpansionBudget& budget);

}  // namespace dodiff::tensorflow
