#include "transforms/modes.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "dodiff/modes.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/rewire.hpp"
#include "graph/scopes.hpp"
#include "graph/traversal.hpp"
#include "transforms/mode_rewriter.hpp"

namespace dodiff {
namespace {

using Goal = ModeRewriter::Goal;
using IdSet = std::unordered_set<Id>;

struct TrainingForm {
  Variables results;
  // The next running statistics of the batch norms that are trained.
  Updates statistics;
};

IdSet set_of(const Ids& ids) { return {ids.begin(), ids.end()}; }

Ids needed_by(const GraphData& graph, const Ids& results, const IdSet& given) {
  return nodes_needed(graph, results, [&](Id variable) { return given.contains(variable); });
}

void add_streams_in_training(const GraphData& graph, const Ids& nodes, std::unordered_set<std::int64_t>& streams) {
  for (const Id id : nodes) {
    const NodeData& node = graph.nodes[id];
    if (node.is(builtin::dropout_layer) && node.context().attribute<bool>("training")) {
      streams.insert(node.context().attribute<std::int64_t>("stream"));
    }
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind() != AttributeKind::subgraph) continue;
      const SubgraphData& body = Access::data(attribute.as<Subgraph>());
      add_streams_in_training(*body.graph, body.order, streams);
    }
  }
}

Variables in_mode(const Variables& variables, Goal goal, const std::string& scope_name) {
  if (variables.empty()) return {};
  const Graph graph = variables[0].graph();
  GraphData& data = Access::data(graph);
  const Ids outputs = ids_in(data, variables);
  Transaction transaction(data);
  const NameScope scope(graph, unused_scope(graph, scope_name));
  ModeRewriter::Settings settings{.goal = goal};
  if (goal == Goal::training) add_streams_in_training(data, all_nodes(data), settings.taken_streams);
  ModeRewriter rewriter(data, std::move(settings));
  for (const Id node : nodes_needed(data, outputs)) rewriter.visit(node, false);
  Variables results = rewriter[outputs];
  transaction.keep(results);
  return results;
}

// A step need not run the forward batch norm whose derivative it takes, but has to update its statistics.
void visit_forward_layers(GraphData& graph, const Ids& visited, const IdSet& given, ModeRewriter& rewriter) {
  LayerFinder has_layers;
  IdSet origins;
  Ids outputs;
  for (const Id node : visited) {
    const Id origin = graph.nodes[node].origin;
    if (origin == kNoId || graph.nodes[origin].op == nullptr || !has_layers(graph.nodes[origin])) continue;
    if (origins.insert(origin).second) outputs.push_back(graph.nodes[origin].first_output);
  }
  rewriter.close_statistics();
  const IdSet done = set_of(visited);
  for (const Id node : needed_by(graph, outputs, given)) {
    if (origins.contains(node) || !done.contains(node)) rewriter.visit(node, origins.contains(node));
  }
}

// The batch norms behind `learnt` update their statistics. `learnt` is a part of `results`.
TrainingForm rewrite_step(GraphData& graph, const Ids& results, const Ids& learnt, ModeRewriter::Settings settings) {
  const IdSet given = settings.given;
  const IdSet learning = set_of(needed_by(graph, learnt, given));
  const Ids nodes = needed_by(graph, results, given);
  ModeRewriter rewriter(graph, std::move(settings));
  for (const Id node : nodes) rewriter.visit(node, learning.contains(node));
  if (!rewriter.missing_statistics().empty()) visit_forward_layers(graph, nodes, given, rewriter);
  for (const Id mean : rewriter.missing_statistics()) {
    fail(
        "the batch norm that keeps \"{}\" is trained under vmap, where no sample sees the batch; "
        "use group norm or layer norm there, freeze it, or take its inference_mode",
        graph.variables[mean].name);
  }
  return {.results = rewriter[results], .statistics = rewriter.statistics()};
}

// The subgraph, with no layer set to training mode.
Subgraph without_training(const Subgraph& subgraph, LayerFinder& has_layers);

