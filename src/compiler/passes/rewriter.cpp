#include "compiler/passes/rewriter.hpp"

#include "dodiff/error.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {

Rewriter::Rewriter(const SubgraphData& function, std::span<const Facts> inputs)
    : Rewriter(function, inputs, anonymous_graph()) {}

Rewriter::Rewriter(const SubgraphData& function, std::span<const Facts> inputs, Graph graph)
    : Replay(*function.graph, Access::data(graph)), function_(function), graph_(std::move(graph)) {
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    const VariableData& original = source().variables[function.inputs[i]];
    const Facts& facts = inputs.empty() ? original.facts : inputs[i];
    const Variable placeholder = add_placeholder(target(), facts.type, original.name);
    inputs_.push_back(placeholder.id());
    bind(function.inputs[i], facts.value.defined() ? add_constant(target(), facts.value, original.name) : placeholder);
  }
}

void Rewriter::begin(const NodeData& node) const { target().label = source().variables[node.first_output].name; }

SubgraphData Rewriter::finish() {
  return {target().shared_from_this(), inputs_, ids_in(target(), (*this)[function_.outputs])};
}

bool rewrite(SubgraphData& function, const Rule& rule) {
  Rewriter rewriter(function);
  bool changed = false;
  Variables operands;
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    operands.clear();
    for (const Id operand : node.operands()) operands.push_back(rewriter[operand]);
    rewriter.begin(node);
    Variables results;
    try {
      results = rule(rewriter, node, operands);
    } catch (const Error&) {
      rethrow_within(describe_node(*function.graph, node));
    }
    changed = changed || !results.empty();
    if (results.empty()) {
      rewriter.replay_node(id);
    } else {
      rewriter.bind_outputs(node, results);
    }
  }
  if (changed) function = rewriter.finish();
  return changed;
}

NodeView::NodeView(const GraphData& graph, const NodeData& node) : node_(node) {
  for (const Id operand : node.operands()) {
    inputs_.push_back(&graph.variables[operand].facts);
    names_.emplace_back(graph.variables[operand].name);
  }
  for (const Id output : node.outputs()) outputs_.push_back(graph.type(output));
}

}  // namespace dodiff::compiler
