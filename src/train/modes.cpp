#include "dodiff/modes.hpp"

#include <algorithm>

#include "dodiff/ops/random.hpp"
#include "graph/builder.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"
#include "train/checks.hpp"

namespace dodiff {
namespace {

// batch_norm_layer's inputs 3 and 4 are the running statistics, and its outputs 1 and 2 their next values.
constexpr std::size_t kMeanInput = 3;

bool is_batch_norm(const NodeData& node, bool training) {
  return node.is("batch_norm_layer") && node.context().attribute<bool>("training") == training;
}

}  // namespace

Variables training_mode(const Variables& variables) {
  if (variables.empty()) return {};
  const Graph graph = variables[0].graph();
  GraphData& data = Access::data(graph);
  const Ids outputs = ids_in(data, variables);
  Transaction transaction(data);
  const NameScope scope(graph, train::unused_scope(graph, "training"));
  Replay replay(data, data, true);
  // A shared layer takes the statistics as its earlier use has left them.
  std::unordered_map<Id, Variable> latest;
  for (const Id id : nodes_needed(data, outputs)) {
    const NodeData& node = data.nodes[id];
    if (node.is("dropout_layer")) {
      replay.bind(node.first_output, dropout(replay[node.inputs[0]], node.context().attribute<double>("rate")));
    } else if (is_batch_norm(node, false) && data.variables[node.inputs[kMeanInput]].cell) {
      Variables inputs = replay[node.operands()];
      for (const std::size_t input : {kMeanInput, kMeanInput + 1}) {
        if (latest.contains(node.inputs[input])) inputs[input] = latest.at(node.inputs[input]);
      }
      Attributes attributes = Access::node(data, id).attributes();
      attributes.insert_or_assign("training", true);
      const Variables results = add_node(graph, node.op->name, inputs, attributes);
      replay.bind_outputs(node, results);
      latest[node.inputs[kMeanInput]] = results[1];
      latest[node.inputs[kMeanInput + 1]] = results[2];
    } else if (std::ranges::any_of(node.inputs, [&](Id input) { return replay.is_bound(input); })) {
      replay.copy_node(id);
    }
  }
  Variables results = replay[outputs];
  transaction.commit();
  return results;
}

Variable training_mode(const Variable& variable) { return training_mode(Variables{variable})[0]; }

Updates running_statistics(const Variable& variable) {
  GraphData& data = Access::graph_of(variable);
  Updates updates;
  for (const Id id : nodes_needed(data, Ids{variable.id()})) {
    const NodeData& node = data.nodes[id];
    if (!is_batch_norm(node, true)) continue;
    for (const Id statistic : {0, 1}) {
      const Variable last = Access::variable(data, node.inputs[kMeanInput + statistic]);
      const Variable next = Access::variable(data, node.first_output + 1 + statistic);
      const auto earlier = std::ranges::find_if(
          updates, [&](const Update& update) { return update.value.is_same(last) || update.target.is_same(last); });
      if (earlier != updates.end()) {
        earlier->value = next;
      } else if (last.kind() == VariableKind::state) {
        updates.push_back({.target = last, .value = next});
      }
    }
  }
  return updates;
}

}  // namespace dodiff
