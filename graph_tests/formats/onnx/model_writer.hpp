#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dodiff/tensor.hpp"

// Spelling small ONNX models. Each function gives encoded fields, which are joined with +.
namespace dodiff::testing {

using Names = std::vector<std::string>;

std::string field(std::uint32_t number, const std::string& bytes);
std::string field(std::uint32_t number, std::int64_t integer);

// Fields of a node.
std::string integer(const std::string& name, std::int64_t value);
std::string integers(const std::string& name, const Sizes& values);
std::string real(const std::string& name, float value);
std::string text(const std::string& name, const std::string& value);
std::string subgraph(const std::string& name, const std::string& graph);

// Fields of a graph.
std::string node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& attributes = {});
std::string input(const std::string& name, DType dtype, const Shape& shape);
std::string output(const std::string& name);
std::string stored(const std::string& name, const Tensor& value);
std::string literal(const std::string& name, const Tensor& value);
// A float32[2] in another file.
std::string external(const std::string& name, const std::string& location, const std::string& offset = "0");

// A field of a model: a function of the domain "local", with nodes as `node` gives them.
std::string function(const std::string& name, const Names& inputs, const Names& outputs, const Names& nodes);

std::string model(const std::string& graph, std::int64_t opset = 17);

}  // namespace dodiff::testing
