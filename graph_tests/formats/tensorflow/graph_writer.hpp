#pragma once

#include <string>
#include <vector>

#include "dodiff/attribute.hpp"
#include "dodiff/interchange.hpp"

// Spelling small GraphDefs. Each function gives encoded fields, which are joined with +.
namespace dodiff::testing::tensorflow {

// `more` are further fields of the NodeDef.
std::string node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs = {},
                 const Attributes& attributes = {}, const std::string& more = {});
std::string placeholder(const std::string& name, DType dtype, const Shape& shape);
std::string constant(const std::string& name, const Tensor& value);
// A constant whose elements are given by these fields of its TensorProto.
std::string constant(const std::string& name, const TensorType& type, const std::string& elements);

// By way of a file.
Graph loaded(const std::string& graph, const ImportOptions& options = {});

}  // namespace dodiff::testing::tensorflow
