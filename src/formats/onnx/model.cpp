#include "formats/onnx/model.hpp"

#include <algorithm>
#include <array>

#include "base/message.hpp"
#include "formats/file/text.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/element_types.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

namespace dodiff::onnx {
namespace {

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& op, const std::string& overload) {
  return (is_default_domain(domain) ? "" : domain + '.') + op + (overload.empty() ? "" : ':' + overload);
}

// Exporters have several ways to say that a size is unknown. Two sizes that are called so need not be equal.
bool is_anonymous(std::string_view name) {
  constexpr auto kWords = std::to_array<std::string_view>({"any", "dynamic", "none", "null", "unk", "unknown"});
  const auto is_name = [&](std::string_view word) { return equal_in_any_case(name, word); };
  const bool is_negative = name.starts_with('-') && name.find_first_not_of("0123456789", 1) == std::string::npos;
  return is_negative || name.find_first_not_of("*?_.-# ") == std::string::npos || std::ranges::any_of(kWords, is_name);
}

Dim read_dim(std::string_view bytes) {
  for (const Field& field : fields_of(bytes)) {
    if (field.number() == 1 && field.integer() >= 0) return field.integer();
    if (field.number() == 2 && !is_anonymous(field.bytes())) return field.text();
  }
  return Dim::unknown();
}

void read_tensor_type(std::string_view bytes, ValueInfo& info) {
  info.element_type = 0;
  for (const Field& field : fields_of(bytes)) {
    if (field.number() == 1) info.element_type = field.integer();
    if (field.number() != 2) continue;
    Dims dims;
    for (const Field& dim : fields_of(field.bytes())) {
      if (dim.number() == 1) dims.push_back(read_dim(dim.bytes()));
    }
    info.shape = std::move(dims);
  }
}

ValueInfo read_value_info(std::string_view bytes) {
  ValueInfo info;
  for (const Field& field : fields_of(bytes)) {
    if (field.number() == 1) info.name = field.text();
    if (field.number() != 2) continue;
    for (const Field& type : fields_of(field.bytes())) {
      if (type.number() == 1) read_tensor_type(type.bytes(), info);
    }
  }
  return info;
}

void read_tensor_metadata(std::string_view value_info, GraphProto& graph) {
  std::string name;
  Properties metadata;
  for (const Field& field : fields_of(value_info)) {
    if (field.number() == 1) name = field.text();
    if (field.number() == 4) metadata.insert(read_entry(field.bytes()));
  }
  if (!metadata.empty()) graph.tensor_metadata[name] = std::move(metadata);
}

// The version of the default domain among the fields of this number, which are OperatorSetIdProtos.
std::int64_t default_opset(const std::vector<Field>& fields, std::uint32_t number, std::int64_t opset) {
  for (const Field& field : fields) {
    if (field.number() != number) continue;
    std::string_view domain;
    std::int64_t version = 0;
    for (const Field& part : fields_of(field.bytes())) {
      if (part.number() == 1) domain = part.bytes();
      if (part.number() == 2) version = part.integer();
    }
    if (is_default_domain(domain)) opset = version;
  }
  if (opset > kNewestOpset)
    fail(ErrorKind::unsupported, "its opset is {}, and the newest supported is {}", opset, kNewestOpset);
  return opset;
}

// NOLINTBEGIN(misc-no-recursion): subgraphs nest at most kMaxNesting deep
struct Parser {
  TensorSources& sources;
  std::int64_t opset;
  int depth = 0;

  void read_attribute(std::string_view bytes, AttributeProtos& attributes) const {
    std::string name;
    AttributeProto attribute;
    std::int64_t type = 0;
    for (const Field& field : fields_of(bytes)) {
      switch (field.number()) {
        case 1: name = field.text(); break;
        case 2:
        case 7: field.append_to(attribute.reals); break;
        case 3:
        case 8: field.append_to(attribute.integers); break;
        case 4:
        case 9: attribute.texts.push_back(field.text()); break;
        case 5: attribute.tensor = read_tensor(field.bytes(), sources); break;
        case 6: attribute.graph = Parser{sources, opset, depth + 1}.read_graph(field.bytes()); break;
        case 20: type = field.integer(); break;
        case 21: attribute.reference = field.text(); break;
        case 22: attribute.tensor = read_sparse_tensor(field.bytes(), sources); break;
        default: break;
      }
    }
    // A proto3 writer leaves out a real, an integer or a string that is zero or empty.
    if (type == 1) attribute.reals.resize(1);
    if (type == 2) attribute.integers.resize(1);
    if (type == 3) attribute.texts.resize(1);
    attributes[name] = std::move(attribute);
  }

