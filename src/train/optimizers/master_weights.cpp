#include "train/optimizers/master_weights.hpp"

#include <unordered_set>

#include "base/elements.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/cell.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"
#include "ops/support/half_precision.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff::train {
namespace {

// A subgraph's types are fixed, so a node that has one computes as it did.
void copy_in_float32(Replay& replay, Id id) {
  const GraphData& graph = replay.source();
  const NodeData& node = graph.nodes[id];
  Variables operands = replay[node.operands()];
  std::vector<Attribute> attributes = replay.attributes(node);
  if (node.has_subgraph()) {
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = cast(operands[i], graph.type(node.inputs[i]).dtype);
  } else {
    operands = ops::widened(std::move(operands));
    for (Attribute& attribute : attributes) {
      if (attribute.kind() == AttributeKind::type) attribute = computing_type(attribute.as<DType>());
    }
  }
  replay.copy_node(id, operands, std::move(attributes));
}

// The places of the updates whose target has half precision, and no master copy among the other targets.
std::vector<std::size_t> updates_without_master(const Updates& updates) {
  std::unordered_set<std::shared_ptr<Cell>> updated;
  for (const Update& update : updates) updated.insert(Access::data(update.target).cell);
  updated.erase(nullptr);
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < updates.size(); ++place) {
    const auto& [target, value] = updates[place];
    const std::shared_ptr<Cell>& cell = Access::data(target).cell;
    // `compile` reports an update that has no stored target, or the wrong type.
    if (!cell || !is_half(target.dtype()) || value.dtype() != target.dtype()) continue;
    if (!updated.contains(cell->master)) places.push_back(place);
  }
  return places;
}

}  // namespace

Master master_of(const Variable& stored, OptimizerState& state, const OptimizerState::Group& group) {
  Cell& cell = *Access::data(stored).cell;
  const Variable master = state.own(group, stored, "master",
                                    [&] { return (cell.master ? cell.master->read() : cell.read()).cast(float32); });
  cell.master = Access::data(master).cell;
  return {.state = master, .value = where(cast(master, stored.dtype()) == stored, master, cast(stored, float32))};
}

Updates with_master_weights(Updates updates, Id first_new) {
  const std::vector<std::size_t> places = updates_without_master(updates);
  if (places.empty()) return updates;
  Variables targets;
  Variables values;
  for (const std::size_t place : places) {
    targets.push_back(updates[place].target);
    values.push_back(updates[place].value);
  }
  GraphData& graph = Access::graph_of(targets[0]);
  Replay replay(graph, graph);
  OptimizerState state("custom", targets);
  Variables masters(targets.size());
  for (const OptimizerState::Group& group : state.groups()) {
    for (const std::size_t index : group.members) {
      const Master master = master_of(targets[index], state, group);
      replay.bind(targets[index].id(), master.value);
      masters[index] = master.state;
    }
  }
  for (const Id node : nodes_needed(graph, ids_in(graph, values), [&](Id variable) { return variable < first_new; })) {
    copy_in_float32(replay, node);
  }
  for (std::size_t index = 0; index < targets.size(); ++index) {
    const Variable next = ops::widened(replay[values[index].id()]);
    updates[places[index]].value = cast(next, targets[index].dtype());
    updates.push_back({.target = masters[index], .value = next});
  }
  return updates;
}

// The cast from float32 to float32 marks this rounding. Any other must stay, as a function may take it as an input.
Variable rounded_gradient(const Variable& parameter, const Variable& gradient) {
  if (gradient.dtype() == parameter.dtype()) return gradient;
  return cast(apply_op("cast", {gradient}, {{"dtype", float32}}), parameter.dtype());
}

Variable working_gradient(const Variable& parameter, const Variable& gradient) {
  GraphData& graph = Access::graph_of(gradient);
  const auto float32_source = [&](Id variable) {
    const NodeData* node = variable == kNoId ? nullptr : graph.producer(variable);
    const bool is_cast = node != nullptr && node->is(builtin::cast) && graph.type(node->inputs[0]).dtype == float32;
    return is_cast ? node->inputs[0] : kNoId;
  };
  const Id unrounded = is_half(gradient.dtype()) ? float32_source(float32_source(gradient.id())) : kNoId;
  const Variable wide =
      unrounded == kNoId ? cast(gradient, computing_type(parameter.dtype())) : Access::variable(graph, unrounded);
  return wide.shape() == parameter.shape() ? wide : reshape(wide, parameter.shape());
}

}  // namespace dodiff::train
