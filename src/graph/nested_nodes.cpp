#include "graph/nested_nodes.hpp"

#include <unordered_set>

#include "graph/builder.hpp"

namespace dodiff {
namespace {

bool is_print(const NodeData& node) { return node.is(builtin::print); }

}  // namespace

bool holds_node(const NodeData& node, bool (*test)(const NodeData&)) {
  if (!node.has_subgraph()) return test(node);
  // Many nodes may share one subgraph.
  std::unordered_set<const SubgraphData*> seen;
  for (std::vector<const NodeData*> pending{&node}; !pending.empty();) {
    const NodeData& next = *pending.back();
    pending.pop_back();
    if (test(next)) return true;
    for (const Attribute& attribute : next.attributes) {
      if (attribute.kind() != AttributeKind::subgraph) continue;
      const SubgraphData& body = Access::data(attribute.as<Subgraph>());
      if (!seen.insert(&body).second) continue;
      for (const Id inner : body.order) pending.push_back(&body.graph->nodes[inner]);
    }
  }
  return false;
}

bool has_effect(const NodeData& node) {
  return holds_node(node, [](const NodeData& inner) { return inner.op->has(Trait::has_effect); });
}

Subgraph edited_copy(const Subgraph& subgraph, const std::function<void(Replay& replay, Id node)>& copy_node) {
  const SubgraphData& body = Access::data(subgraph);
  const auto graph = std::make_shared<GraphData>();
  Replay replay(*body.graph, *graph, true);
  Ids inputs;
  inputs.reserve(body.inputs.size());
  for (const Id input : body.inputs) {
    const VariableData& original = body.graph->variables[input];
    const Variable copy = add_placeholder(*graph, original.facts.type, body.graph->anonymous ? "" : original.name);
    Access::data(copy).replace_facts(Shared(Facts{.type = original.facts.type, .contents = original.facts.contents}));
    replay.bind(input, copy);
    inputs.push_back(copy.id());
  }
  for (const Id node : body.order) copy_node(replay, node);
  Ids outputs = ids_in(*graph, replay[body.outputs]);
  graph->closed = true;
  return Access::subgraph({graph, std::move(inputs), std::move(outputs)});
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs nest
void remove_prints(const NodeData& node, std::vector<Attribute>& attributes) {
  if (!holds_node(node, is_print)) return;
  const auto copy_silently = [](Replay& replay, Id id) {
    const NodeData& inner = replay.source().nodes[id];
    if (is_print(inner)) {
      replay.bind(inner.first_output, replay[inner.inputs[0]]);
    } else {
      std::vector<Attribute> silent = replay.attributes(inner);
      remove_prints(inner, silent);
      replay.copy_node(id, replay[inner.operands()], std::move(silent));
    }
  };
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const bool is_rule = node.is(builtin::custom_gradient) && node.op->attributes[i].name == "gradient";
    if (attributes[i].kind() == AttributeKind::subgraph && !is_rule)
      attributes[i] = edited_copy(attributes[i].as<Subgraph>(), copy_silently);
  }
}

}  // namespace dodiff
