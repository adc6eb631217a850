// Nodes of the ops that users have registered with an `onnx_name`.
#include "formats/import/user_ops.hpp"

#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/element_types.hpp"

namespace dodiff::onnx {
namespace {

// A record's "domain::Name" or "domain.Name" serves that domain alone, and its "Name" serves every domain.
const OpDef* user_op_for(std::string_view op) {
  const std::size_t dot = op.rfind('.');
  const bool has_domain = dot != std::string_view::npos;
  const std::string domain(has_domain ? op.substr(0, dot) : "ai.onnx");
  const std::string name(has_domain ? op.substr(dot + 1) : op);
  return user_op_with(&OpDef::onnx_name, Names{domain + "::" + name, domain + '.' + name, name});
}

std::vector<double> reals_of(const Call& call, std::string_view name) {
  const AttributeProto& given = call.attribute(name);
  if (!given.texts.empty()) fail("attribute \"{}\" must be a list of numbers", name);
  if (given.reals.empty()) return {given.integers.begin(), given.integers.end()};
  return {given.reals.begin(), given.reals.end()};
}

Attribute attribute_of(const Call& call, std::string_view name, AttributeKind kind) {
  const AttributeProto& given = call.attribute(name);
  if (given.graph || given.tensor.value.defined() || given.tensor.problem) {
    fail(ErrorKind::unsupported, "attribute \"{}\" is a graph or a tensor, which a registered op cannot be given",
         name);
  }
  switch (kind) {
    case AttributeKind::integer: return call.integer(name);
    case AttributeKind::real: return call.real(name, 0);
    case AttributeKind::flag: return call.flag(name);
    case AttributeKind::type: return dtype_of_code(call.integer(name));
    case AttributeKind::text: return call.text(name, "");
    case AttributeKind::integers: return call.integers(name);
    case AttributeKind::reals: return reals_of(call, name);
    case AttributeKind::flags: {
      const Sizes flags = call.integers(name);
      return std::vector<bool>(flags.begin(), flags.end());
    }
    case AttributeKind::types: {
      std::vector<DType> types;
      for (const std::int64_t code : call.integers(name)) types.push_back(dtype_of_code(code));
      return types;
    }
    case AttributeKind::subgraph:
    case AttributeKind::variable:
    case AttributeKind::dims: break;
  }
  fail(ErrorKind::unsupported, "attribute \"{}\" is declared as {}, which cannot be imported", name, kind);
}

Values convert_user_op(const Call& call) {
  const OpDef& op = *user_op_for(call.op());
  Attributes attributes;
  for (const auto& [name, given] : call.node().attributes) {
    attributes.emplace(name, attribute_of(call, name, declared_kind(op, name)));
  }
  // A node may list its last optional inputs with empty names.
  std::size_t count = call.input_count();
  while (count > 0 && call.node().inputs[count - 1].empty()) --count;
  Variables inputs;
  for (std::size_t index = 0; index < count; ++index) inputs.push_back(call.input(index));
  return values_of(add_node(call.graph(), op.name, inputs, attributes));
}

}  // namespace

const Converter* user_converter_for(std::string_view op) {
  static const Converter kConverter("", convert_user_op);
  return user_op_for(op) != nullptr ? &kConverter : nullptr;
}

}  // namespace dodiff::onnx
