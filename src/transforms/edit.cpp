#include "dodiff/edit.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/cell.hpp"
#include "graph/freeze_log.hpp"
#include "graph/inference.hpp"
#include "graph/literals.hpp"
#include "graph/name_index.hpp"
#include "graph/reserved_names.hpp"
#include "graph/rewire.hpp"
#include "graph/traversal.hpp"
#include "transforms/accumulators.hpp"

// The edits that change a graph in place.
namespace dodiff {
namespace {

bool is_random_state(const VariableData& variable) { return variable.cell && variable.cell->counts_runs; }

// Wires that lead each use of `original` to `replacement`.
std::vector<Wire> wires_for_uses(const GraphData& graph, Id original, Id replacement) {
  std::vector<Wire> wires;
  for (Id node = 0; node < graph.nodes.size(); ++node) {
    const NodeInputs& inputs = graph.nodes[node].inputs;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input] == original) wires.push_back({.node = node, .input = input, .variable = replacement});
    }
  }
  return wires;
}

std::vector<bool> nodes_behind(const GraphData& graph, std::span<const Id> variables) {
  std::vector<bool> behind(graph.nodes.size());
  for (const Id node : nodes_needed(graph, variables)) behind[node] = true;
  return behind;
}

// A layer's running mean or variance follows the batches, and must not be trained by its gradient.
VariableKind kind_when_thawed(const GraphData& graph, Id constant) {
  const auto is_statistic = [&](const Wire& wire) {
    const NodeData& node = graph.nodes[wire.node];
    return is_running_statistic(node, wire.input) && node.is(builtin::batch_norm_layer);
  };
  return std::ranges::any_of(wires_for_uses(graph, constant, constant), is_statistic) ? VariableKind::state
                                                                                      : VariableKind::parameter;
}

// Its readers are inferred again, since only a constant's value is known to them.
void change_leaf(const Variable& leaf, VariableKind kind, Facts facts, std::shared_ptr<Cell> cell) {
  GraphData& graph = Access::graph_of(leaf);
  VariableData& data = graph.variables[leaf.id()];
  Shared<Facts> other_facts(std::move(facts));
  const auto exchange = [&] {
    std::swap(data.kind, kind);
    data.replace_facts(std::exchange(other_facts, data.shared_facts()));
    std::swap(data.cell, cell);
  };
  exchange();
  try {
    rewire(graph, wires_for_uses(graph, leaf.id(), leaf.id()));
  } catch (...) {
    exchange();
    throw;
  }
}

}  // namespace

void rename(const Variable& variable, std::string_view name) {
  GraphData& graph = Access::graph_of(variable);
  // An optimiser finds its state by the parameter's name, so that state is renamed too.
  std::vector<std::pair<Id, std::string>> states;
  if (variable.kind() == VariableKind::parameter) {
    for (const Variable& state : variable.graph().variables(VariableKind::state)) {
      const std::string old = state.name();
      const std::string_view scope = optimizer_scope(graph, old);
      if (scope.empty()) continue;
      const std::string role = old.substr(old.rfind('/'));
      if (old == message("{}{}{}", scope, variable.name(), role))
        states.emplace_back(state.id(), message("{}{}{}", scope, name, role));
    }
  }
  set_name(graph, variable.id(), std::string(name));
  for (auto& [state, new_name] : states) {
    if (!has_variable(graph, new_name)) set_name(graph, state, std::move(new_name));
  }
}

void replace_all_uses(const Variable& original, const Variable& replacement) try {
  GraphData& graph = Access::graph_of(original);
  Transaction transaction(graph);
  const Ids replacements = ids_in(graph, {replacement.is_literal() ? filled_like(replacement, original) : replacement});
  const std::vector<bool> feeds_replacement = nodes_behind(graph, replacements);
  std::vector<Wire> wires = wires_for_uses(graph, original.id(), replacements.front());
  std::erase_if(wires, [&](const Wire& wire) { return feeds_replacement[wire.node]; });
  rewire(graph, std::move(wires));
  std::ranges::replace(graph.outputs, original.id(), replacements.front());
  transaction.commit();
} catch (const Error&) {
  rethrow_within("replace_all_uses");
}

void freeze(const Variable& stored) {
  const VariableData& data = Access::data(stored);
  if (!data.cell) fail("freeze: {} is a {}, not a parameter or state", stored, data.kind);
  if (is_random_state(data)) fail("freeze: the random state cannot be frozen; set the seed to repeat its draws");
  const std::shared_ptr<Cell> cell = data.cell;
  // The tensor is shared, not copied: a step writes over a tensor only if nothing else holds it.
  change_leaf(stored, VariableKind::constant, facts_of(cell->read()), nullptr);
  GraphData& graph = Access::graph_of(stored);
  FreezeLog::of(graph)->note_freeze(FreezeLog::key_of(graph, stored.id()), cell);
}

void thaw(const Variable& constant) {
  if (constant.kind() != VariableKind::constant) fail("thaw: {} is a {}, not a constant", constant, constant.kind());
  require_storable_name(constant.name());
  GraphData& graph = Access::graph_of(constant);
  FreezeLog& log = *FreezeLog::of(graph);
  const FreezeLog::Key key = FreezeLog::key_of(graph, constant.id());
  std::shared_ptr<Cell> cell = log.former_cell(key);
  if (!cell) cell = std::make_shared<Cell>(Access::data(constant).facts.value);
  change_leaf(constant, kind_when_thawed(graph, constant.id()), {.type = constant.type()}, cell);
  log.note_thaw(key, constant.name(), *cell);
}

std::size_t prune(const Graph& graph, const Variables& outputs) {
  GraphData& data = Access::data(graph);
  require_editable(data);
  const Ids wanted = ids_in(data, outputs);
  const std::vector<bool> needed_nodes = nodes_behind(data, wanted);
  std::vector<bool> needed_leaves(data.variables.size());
  for (const Variable& variable : dependencies(outputs)) needed_leaves[variable.id()] = true;
  const std::size_t before = graph.variables().size();
  for (Id id = 0; id < data.variables.size(); ++id) {
    const VariableData& variable = data.variables[id];
    if (variable.node != kNoId) {
      if (!needed_nodes[variable.node]) erase_node(data, variable.node);
    } else if (!needed_leaves[id] && !is_random_state(variable)) {
      erase_variable(data, id);
    }
  }
  data.outputs_were_set = data.outputs_were_set && !data.outputs.empty();
  data.memo.reset();
  return before - graph.variables().size();
}

}  // namespace dodiff
