#include "formats/onnx/model_writer.hpp"

#include "formats/file/file.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/element_types.hpp"

namespace dodiff::testing {
namespace {

std::string repeated(std::uint32_t number, const Names& names) {
  std::string fields;
  for (const std::string& name : names) fields += field(number, name);
  return fields;
}

std::string attribute(const std::string& name, const std::string& value) { return field(5, field(1, name) + value); }

std::string tensor(const std::string& name, const Tensor& value) {
  std::string fields;
  for (const std::int64_t size : value.shape()) fields += field(1, size);
  return fields + field(2, onnx::code_of(value.dtype())) + field(8, name) + field(9, std::string(bytes_of(value)));
}

}  // namespace

std::string field(std::uint32_t number, const std::string& bytes) {
  std::string encoded;
  append_bytes(encoded, number, bytes);
  return encoded;
}

std::string field(std::uint32_t number, std::int64_t integer) {
  std::string encoded;
  append_integer(encoded, number, integer);
  return encoded;
}

std::string integer(const std::string& name, std::int64_t value) { return attribute(name, field(3, value)); }

std::string integers(const std::string& name, const Sizes& values) {
  std::string fields;
  for (const std::int64_t value : values) fields += field(8, value);
  return attribute(name, fields);
}

std::string real(const std::string& name, float value) {
  std::string encoded;
  append_real(encoded, 2, value);
  return attribute(name, encoded);
}

std::string text(const std::string& name, const std::string& value) { return attribute(name, field(4, value)); }

std::string subgraph(const std::string& name, const std::string& graph) { return attribute(name, field(6, graph)); }

std::string node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& attributes) {
  const std::size_t dot = op.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : field(7, op.substr(0, dot));
  return field(1, repeated(1, inputs) + repeated(2, outputs) + field(4, op.substr(dot + 1)) + attributes + domain);
}

std::string input(const std::string& name, DType dtype, const Shape& shape) {
  std::string dims;
  for (const Dim dim : shape.dims())
    dims += field(1, dim.is_static() ? field(1, dim.size()) : field(2, to_string(dim)));
  return field(11, field(1, name) + field(2, field(1, field(1, onnx::code_of(dtype)) + field(2, dims))));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

std::string stored(const std::string& name, const Tensor& value) { return field(5, tensor(name, value)); }

std::string literal(const std::string& name, const Tensor& value) {
  return node("Constant", {}, {name}, attribute("value", field(5, tensor("", value))));
}

std::string external(const std::string& name, const std::string& location, const std::string& offset) {
  const auto entry = [](const std::string& key, const std::string& value) {
    return field(13, field(1, key) + field(2, value));
  };
  return field(5, field(1, 2) + field(2, 1) + field(8, name) + entry("location", location) + entry("offset", offset) +
                      field(14, 1));
}

std::string function(const std::string& name, const Names& inputs, const Names& outputs, const Names& nodes) {
  std::string fields = field(1, name) + repeated(4, inputs) + repeated(5, outputs) + field(10, "local");
  // The nodes are field 7 here, and field 1 in a graph.
  for (const std::string& each : nodes) fields += '\x3a' + each.substr(1);
  return field(25, fields);
}

std::string model(const std::string& graph, std::int64_t opset) {
  return field(1, 8) + field(7, graph) + field(8, field(2, opset));
}

}  // namespace dodiff::testing
