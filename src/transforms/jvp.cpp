#include <algorithm>

#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "transforms/differentiator.hpp"
#include "transforms/roots.hpp"
#include "transforms/rule_scope.hpp"

namespace dodiff {
namespace {

// A node's reverse rule is linear in the gradients at its outputs, so the rule's own reverse is the forward rule,
// whatever the values at which it is taken.
Gradients output_tangents(Place node, const Gradients& at_inputs) {
  const RuleScope scope(node, RuleScope::Kind::derivative);
  const Variables outputs = Access::variables(*node.graph, node.graph->nodes[node.id].outputs());
  const Place start = next_place(*node.graph);
  Gradients probes;
  Variables sources;
  for (const Variable& output : outputs) {
    probes.push_back(is_floating(output.dtype()) ? zeros_like(output) : Variable());
    sources.push_back(probes.back().defined() ? probes.back() : output);
  }
  std::vector<bool> wanted;
  for (const Variable& tangent : at_inputs) wanted.push_back(tangent.defined());
  const Gradients reversed = differentiate_node(node, probes, wanted);
  Gradients seeds = at_inputs;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (!reversed[i].defined()) seeds[i] = {};
  }
  return backpropagate(reversed, sources, seeds, start);
}

// No variable stands for a tangent that is zero. `since` is as for backpropagate.
Gradients push_forward(const Variables& ys, const Variables& xs, const Gradients& tangents,
                       std::optional<Place> since = {}) {
  const Region region(ys, xs, {.derivatives_only = true, .since = since});
  Roots roots(region);
  Gradients slots(region.slot_count());
  const auto at = [&](std::optional<std::size_t> slot) { return slot ? slots[*slot] : Variable(); };
  const auto add = [&](std::optional<std::size_t> slot, const Variable& term) {
    if (slot) slots[*slot] = accumulated(slots[*slot], term);
  };
  for (std::size_t i = 0; i < xs.size(); ++i) add(region.slot(xs[i]), tangents[i]);
  for (const Place node : region.nodes()) {
    const NodeData& data = node.graph->nodes[node.id];
    Gradients at_inputs;
    for (const Id operand : data.operands()) at_inputs.push_back(at(region.slot({.graph = node.graph, .id = operand})));
    if (std::ranges::none_of(at_inputs, &Variable::defined)) continue;
    Gradients at_outputs;
    if (const std::optional<Roots::StandIn> stand_in = roots.stand_in(node)) {
      const RuleScope scope(node, RuleScope::Kind::derivative);
      Gradients at_sources;
      for (const Variable& source : stand_in->sources) at_sources.push_back(at(region.slot(source)));
      at_outputs = push_forward(stand_in->outputs, stand_in->sources, at_sources, stand_in->since);
    } else {
      at_outputs = output_tangents(node, at_inputs);
    }
    for (const Id output : data.outputs()) {
      add(region.slot({.graph = node.graph, .id = output}), at_outputs[output - data.first_output]);
    }
  }
  Gradients results;
  for (const Variable& y : ys) results.push_back(at(region.slot(y)));
  return results;
}

}  // namespace

Variables jvp(const Variables& ys, const Variables& xs, const Variables& tangents) {
  if (xs.size() != tangents.size()) fail("jvp: {} variables need as many tangents, not {}", xs.size(), tangents.size());
  if (ys.empty()) return {};
  if (has_literals(ys))
    return using_constants(ys, xs, [&](const Variables& typed) { return jvp(typed, xs, tangents); });
  GraphData& graph = Access::graph_of(ys.front());
  require_differentiable("jvp", graph, ys);
  require_differentiable("jvp", graph, xs);
  Transaction transaction(graph);
  const Place start = next_place(graph);
  Variables directions;
  for (std::size_t i = 0; i < xs.size(); ++i) directions.push_back(direction_for("jvp", xs[i], tangents[i]));
  Variables results = as_results(push_forward(ys, xs, directions), ys, start);
  transaction.keep(results);
  return results;
}

}  // namespace dodiff
