#include "formats/tensorflow/graph_writer.hpp"

#include "formats/file/file.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/model_writer.hpp"
#include "formats/tensorflow/tensors.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing::tensorflow {
namespace {

using dodiff::tensorflow::code_of;

std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + field(2, value));
}

std::string encoded(const Attribute& value) {
  std::string fields;
  switch (value.kind()) {
    case AttributeKind::text: return field(2, value.as<std::string>());
    case AttributeKind::integer: return field(3, value.as<std::int64_t>());
    case AttributeKind::flag: return field(5, std::int64_t{value.as<bool>() ? 1 : 0});
    case AttributeKind::type: return field(6, code_of(value.as<DType>()));
    case AttributeKind::real: append_real(fields, 4, static_cast<float>(value.as<double>())); return fields;
    default: break;
  }
  for (const std::int64_t integer : value.as<Sizes>()) fields += field(3, integer);
  return field(1, fields);
}

std::string encoded(const Shape& shape) {
  if (!shape.has_rank()) return field(3, std::int64_t{1});
  std::string fields;
  for (const Dim dim : shape.dims()) fields += field(2, field(1, dim.is_static() ? dim.size() : -1));
  return fields;
}

}  // namespace

std::string node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
                 const Attributes& attributes, const std::string& more) {
  std::string fields = field(1, name) + field(2, op) + more;
  for (const std::string& input : inputs) fields += field(3, input);
  for (const auto& [key, value] : attributes) fields += attribute(key, encoded(value));
  return field(1, fields);
}

std::string placeholder(const std::string& name, DType dtype, const Shape& shape) {
  return node(name, "Placeholder", {}, {{"dtype", dtype}}, attribute("shape", field(7, encoded(shape))));
}

std::string constant(const std::string& name, const Tensor& value) {
  return constant(name, value.type(), field(4, std::string(bytes_of(value))));
}

std::string constant(const std::string& name, const TensorType& type, const std::string& elements) {
  const std::string tensor = field(1, code_of(type.dtype)) + field(2, encoded(type.shape)) + elements;
  return node(name, "Const", {}, {{"dtype", type.dtype}}, attribute("value", field(8, tensor)));
}

Graph loaded(const std::string& graph, const ImportOptions& options) {
  const ScratchFolder folder;
  return load(folder.write("model.pb", graph), options);
}

}  // namespace dodiff::testing::tensorflow
