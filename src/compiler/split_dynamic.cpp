#include <algorithm>

#include "compiler/passes.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/replay.hpp"

namespace dodiff::compiler {
namespace {

bool is_static(const GraphData& graph, Id variable) { return graph.type(variable).shape.is_static(); }

// The inputs whose values a node waits for: its attributes' if it has any such, and else those operands that could
// tell its results' sizes.
Ids awaited_inputs(const GraphData& graph, const NodeData& node) {
  if (node.has_variable_attributes()) return {node.inputs.begin() + node.operand_count, node.inputs.end()};
  Ids awaited;
  if (std::ranges::all_of(node.outputs(), [&](Id output) { return is_static(graph, output); })) return awaited;
  for (const Id input : node.inputs) {
    const Facts& facts = graph.variables[input].facts;
    const bool predicate = facts.type.dtype == boolean && facts.type.shape.element_count() == 1;
    if (!facts.value.defined() && (predicate || may_hold_sizes(facts.type))) awaited.push_back(input);
  }
  return awaited;
}

}  // namespace

bool waits_for_data(const GraphData& graph, const NodeData& node) {
  return !std::ranges::all_of(node.inputs, [&](Id input) { return is_static(graph, input); }) ||
         !awaited_inputs(graph, node).empty();
}

std::optional<Remainder> split_dynamic(SubgraphData& function) {
  GraphData& graph = *function.graph;
  std::vector<bool> later(graph.variables.size());
  std::vector<bool> awaited(graph.variables.size());
  Ids rest;
  for (const Id id : function.order) {
    const NodeData& node = graph.nodes[id];
    const bool follows = std::ranges::any_of(node.inputs, [&](Id input) { return later[input]; });
    if (!follows && !waits_for_data(graph, node)) continue;
    rest.push_back(id);
    for (const Id output : node.outputs()) later[output] = true;
    for (const Id input : follows && !node.has_variable_attributes() ? Ids{} : awaited_inputs(graph, node)) {
      awaited[input] = true;
    }
  }
  if (rest.empty()) return std::nullopt;

  const Graph second = anonymous_graph();
  GraphData& target = Access::data(second);
  Replay replay(graph, target);
  std::unordered_map<Id, std::size_t> places;
  for (std::size_t i = 0; i < function.inputs.size(); ++i) places.emplace(function.inputs[i], i);
  Ids inputs;
  Ids handed_over;
  std::vector<std::size_t> sources;
  std::vector<bool> by_value;
  const auto hand_over = [&](Id variable) {
    const VariableData& data = graph.variables[variable];
    if (later[variable] || data.facts.value.defined() || replay.is_bound(variable)) return;
    const auto [place, is_new] = places.emplace(variable, function.inputs.size() + handed_over.size());
    if (is_new) handed_over.push_back(variable);
    const Variable placeholder = add_placeholder(target, data.facts.type, data.name);
    replay.bind(variable, placeholder);
    inputs.push_back(placeholder.id());
    sources.push_back(place->second);
    by_value.push_back(awaited[variable]);
  };
  for (const Id node : rest) {
    std::ranges::for_each(graph.nodes[node].inputs, hand_over);
    replay.copy_node(node);
  }
  std::ranges::for_each(function.outputs, hand_over);
  Remainder remainder{
      .function = {target.shared_from_this(), std::move(inputs), ids_in(target, replay[function.outputs])},
      .sources = std::move(sources),
      .by_value = std::move(by_value)};
  function = {function.graph, function.inputs, std::move(handed_over)};
  return remainder;
}

}  // namespace dodiff::compiler
