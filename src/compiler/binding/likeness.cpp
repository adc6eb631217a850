#include "compiler/binding/likeness.hpp"

#include "graph/registry.hpp"

namespace dodiff::compiler {

Likeness::Likeness(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  for (const Id input : function.inputs) add_variable(graph.variables[input]);
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    Parts parts;
    parts.add({signatures_.of(*node.op, node.attributes), symbols_in(node.attributes)});
    for (const Id input : node.inputs) parts.add(add_variable(graph.variables[input]));
    for (const Id output : node.outputs()) parts.add(add_variable(graph.variables[output]));
    // These kernels may keep their inputs' names, or their values.
    if (node.has_subgraph() || is_user_op(*node.op)) parts.add(id);
    nodes_.emplace(&node, finish(parts));
  }
  for (const Id output : function.outputs) add_variable(graph.variables[output]);
}

Likeness::Kind Likeness::add_variable(const VariableData& variable) {
  if (const auto found = variables_.find(&variable); found != variables_.end()) return found->second.kind;
  const Kind kind{signatures_.of(variable.facts, false), symbols_in(variable.facts)};
  variables_.emplace(&variable, Variable{kind, variable.facts.type.shape});
  return kind;
}

Ids Likeness::add_derivations(const Work& work) {
  Ids first_alike;
  first_alike.reserve(work.derivations.size());
  derivations_.reserve(work.derivations.size());
  std::unordered_map<Signatures::Number, Id> first_of_kind;
  for (const Derivation& derivation : work.derivations) {
    Parts parts{.numbers = {-1, derivation.node != nullptr ? 1 : 0}};
    parts.add(derivation.node != nullptr ? nodes_.at(derivation.node) : variables_.at(derivation.input).kind);
    if (derivation.source != kNoId) parts.add(derivations_[derivation.source]);
    const Kind& kind = derivations_.emplace_back(finish(parts));
    first_alike.push_back(first_of_kind.emplace(kind.number, static_cast<Id>(first_alike.size())).first->second);
  }
  return first_alike;
}

void Likeness::add_task(const Work& work, const Task& task, Parts& parts) const {
  parts.add(static_cast<std::size_t>(task.kind));
  parts.add(task.node != nullptr ? nodes_.at(task.node) : variables_.at(task.inputs[0].variable).kind);
  for (const View& input : task.inputs) {
    parts.add(input.derivation != kNoId ? derivations_[input.derivation] : Kind{-1, 0});
    parts.add(variables_.at(work.buffers[input.buffer].variable).kind);
  }
}

Likeness::Kind Likeness::kind_of(const Work& work, const Recipe& recipe, bool is_undoable) {
  Parts parts{.numbers = {-2, is_undoable ? 1 : 0, recipe.head != nullptr ? 1 : 0, std::ssize(recipe.members)}};
  if (recipe.head != nullptr) add_task(work, *recipe.head, parts);
  for (const Task* task : recipe.members) add_task(work, *task, parts);
  for (const std::size_t value : recipe.operands) parts.add(value);
  for (const Task* source : recipe.sources)
    parts.add(static_cast<std::size_t>(std::ranges::find(recipe.members, source) - recipe.members.begin()));
  parts.add(recipe.shared_output);
  parts.add(recipe.program.inputs.size());
  return finish(parts);
}

}  // namespace dodiff::compiler
