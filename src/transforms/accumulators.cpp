#include "transforms/accumulators.hpp"

#include <string_view>

#include "graph/name_index.hpp"
#include "ops/nn/layers.hpp"
#include "transforms/mode_rewriter.hpp"

namespace dodiff {
namespace {

bool is_floating_state(const VariableData& variable) {
  return !variable.erased && variable.kind == VariableKind::state && is_floating(variable.facts.type.dtype);
}

void add_optimizer_state(const GraphData& graph, std::unordered_set<Id>& found) {
  std::unordered_set<std::string_view> scopes;
  for (Id id = 0; id < graph.variables.size(); ++id) {
    if (!is_floating_state(graph.variables[id])) continue;
    const std::string_view scope = optimizer_scope(graph, graph.variables[id].name);
    if (scope.empty()) continue;
    scopes.insert(scope);
    found.insert(id);
  }
  // What the parameters share is named "scope/role".
  for (Id id = 0; id < graph.variables.size(); ++id) {
    const std::string_view name = graph.variables[id].name;
    if (is_floating_state(graph.variables[id]) && scopes.contains(name.substr(0, name.rfind('/') + 1)))
      found.insert(id);
  }
}

}  // namespace

std::string_view optimizer_scope(const GraphData& graph, std::string_view name) {
  const std::size_t role = name.rfind('/');
  for (std::size_t slash = name.find('/'); slash < role; slash = name.find('/', slash + 1)) {
    const Id owner = find_variable(graph, name.substr(slash + 1, role - slash - 1));
    if (owner != kNoId && graph.variables[owner].kind == VariableKind::parameter) {
      return name.substr(0, slash + 1);
    }
  }
  return {};
}

bool is_running_statistic(const NodeData& node, std::size_t operand) {
  return (operand == kNormMean || operand == kNormVariance) &&
         node.is_any_of(builtin::batch_norm_layer, builtin::batch_norm, builtin::batch_norm_training);
}

std::unordered_set<Id> find_accumulators(const GraphData& graph, const Ids& nodes) {
  std::unordered_set<Id> found;
  add_optimizer_state(graph, found);
  LayerFinder has_layers;
  for (const Id id : nodes) {
    const NodeData& node = graph.nodes[id];
    // Any vector of state that a branch, a loop or a block reads may be the statistic of a layer inside it.
    const bool holds_layers = node.has_subgraph() && has_layers(node);
    for (std::size_t operand = 0; operand < node.operand_count; ++operand) {
      const VariableData& read = graph.variables[node.inputs[operand]];
      const bool is_state = is_floating_state(read);
      if (holds_layers ? is_state && read.facts.type.shape.rank() == 1
                       : is_running_statistic(node, operand) && (is_state || read.kind == VariableKind::constant)) {
        found.insert(node.inputs[operand]);
      }
    }
  }
  return found;
}

}  // namespace dodiff
