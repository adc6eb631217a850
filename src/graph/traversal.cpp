#include "graph/traversal.hpp"

#include <algorithm>
#include <queue>

#include "base/message.hpp"

namespace dodiff {
namespace {

// Where every node reads only earlier ones, the latest that is wanted can have no reader still to come. So nothing
// is marked, and the cost does not grow with the rest of the graph.
Ids latest_to_earliest(const GraphData& graph, std::span<const Id> outputs, const std::function<bool(Id)>& is_given) {
  std::priority_queue<Id> wanted;
  const auto want = [&](Id variable) {
    const Id node = graph.variables[variable].node;
    if (node != kNoId && !(is_given && is_given(variable))) wanted.push(node);
  };
  std::ranges::for_each(outputs, want);
  Ids order;
  while (!wanted.empty()) {
    const Id node = wanted.top();
    wanted.pop();
    if (!order.empty() && order.back() == node) continue;
    order.push_back(node);
    std::ranges::for_each(graph.nodes[node].inputs, want);
  }
  return order;
}

}  // namespace

Ids nodes_needed(const GraphData& graph, std::span<const Id> outputs, const std::function<bool(Id)>& is_given) {
  if (!graph.reordered) {
    Ids order = latest_to_earliest(graph, outputs, is_given);
    std::ranges::reverse(order);
    return order;
  }
  struct Visit {
    Id node;
    std::size_t next_input;
  };
  std::vector<bool> entered(graph.nodes.size());
  std::vector<bool> left(graph.nodes.size());
  std::vector<Visit> path;
  Ids order;
  const auto enter = [&](Id variable) {
    const Id node = graph.variables[variable].node;
    if (node == kNoId || left[node] || (is_given && is_given(variable))) return;
    if (entered[node]) fail("{} would depend on its own result", describe_node(graph, graph.nodes[node]));
    entered[node] = true;
    path.push_back({.node = node, .next_input = 0});
  };
  for (const Id output : outputs) {
    enter(output);
    while (!path.empty()) {
      Visit& visit = path.back();
      const NodeInputs& inputs = graph.nodes[visit.node].inputs;
      if (visit.next_input < inputs.size()) {
        enter(inputs[visit.next_input++]);
      } else {
        left[visit.node] = true;
        order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  return order;
}

Ids all_nodes(const GraphData& graph) {
  Ids results;
  for (const NodeData& node : graph.nodes) {
    if (node.op != nullptr) results.push_back(node.first_output);
  }
  return nodes_needed(graph, results);
}

Variables dependencies(const Variables& variables) {
  if (variables.empty()) return {};
  GraphData& graph = Access::graph_of(variables.front());
  const Ids wanted = ids_in(graph, variables);
  std::vector<bool> listed(graph.variables.size());
  Variables result;
  const auto list = [&](Id variable) {
    if (!listed[variable]) result.push_back(Access::variable(graph, variable));
    listed[variable] = true;
  };
  for (const Id node : nodes_needed(graph, wanted)) std::ranges::for_each(graph.nodes[node].inputs, list);
  std::ranges::for_each(wanted, list);
  return result;
}

std::vector<std::uint32_t> count_reads(const SubgraphData& function) {
  std::vector<std::uint32_t> reads(function.graph->variables.size());
  for (const Id output : function.outputs) ++reads[output];
  for (const Id node : function.order) {
    for (const Id input : function.graph->nodes[node].inputs) ++reads[input];
  }
  return reads;
}

}  // namespace dodiff
