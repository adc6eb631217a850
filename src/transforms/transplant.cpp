#include "transforms/transplant.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/builder.hpp"
#include "graph/rewire.hpp"
#include "graph/traversal.hpp"

namespace dodiff {

Transplant transplant_for(GraphData& graph, const Variable& result, const Variable& replacement, Id first_new) {
  const Id id = ids_in(graph, {replacement}).front();
  const NodeData* donor = graph.producer(id);
  if (donor == nullptr || id < first_new || donor->output_count != 1 || donor->inputs.empty()) {
    donor = graph.producer(apply_op("identity", {replacement}).id());
  }
  Transplant transplant{.node = graph.variables[result.id()].node, .data = *donor};
  transplant.data.first_output = result.id();
  return transplant;
}

Variables perform_transplants(GraphData& graph, std::vector<Transplant> transplants) {
  std::vector<Wire> wires;
  Variables read;
  for (const auto& [node, data] : transplants) {
    for (std::size_t input = 0; input < data.inputs.size(); ++input) {
      wires.push_back({.node = node, .input = input, .variable = data.inputs[input]});
      read.push_back(Access::variable(graph, data.inputs[input]));
    }
  }
  const auto exchange = [&](Transplant& transplant) { std::swap(graph.nodes[transplant.node], transplant.data); };
  std::ranges::for_each(transplants, exchange);
  try {
    rewire(graph, std::move(wires));
  } catch (...) {
    std::ranges::for_each(transplants, exchange);
    throw;
  }
  return read;
}

void erase_unread(GraphData& graph, const std::vector<bool>& candidates) {
  std::vector<bool> read(graph.variables.size());
  for (const Id output : graph.outputs) read[output] = true;
  const auto may_go = [&](Id variable) {
    return variable < candidates.size() && candidates[variable] && !read[variable];
  };
  const Ids order = all_nodes(graph);
  for (const Id id : order | std::views::reverse) {
    if (std::ranges::all_of(graph.nodes[id].outputs(), may_go)) erase_node(graph, id);
    for (const Id input : graph.nodes[id].inputs) read[input] = true;
  }
  for (Id id = 0; id < candidates.size(); ++id) {
    if (may_go(id) && graph.variables[id].kind == VariableKind::constant) erase_variable(graph, id);
  }
}

}  // namespace dodiff
