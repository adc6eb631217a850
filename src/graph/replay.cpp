#include "graph/replay.hpp"

#include "base/message.hpp"
#include "graph/builder.hpp"

namespace dodiff {

Replay::Replay(GraphData& source, GraphData& target, bool keep_names)
    : source_(source), target_(target.innermost()), keep_names_(keep_names) {
  for (const GraphData* graph = &target_; graph != nullptr; graph = graph->parent.get()) {
    target_reads_source_ = target_reads_source_ || graph == &source;
  }
}

void Replay::bind(std::span<const Id> originals, const Variables& copies) {
  for (std::size_t i = 0; i < originals.size(); ++i) bind(originals[i], copies.at(i));
}

void Replay::bind_outputs(const NodeData& node, const Variables& copies) {
  for (const Id output : node.outputs()) copies_.try_emplace(output, copies.at(output - node.first_output));
}

Variable Replay::operator[](Id original) {
  if (const auto found = copies_.find(original); found != copies_.end()) return found->second;
  if (target_reads_source_) return Access::variable(source_, original);
  const VariableData& data = source_.variables[original];
  if (data.kind != VariableKind::constant) {
    fail("{} \"{}\" {} is needed, but is not among the inputs", data.kind, data.name, data.facts.type);
  }
  const Variable copy = Access::variable(
      target_, add_leaf(target_, {.name = target_.anonymous ? data.name : "", .facts = data.facts, .kind = data.kind}));
  inherit_name(original, copy);
  bind(original, copy);
  return copy;
}

Variables Replay::operator[](std::span<const Id> originals) {
  Variables copies;
  copies.reserve(originals.size());
  for (const Id original : originals) copies.push_back((*this)[original]);
  return copies;
}

std::vector<Attribute> Replay::attributes(const NodeData& node) {
  return node.attributes_with([&](std::size_t input) { return (*this)[node.inputs[input]]; });
}

Variables Replay::copy_node(Id node) {
  const NodeData& original = source_.nodes[node];
  const Variables inputs = (*this)[original.operands()];
  return copy_node(node, inputs, attributes(original));
}

Variables Replay::copy_node(Id node, const Variables& inputs, std::vector<Attribute> attributes) {
  const NodeData& original = source_.nodes[node];
  Id origin = target_.origin;
  if (const auto found = node_copies_.find(original.origin); found != node_copies_.end()) {
    origin = found->second;
  } else if (&source_ == &target_ && original.origin != kNoId) {
    origin = original.origin;
  }
  const OriginScope scope(target_, original.location.file != nullptr ? original.location : target_.location, origin);
  if (target_.anonymous) target_.label = source_.variables[original.first_output].name;
  const Id copy = build_node(target_, *original.op, inputs, std::move(attributes));
  if (keep_names_) node_copies_.emplace(node, copy);
  Variables outputs = Access::variables(target_, target_.nodes[copy].outputs());
  if (outputs.size() != original.output_count) return outputs;
  for (const Id output : original.outputs()) inherit_name(output, outputs[output - original.first_output]);
  bind_outputs(original, outputs);
  return outputs;
}

void Replay::inherit_name(Id original, const Variable& copy) const {
  if (!keep_names_) return;
  std::string name = target_.scope + source_.variables[original].name;
  if (name.empty()) return;
  if (const auto found = target_.names.find(name); found != target_.names.end()) {
    const Id holder = found->second;
    if (holder <= copy.id()) return;
    // A later output of the same node has it as its made-up name, and gives way.
    std::string aside = name;
    while (target_.names.contains(aside)) aside += '_';
    set_name(target_, holder, std::move(aside));
  }
  set_name(target_, copy.id(), std::move(name));
}

}  // namespace dodiff
