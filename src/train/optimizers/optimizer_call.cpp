#include "train/optimizers/optimizer_call.hpp"

#include <algorithm>
#include <deque>

#include "base/message.hpp"
#include "graph/absent_gradient.hpp"
#include "graph/builder.hpp"
#include "graph/equivalence.hpp"

namespace dodiff::train {
namespace {

// Whether `values` are computed as `earlier` are. Variables from `first_new` on may have twins; the others only match
// themselves. The search is breadth-first, since settings that differ are near the results.
bool is_repetition(const GraphData& graph, const Ids& values, const Ids& earlier, Id first_new) {
  std::unordered_map<Id, Id> twins;
  std::deque<std::pair<Id, Id>> pending;
  const auto expect = [&](const Ids& a, const Ids& b) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) pending.emplace_back(a[i], b[i]);
    return a.size() == b.size();
  };
  if (!expect(values, earlier)) return false;
  for (; !pending.empty(); pending.pop_front()) {
    const auto [id, twin_id] = pending.front();
    if (id == twin_id) continue;
    const auto [entry, is_new] = twins.try_emplace(id, twin_id);
    const VariableData& variable = graph.variables[id];
    const VariableData& twin = graph.variables[twin_id];
    if (id < first_new || entry->second != twin_id || twin.erased || variable.kind != twin.kind) return false;
    if (!is_new) continue;
    if (variable.node == kNoId) {
      if (variable.kind != VariableKind::constant || !identical(variable.facts.value, twin.facts.value)) return false;
      continue;
    }
    const NodeData& node = graph.nodes[variable.node];
    const NodeData& other = graph.nodes[twin.node];
    if (node.op != other.op || id - node.first_output != twin_id - other.first_output ||
        !std::ranges::equal(node.attributes, other.attributes, same_attribute) || !expect(node.inputs, other.inputs)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Updates optimizer_call(const Graph& graph, const std::function<Updates()>& build, const Variables& frozen) {
  GraphData& data = Access::data(graph);
  if (data.open_child != nullptr || data.parent)
    fail("an optimiser cannot be applied inside a branch, a loop or a block");
  Transaction transaction(data);
  std::vector<OptimizerCall>& calls = data.optimizer_calls;
  Updates updates = build();

  OptimizerCall call{.frozen = ids_in(data, frozen)};
  for (const Update& update : updates) {
    const Ids pair = ids_in(data, {update.target, update.value});
    call.targets.push_back(pair[0]);
    call.values.push_back(pair[1]);
  }
  // This call stands for those that it made itself.
  while (!calls.empty() && calls.back().first_variable >= transaction.first_variable()) {
    call.frozen.insert(call.frozen.end(), calls.back().frozen.begin(), calls.back().frozen.end());
    calls.pop_back();
  }
  for (const OptimizerCall& earlier : calls | std::views::reverse) {
    if (earlier.targets != call.targets || earlier.frozen != call.frozen ||
        !is_repetition(data, call.values, earlier.values, transaction.first_variable())) {
      continue;
    }
    for (std::size_t i = 0; i < updates.size(); ++i) updates[i].value = Access::variable(data, earlier.values[i]);
    transaction.discard();
    return updates;
  }
  call.first_variable = transaction.first_variable();
  calls.push_back(std::move(call));
  transaction.commit();
  return updates;
}

void drop_absent_gradients(Variables& parameters, Variables& gradients) {
  const Variable first = parameters.at(0);
  std::size_t kept = 0;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (is_absent(gradients[index])) continue;
    parameters[kept] = parameters[index];
    gradients[kept++] = gradients[index];
  }
  if (kept == 0) fail("no gradient reaches {} or any other parameter, so nothing would be trained", first);
  parameters.resize(kept);
  gradients.resize(kept);
}

}  // namespace dodiff::train
