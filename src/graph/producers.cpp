#include "graph/producers.hpp"

namespace dodiff {

const NodeData* producer_of(const Variable& variable) { return Access::graph_of(variable).producer(variable.id()); }

const NodeData* computed_by(const Variable& variable, const BuiltinOp& op) {
  const NodeData* node = producer_of(variable);
  return node != nullptr && node->is(op) ? node : nullptr;
}

Variable operand_of(const Variable& variable, std::size_t index) {
  GraphData& graph = Access::graph_of(variable);
  return Access::variable(graph, graph.producer(variable.id())->inputs[index]);
}

bool is_full_of_zeros(const NodeData* node) {
  return node != nullptr && node->is(builtin::full) && to_string(node->context().attribute("value")) == "0";
}

}  // namespace dodiff
