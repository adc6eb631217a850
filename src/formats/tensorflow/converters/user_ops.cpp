// Nodes of the ops that users have registered with a `tensorflow_name`.
#include "formats/import/user_ops.hpp"

#include <algorithm>

#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

const OpDef* user_op_for(std::string_view op) {
  return user_op_with(&OpDef::tensorflow_name, std::vector{std::string(op)});
}

// TensorFlow adds notes of its own, such as "_output_shapes". It also states the number of inputs in "N", and their
// types in "T", "Tidx" and the like.
bool adds_nothing(const Call& call, const std::string& name) {
  const NodeDef& node = call.node;
  if (name == "N") return node.holds(name, AttributeKind::integer) && node.integer(name) == std::ssize(call.inputs);
  if (!name.starts_with('T') || !node.holds(name, AttributeKind::type)) return name.starts_with('_');
  return std::ranges::count(call.inputs, node.dtype(name), &Variable::dtype) > 0;
}

Variables convert_user_op(const Call& call) {
  const OpDef& op = *user_op_for(call.node.op);
  Attributes attributes;
  for (const auto& [name, encoded] : call.node.attributes) {
    if (std::ranges::count(op.attributes, name, &AttributeDef::name) == 0 && adds_nothing(call, name)) continue;
    attributes.emplace(name, call.node.value(name, declared_kind(op, name)));
  }
  return add_node(call.graph, op.name, call.inputs, attributes);
}

}  // namespace

const Converter* user_converter_for(std::string_view op) {
  static const Converter kConverter("", convert_user_op);
  return user_op_for(op) != nullptr ? &kConverter : nullptr;
}

}  // namespace dodiff::tensorflow
