#include "graph/replay.hpp"

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/facts_pool.hpp"
#include "graph/inference_observer.hpp"
#include "graph/name_index.hpp"

namespace dodiff {

Replay::Replay(GraphData& source, GraphData& target, bool keep_names)
    : source_(source), target_(target.innermost()), keep_names_(keep_names) {
  for (const GraphData* graph = &target_; graph != nullptr; graph = graph->parent.get()) {
    target_reads_source_ = target_reads_source_ || graph == &source;
  }
}

void Replay::bind(Id original, const Variable& copy) {
  const bool is_local = Access::is_in(target_, copy);
  if (!is_local) copies_elsewhere_.insert_or_assign(original, copy);
  copies_.set(original, is_local ? copy.id() : kElsewhere);
}

void Replay::bind_like(Id original, Id other) {
  if (const Id copy = local_copy(other); copy < kElsewhere) {
    copies_.set(original, copy);
  } else {
    bind(original, (*this)[other]);
  }
}

void Replay::bind(std::span<const Id> originals, const Variables& copies) {
  for (std::size_t i = 0; i < originals.size(); ++i) bind(originals[i], copies.at(i));
}

void Replay::bind_outputs(const NodeData& node, const Variables& copies) {
  for (const Id output : node.outputs()) {
    if (!is_bound(output)) bind(output, copies.at(output - node.first_output));
  }
}

// The entry of `copies_`, after copying a constant if that is simple.
Id Replay::local_copy(Id original) {
  Id copy = copies_[original];
  if (copy == kNoId && target_.anonymous && !keep_names_ && !target_reads_source_ &&
      source_.variables[original].kind == VariableKind::constant) {
    copies_.set(original, copy = share_constant(target_, source_.variables[original]));
  }
  return copy;
}

Variable Replay::operator[](Id original) {
  if (const Id copy = local_copy(original); copy != kNoId)
    return copy == kElsewhere ? copies_elsewhere_.at(original) : Access::variable(target_, copy);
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

// Copies the node as it is if inferring it again could tell nothing new. Returns the first output, or else kNoId.
Id Replay::try_sharing(const NodeData& node) {
  if (!target_.anonymous || keep_names_ || target_reads_source_ || target_.open_child != nullptr ||
      source_.has_stale_facts || !InferenceObserver::has_seen(source_)) {
    return kNoId;
  }
  NodeInputs inputs = node.inputs;
  for (Id& input : inputs) {
    const Facts& facts = source_.variables[input].facts;
    input = local_copy(input);
    if (input >= kElsewhere || !same_facts(facts, target_.variables[input].facts)) return kNoId;
  }
  target_.label = source_.variables[node.first_output].name;
  const Id first = share_node(target_, source_, node, std::move(inputs));
  for (const Id output : node.outputs()) {
    if (!is_bound(output)) copies_.set(output, first + (output - node.first_output));
  }
  return first;
}

Variables Replay::copy_node(Id node) {
  const NodeData& original = source_.nodes[node];
  if (const Id first = try_sharing(original); first != kNoId)
    return Access::variables(target_, std::views::iota(first, first + original.output_count));
  const Variables inputs = (*this)[original.operands()];
  return copy_node(node, inputs, attributes(original));
}

void Replay::replay_node(Id node) {
  const NodeData& original = source_.nodes[node];
  if (try_sharing(original) != kNoId) return;
  const Variables inputs = (*this)[original.operands()];
  copy_node(node, inputs, attributes(original));
}

Variables Replay::copy_node(Id node, const Variables& inputs, std::vector<Attribute> attributes) {
  const NodeData& original = source_.nodes[node];
  Id origin = target_.origin;
  if (node_copies_.contains(original.origin)) {
    origin = node_copies_[original.origin];
  } else if (&source_ == &target_ && original.origin != kNoId) {
    origin = original.origin;
  }
  const OriginScope scope(target_, original.location.file != nullptr ? original.location : target_.location, origin);
  if (target_.anonymous) target_.label = source_.variables[original.first_output].name;
  const Id copy = build_node(target_, *original.op, inputs, std::move(attributes));
  if (keep_names_ && !node_copies_.contains(node)) node_copies_.set(node, copy);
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
  if (const Id holder = find_variable(target_, name); holder != kNoId) {
    if (holder <= copy.id()) return;
    // A later output of the same node has it as its made-up name, and gives way.
    std::string aside = name;
    while (has_variable(target_, aside)) aside += '_';
    set_name(target_, holder, std::move(aside));
  }
  set_name(target_, copy.id(), std::move(name));
}

}  // namespace dodiff
