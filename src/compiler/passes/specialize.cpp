#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/sizes/signatures.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"

namespace dodiff::compiler {
namespace {

bool is_worth_folding(const GraphData& graph, const NodeData& node) {
  // A loop may never end, and lies perhaps in a branch that is never taken.
  if (node.has_variable_attributes() || node.is(builtin::broadcast_to) || node.is(builtin::full) ||
      node.has_subgraph() || has_symbolic_attributes(node)) {
    return false;
  }
  // Products read a transposed matrix where it lies, so large weights need not be held twice.
  if (const Shape& shape = graph.type(node.first_output).shape;
      node.is(builtin::transpose) && shape.is_static() && shape.rank() == 2 &&
      shape.element_count().size() >= tuning::kFewestStreamedElements) {
    return false;
  }
  std::size_t budget = tuning::kMostFoldedGrowth;
  for (const Id input : node.inputs) {
    const Tensor& value = graph.variables[input].facts.value;
    if (!value.defined()) return false;
    budget += value.byte_count();
  }
  return std::ranges::all_of(node.outputs(), [&](Id output) {
    return graph.type(output).shape.is_static() && nominal_bytes(graph.type(output)) <= budget;
  });
}

// Whether building the node again could tell nothing new.
bool is_settled(const GraphData& graph, const NodeData& node) {
  const Facts& first = graph.variables[node.first_output].facts;
  return !node.has_variable_attributes() && !has_known_contents(first) &&
         (!holds_symbolic_sizes(first) || spells_sizes(graph, node)) &&
         std::ranges::all_of(node.outputs(), [&](Id output) { return is_plannable(graph.type(output).shape); }) &&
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
  const bool has_symbols = SizeAssumptions::current() != nullptr;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Facts& input = inputs[i];
    if (input.value.defined() || !(has_known_contents(input) || holds_symbolic_sizes(input))) continue;
    rewriter.bind(function.inputs[i], spelled_sizes(target, input.type, *input.contents));
  }
  for (const Id id : function.order) {
    const Variables copies = rewriter.copy_node(id);
    Id original = function.graph->nodes[id].first_output;
    for (const Tensor& value : fold(target, Access::data(copies[0]).node)) {
      rewriter.bind(original++, add_constant(target, value));
    }
    if (!has_symbols || original != function.graph->nodes[id].first_output) continue;
    if (const Variable sizes = fold_symbolic_sizes(target, Access::data(copies[0]).node); sizes.defined()) {
      rewriter.bind(original, sizes);
    }
  }
  return rewriter.finish();
}

}  // namespace dodiff::compiler
