#include "formats/onnx/scope.hpp"

#include <algorithm>
#include <ranges>

#include "dodiff/ops/shape.hpp"
#include "formats/import/names.hpp"
#include "formats/import/unsupported.hpp"
#include "formats/onnx/any_rank.hpp"
#include "formats/onnx/packed.hpp"
#include "formats/onnx/straight_through.hpp"
#include "graph/builder.hpp"

namespace dodiff::onnx {

Selection::Selection(const GraphProto& graph, const Names& wanted, const std::set<std::string>& given)
    : names(wanted.begin(), wanted.end()) {
  const auto is_missing = [&](const std::string& name) {
    return !name.empty() && names.contains(name) && !given.contains(name);
  };
  for (const NodeProto& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_missing)) continue;
    nodes.push_back(&node);
    names.insert(node.inputs.begin(), node.inputs.end());
    names.insert(node.captures.begin(), node.captures.end());
  }
  std::ranges::reverse(nodes);
}

Names output_names(const GraphProto& graph) {
  Names names;
  for (const ValueInfo& output : graph.outputs) names.push_back(output.name);
  return names;
}

const Value& Scope::operator[](const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->values_.find(name); found != scope->values_.end()) return found->second;
  }
  fail("\"{}\" is not an input, an initializer or a result", name);
}

Values Scope::convert(const NodeProto& node) const {
  const Converter* const converter = converter_for(node.op);
  if (converter == nullptr) fail(ErrorKind::unsupported, "the op is not supported");
  // A user's op has the converter with no name, and does not depend on the default domain's opset.
  if (node.opset < 1 && !converter->op().empty()) fail("the model does not say which opset it uses");
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Value() : (*this)[name]);
  Values outputs = convert_passing_gradients({node, std::move(inputs), *this},
                                             [&](const Call& call) { return convert_for_any_rank(call, *converter); });
  for (std::size_t i = outputs.size(); i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) fail("it has {} outputs, and so no \"{}\"", outputs.size(), node.outputs[i]);
  }
  outputs.resize(node.outputs.size());
  return outputs;
}

void Scope::add(const NodeProto& node) {
  GraphData& graph = Access::data(context_->graph).innermost();
  const std::size_t first_new = graph.variables.size();
  Transaction transaction(graph);
  Values outputs;
  Variables kept;
  try {
    const NameScope inside(context_->graph, node.name());
    outputs = convert(node);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i].empty() || defines(node.outputs[i])) outputs[i] = {};
      if (outputs[i].sequence) std::ranges::copy(*outputs[i].sequence, std::back_inserter(kept));
      Variable& tensor = outputs[i].tensor;
      if (!tensor.defined()) continue;
      const bool has_a_name = tensor.id() < first_new || dodiff::contains(kept, tensor);
      if (outer_ == nullptr && has_a_name) tensor = identity(tensor);
      context_->batch.require_samples_apart(tensor.shape());
      tensor = context_->known.folded(tensor);
      kept.push_back(tensor);
      if (outputs[i].surrogate.defined()) kept.push_back(outputs[i].surrogate);
    }
  } catch (const Error& error) {
    throw in_node(node.op, node.name(), error);
  }
  transaction.keep(kept);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outer_ == nullptr && outputs[i].tensor.defined()) take_name(outputs[i].tensor, node.outputs[i]);
    define(node.outputs[i], std::move(outputs[i]));
  }
}

Values Scope::run(const GraphProto& body, const Values& arguments) const {
  Scope inner(*context_, this);
  const auto is_stored = [&](const ValueInfo& input) {
    return std::ranges::count(body.initializers, input.name, &StoredTensor::name) > 0;
  };
  if (arguments.size() > body.inputs.size() ||
      !std::all_of(body.inputs.begin() + std::ssize(arguments), body.inputs.end(), is_stored)) {
    fail("its subgraph takes {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) inner.define(body.inputs[i].name, arguments[i]);
  // Nested loops that are written out, or that run twice, spell more nodes than memory holds.
  constexpr std::size_t kMostBuilt = 200'000;
  context_->built += 1 + body.nodes.size();
  if (context_->built > kMostBuilt)
    fail(ErrorKind::unsupported, "the model's loops and branches make more than {} nodes", kMostBuilt);
  const Selection needed(body, output_names(body));
  for (const StoredTensor& tensor : body.initializers) {
    if (!needed.names.contains(tensor.name)) continue;
    const auto weight = context_->inner_weights.find(&tensor);
    inner.define(tensor.name,
                 weight != context_->inner_weights.end()
                     ? weight->second
                     : stored_value(tensor, add_constant(Access::data(context_->graph).innermost(), tensor.get())));
  }
  for (const NodeProto* node : needed.nodes) inner.add(*node);
  Values outputs;
  for (const ValueInfo& output : body.outputs) outputs.push_back(inner[output.name]);
  note_enclosed(*context_, outputs);
  return outputs;
}

}  // namespace dodiff::onnx
