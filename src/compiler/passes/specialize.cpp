#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"

namespace dodiff::compiler {
namespace {

bool is_worth_folding(const GraphData& graph, const NodeData& node) {
  // A loop may never end, and lies perhaps in a branch that is never taken.
  if (node.has_variable_attributes() || node.is(builtin::broadcast_to) || node.is(builtin::full) ||
      node.has_subgraph()) {
    return false;
  }
  std::size_t budget = tuning::kMostFoldedGrowth;
  for (const Id input : node.inputs) {
    const Tensor& value = graph.variables[input].facts.value;
    if (!value.defined()) return false;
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
std::vector<Tensor> fold(GraphData& graph, Id id) {
  const NodeData& node = graph.nodes[id];
  if (const Facts& first = graph.variables[node.first_output].facts; has_known_contents(first)) {
    return {known_value(first)};
  }
  if (!is_worth_folding(graph, node)) return {};
  std::vector<Tensor> inputs;
  for (const Id input : node.inputs) inputs.push_back(graph.variables[input].facts.value);
  return shared_results(graph, node, [&] { return run_early(graph, id, inputs); });
}

}  // namespace

SubgraphData specialize(const SubgraphData& function, std::span<const Facts> inputs) {
  const auto stays = [&graph = *function.graph](Id id) { return is_settled(graph, graph.nodes[id]); };
  if (inputs.empty() && std::ranges::all_of(function.order, stays)) return function;
  Rewriter rewriter(function, inputs);
  GraphData& target = rewriter.target();
  for (const Id id : function.order) {
    const Variables copies = rewriter.copy_node(id);
    Id original = function.graph->nodes[id].first_output;
    for (const Tensor& value : fold(target, Access::data(copies[0]).node)) {
      rewriter.bind(original++, add_constant(target, value));
    }
  }
  return rewriter.finish();
}

}  // namespace dodiff::compiler
