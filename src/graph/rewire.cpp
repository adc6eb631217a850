#include "graph/rewire.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "graph/facts_pool.hpp"
#include "graph/inference.hpp"
#include "graph/traversal.hpp"

namespace dodiff {
namespace {

using OldFacts = std::vector<std::pair<Id, Shared<Facts>>>;

void infer_downstream(GraphData& graph, const std::vector<Wire>& wires, OldFacts& old) {
  std::vector<bool> rewired(graph.nodes.size());
  std::vector<bool> changed(graph.variables.size());
  for (const Wire& wire : wires) rewired[wire.node] = true;
  for (const Id id : all_nodes(graph)) {
    const NodeData& node = graph.nodes[id];
    if (!rewired[id] && std::ranges::none_of(node.inputs, [&](Id input) { return changed[input]; })) continue;
    try {
      std::vector<Facts> results = infer_node(graph, node);
      if (results.size() != node.output_count) fail("it would have {} results", results.size());
      for (const Id output : node.outputs()) {
        VariableData& variable = graph.variables[output];
        Facts& result = results[output - node.first_output];
        changed[output] = result.type != variable.facts.type || result.contents != variable.facts.contents;
        if (!changed[output]) continue;
        old.emplace_back(output, variable.shared_facts());
        variable.replace_facts(pooled(graph, std::move(result)));
      }
    } catch (const Error&) {
      rethrow_within(describe_node(graph, node));
    }
  }
}

}  // namespace

void require_editable(const GraphData& graph) {
  if (graph.closed) fail("a subgraph cannot be edited");
  if (graph.open_child != nullptr) fail("a graph cannot be edited from inside a branch, loop or other lambda");
}

void rewire(GraphData& graph, std::vector<Wire> wires) {
  require_editable(graph);
  const bool was_reordered = graph.reordered;
  const auto exchange = [&](Wire& wire) { std::swap(graph.nodes[wire.node].inputs[wire.input], wire.variable); };
  for (Wire& wire : wires) {
    const Id producer = graph.variables[wire.variable].node;
    if (producer != kNoId && producer >= wire.node) graph.reordered = true;
    exchange(wire);
  }
  OldFacts old;
  try {
    infer_downstream(graph, wires, old);
  } catch (...) {
    std::ranges::for_each(wires | std::views::reverse, exchange);
    for (const auto& [variable, facts] : old) graph.variables[variable].replace_facts(facts);
    graph.reordered = was_reordered;
    throw;
  }
  graph.memo.reset();
}

}  // namespace dodiff