  NodeProto read_node(std::string_view bytes) const {
    NodeProto node;
    std::string domain;
    std::string overload;
    for (const Field& field : fields_of(bytes)) {
      switch (field.number()) {
        case 1: node.inputs.push_back(field.text()); break;
        case 2: node.outputs.push_back(field.text()); break;
        case 3: node.label = field.text(); break;
        case 4: node.op = field.text(); break;
        case 5: read_attribute(field.bytes(), node.attributes); break;
        case 6: node.stops_gradient = field.bytes() == kStopGradientNote; break;
        case 7: domain = field.text(); break;
        case 8: overload = field.text(); break;
        default: break;
      }
    }
    node.op = qualified(domain, node.op, overload);
    node.opset = opset;
    return node;
  }

  GraphProto read_graph(std::string_view bytes) const {
    if (depth > kMaxNesting) fail(ErrorKind::unsupported, "subgraphs are nested more than {} deep", kMaxNesting);
    GraphProto graph;
    for (const Field& field : fields_of(bytes)) {
      switch (field.number()) {
        case 1: graph.nodes.push_back(read_node(field.bytes())); break;
        case 5: graph.initializers.push_back(read_tensor(field.bytes(), sources)); break;
        case 11: graph.inputs.push_back(read_value_info(field.bytes())); break;
        case 12: graph.outputs.push_back(read_value_info(field.bytes())); break;
        case 13: read_tensor_metadata(field.bytes(), graph); break;
        case 15: graph.initializers.push_back(read_sparse_tensor(field.bytes(), sources)); break;
        case 16: graph.metadata.insert(read_entry(field.bytes())); break;
        default: break;
      }
    }
    return graph;
  }

  void read_function(std::string_view bytes, ModelProto& model) const {
    const std::vector<Field> fields = fields_of(bytes);
    const Parser inner{sources, default_opset(fields, 9, opset)};
    FunctionProto function;
    std::string name;
    std::string domain;
    std::string overload;
    for (const Field& field : fields) {
      switch (field.number()) {
        case 1: name = field.text(); break;
        case 4: function.inputs.push_back(field.text()); break;
        case 5: function.outputs.push_back(field.text()); break;
        case 7: function.nodes.push_back(inner.read_node(field.bytes())); break;
        case 10: domain = field.text(); break;
        case 11: inner.read_attribute(field.bytes(), function.defaults); break;
        case 13: overload = field.text(); break;
        default: break;
      }
    }
    model.functions[qualified(domain, name, overload)] = std::move(function);
  }
};
// NOLINTEND(misc-no-recursion)

}  // namespace

TensorType ValueInfo::type() const {
  try {
    if (!element_type)
      fail(ErrorKind::unsupported, "it is not a tensor, and sequences, maps and optionals cannot be fed");
    return {.dtype = dtype_of_code(*element_type), .shape = shape};
  } catch (const Error&) {
    rethrow_within(message("input \"{}\"", name));
  }
}

std::string NodeProto::name() const {
  const auto first = std::ranges::find_if_not(outputs, &std::string::empty);
  return first == outputs.end() ? "" : *first;
}

ModelProto read_model(std::string_view bytes, const std::string& path, OnnxOutline* outline) {
  require_model_kind(ModelKind::onnx, bytes);
  const std::vector<Field> fields = fields_of(bytes);
  // A file may also have been cut between two fields.
  const auto require = [&](std::uint32_t number, std::string_view what) {
    if (std::ranges::count(fields, number, &Field::number) > 0) return;
    fail("it has no {}: it is truncated, or is another kind of protocol buffer", what);
  };
  require(7, "graph");
  require(8, "opset");
  TensorSources sources{.model_path = path, .outline = outline};
  const Parser parser{sources, default_opset(fields, 8, 0)};
  ModelProto model;
  for (const Field& field : fields) {
    if (field.number() == 2) model.producer = field.text();
    if (field.number() == 7) model.graph = parser.read_graph(field.bytes());
    if (field.number() == 14) model.metadata.insert(read_entry(field.bytes()));
    if (field.number() == 25) parser.read_function(field.bytes(), model);
  }
  return model;
}

}  // namespace dodiff::onnx
