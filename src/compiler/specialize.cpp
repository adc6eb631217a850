#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/loops.hpp"
#include "compiler/passes.hpp"
#include "compiler/rewriter.hpp"
#include "dodiff/error.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff::compiler {
namespace {

// A larger result is folded only if it is no larger than what it is made from: a broadcast is free in a plan.
constexpr std::size_t kMostGrownBytes = 4096;

bool is_worth_folding(const GraphData& graph, const NodeData& node) {
  // A loop may never end, and lies perhaps in a branch that is never taken.
  if (node.has_variable_attributes() || node.is("broadcast_to") || node.is("full") || node.has_subgraph()) {
    return false;
  }
  std::size_t budget = kMostGrownBytes;
  for (const Id input : node.inputs) {
    const Tensor& value = graph.variables[input].facts.value;
    if (!value) return false;
    budget += value.byte_count();
  }
  return std::ranges::all_of(node.outputs(), [&](Id output) {
    return graph.type(output).shape.is_static() && byte_count(graph.type(output)) <= budget;
  });
}

// Whether building the node again could tell nothing new.
bool is_settled(const GraphData& graph, const NodeData& node) {
  return !node.has_variable_attributes() && !has_known_contents(graph.variables[node.first_output].facts) &&
         std::ranges::all_of(node.outputs(), [&](Id output) { return graph.type(output).shape.is_static(); }) &&
         !is_worth_folding(graph, node);
}

// The node's results, if they can be had now.
std::vector<Tensor> fold(GraphData& graph, Id id, Interpreter& interpreter) {
  const NodeData& node = graph.nodes[id];
  if (const Facts& first = graph.variables[node.first_output].facts; has_known_contents(first)) {
    return {contents_as_tensor(first)};
  }
  if (!is_worth_folding(graph, node)) return {};
  std::vector<const Facts*> inputs;
  for (const Id input : node.inputs) inputs.push_back(&graph.variables[input].facts);
  std::vector<Tensor> results;
  try {
    for (const Facts& result : interpreter.run_node(graph, id, inputs)) results.push_back(result.value);
  } catch (const Error&) {
    return {};  // it is an error only if the node ever runs
  }
  return results;
}

}  // namespace

SubgraphData specialize(const SubgraphData& function, std::span<const Facts> inputs) {
  const auto stays = [&graph = *function.graph](Id id) { return is_settled(graph, graph.nodes[id]); };
  if (inputs.empty() && std::ranges::all_of(function.order, stays)) return function;
  Rewriter rewriter(function, inputs);
  Interpreter interpreter({.threads = 1});
  GraphData& target = rewriter.target();
  for (const Id id : function.order) {
    const Variables copies = rewriter.copy_node(id);
    Id original = function.graph->nodes[id].first_output;
    for (const Tensor& value : fold(target, Access::data(copies[0]).node, interpreter)) {
      rewriter.bind(original++, add_constant(target, value));
    }
  }
  return rewriter.finish();
}

}  // namespace dodiff::compiler