void clear_training(NodeData& node, LayerFinder& has_layers) {
  if (node.op == nullptr || !has_layers(node)) return;
  if (!node.has_subgraph()) node.attributes[attribute_index(*node.op, "training")] = false;
  for (Attribute& attribute : node.attributes) {
    if (attribute.kind() == AttributeKind::subgraph) attribute = without_training(attribute.as<Subgraph>(), has_layers);
  }
}

Subgraph without_training(const Subgraph& subgraph, LayerFinder& has_layers) {
  // Subgraphs are shared and immutable, so the change is made in a copy.
  const SubgraphData& body = Access::data(subgraph);
  const auto copy = std::make_shared<GraphData>(*body.graph);
  for (NodeData& node : copy->nodes) clear_training(node, has_layers);
  return Access::subgraph({copy, body.inputs, body.outputs});
}

}  // namespace

Variables training_mode(const Variables& variables) { return in_mode(variables, Goal::training, "training"); }
Variable training_mode(const Variable& variable) { return training_mode(Variables{variable})[0]; }

Variables inference_mode(const Variables& variables) { return in_mode(variables, Goal::inference, "inference"); }
Variable inference_mode(const Variable& variable) { return inference_mode(Variables{variable})[0]; }

void reset_modes(const Graph& graph) {
  GraphData& data = Access::data(graph);
  require_editable(data);
  // The finder knows subgraphs by their addresses, so the old ones stay alive until the end.
  const StableVector<NodeData> originals = data.nodes;
  LayerFinder has_layers;
  for (NodeData& node : data.nodes) clear_training(node, has_layers);
  data.memo.reset();
}

Updates running_statistics(const Variable& variable) {
  GraphData& data = Access::graph_of(variable);
  Transaction transaction(data);
  Updates updates = rewrite_step(data, {variable.id()}, {variable.id()}, {.goal = Goal::unchanged}).statistics;
  Variables values;
  for (const Update& update : updates) values.push_back(update.value);
  transaction.keep(values);
  return updates;
}

std::optional<TrainingStep> as_training_step(const Variables& inputs, const Variables& outputs,
                                             const Updates& updates) {
  if (updates.empty()) return {};
  GraphData& graph = Access::graph_of(updates[0].target);
  ModeRewriter::Settings settings{.goal = Goal::step, .given = set_of(ids_in(graph, inputs))};
  Ids values;
  Ids parameter_values;
  for (const Update& update : updates) {
    const Ids pair = ids_in(graph, {update.target, update.value});
    settings.updated.insert(pair[0]);
    values.push_back(pair[1]);
    if (update.target.kind() == VariableKind::parameter) parameter_values.push_back(pair[1]);
  }
  Ids results = ids_in(graph, outputs);
  results.insert(results.end(), values.begin(), values.end());
  LayerFinder has_layers;
  const auto is_layer = [&](Id node) { return has_layers(graph.nodes[node]); };
  if (std::ranges::none_of(needed_by(graph, results, settings.given), is_layer)) return {};

  const auto is_derivative = [&](Id node) { return graph.nodes[node].origin != kNoId; };
  bool is_step = std::ranges::any_of(needed_by(graph, parameter_values, settings.given), is_derivative);
  const IdSet learning = set_of(needed_by(graph, values, settings.given));
  for (const OptimizerCall& call : graph.optimizer_calls) {
    if (std::ranges::none_of(call.values, [&](Id value) { return learning.contains(graph.variables[value].node); }))
      continue;
    is_step = true;
    settings.frozen.insert(call.frozen.begin(), call.frozen.end());
  }
  if (!is_step) return {};

  TrainingForm form = rewrite_step(graph, results, values, std::move(settings));
  TrainingStep step{.outputs = form.results, .updates = updates};
  step.outputs.resize(outputs.size());
  for (std::size_t i = 0; i < updates.size(); ++i) step.updates[i].value = form.results[outputs.size() + i];
  step.updates.insert(step.updates.end(), form.statistics.begin(), form.statistics.end());
  return step;
}

}  // namespace dodiff
