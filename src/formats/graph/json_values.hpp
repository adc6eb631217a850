#pragma once

#include <string>

#include "dodiff/attribute.hpp"
#include "formats/file/json.hpp"

// Sizes, tensors and plain attributes, as graph files spell them. Each reader stands beside its writer.
namespace dodiff {

Dims read_dims(const Json& list);
std::string json_dims(const Dims& dims);

Shape read_shape(const Json& value);
std::string json_shape(const Shape& shape);

// From and to a variable's members "data" and "nan_bits".
Tensor read_data(const Json& variable, const TensorType& type);
std::string json_data_members(const Tensor& tensor);

// For an attribute that is neither a subgraph nor a variable.
Attribute read_literal(const Json& value, AttributeKind kind);
std::string json_literal(const Attribute& attribute);

}  // namespace dodiff
