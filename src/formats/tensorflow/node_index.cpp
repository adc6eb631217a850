#include "formats/tensorflow/node_index.hpp"

#include <set>

#include "base/message.hpp"

namespace dodiff::tensorflow {

NodeIndex::NodeIndex(const GraphDef& graph) : graph_(&graph) {
  for (const NodeDef& node : graph.nodes) {
    if (!nodes_.emplace(node.name, &node).second) fail("two nodes are named \"{}\"", node.name);
  }
}

const NodeDef* NodeIndex::find(std::string_view name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : found->second;
}

const NodeDef& NodeIndex::operator[](std::string_view name) const {
  if (const NodeDef* node = find(name)) return *node;
  std::vector<std::string> names;
  names.reserve(graph_->nodes.size());
  for (const NodeDef& node : graph_->nodes) names.push_back(node.name);
  fail("it has no node named \"{}\"{}", name, suggestion(name, names));
}

Nodes NodeIndex::needed_by(const Nodes& roots, const std::function<bool(const Endpoint&)>& is_given) const {
  struct Visit {
    const NodeDef* node;
    std::size_t next_input;
  };
  Nodes order;
  std::set<const NodeDef*> seen;
  std::vector<Visit> path;
  const auto enter = [&](const NodeDef* node) {
    if (node != nullptr && seen.insert(node).second) path.push_back({.node = node, .next_input = 0});
  };
  for (const NodeDef* root : roots) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next_input == visit.node->inputs.size()) {
        order.push_back(visit.node);
        path.pop_back();
      } else if (const Endpoint& input = visit.node->inputs[visit.next_input++]; !is_given(input)) {
        enter(find(input.node));
      }
    }
  }
  return order;
}

Nodes NodeIndex::sinks() const {
  std::set<std::string_view> read(graph_->awaited.begin(), graph_->awaited.end());
  for (const NodeDef& node : graph_->nodes) {
    for (const Endpoint& input : node.inputs) read.insert(input.node);
  }
  Nodes computed;
  Nodes held;
  for (const NodeDef& node : graph_->nodes) {
    if (read.contains(node.name) || node.op == "NoOp" || node.op == "Assert") continue;
    (node.op == "Const" || node.op == "Placeholder" ? held : computed).push_back(&node);
  }
  return computed.empty() ? held : computed;
}

}  // namespace dodiff::tensorflow
