#include "graph/listing.hpp"

#include <set>

#include "base/message.hpp"
#include "dodiff/io.hpp"

namespace dodiff {
namespace {

template <class Range>
std::string numbered(const Range& ids) {
  std::vector<std::string> texts;
  texts.reserve(ids.size());
  for (const Id id : ids) texts.push_back(message("%{}", id));
  return join(texts);
}

std::string node_text(const GraphData& graph, const NodeData& node, const std::string& indent) {
  std::string text = message("{}{} = {}({})", indent, numbered(node.outputs()), node.op->name, numbered(node.inputs));
  std::string bodies;
  for (std::size_t i = 0; i < node.attributes.size(); ++i) {
    const AttributeDef& declared = node.op->attributes[i];
    const Attribute& attribute = node.attributes[i];
    if (attribute.kind() == AttributeKind::subgraph) {
      bodies += message("{}  {}:\n{}", indent, declared.name,
                        listing(Access::data(attribute.as<Subgraph>()), indent + "    "));
    } else if (attribute.kind() != AttributeKind::variable && declared.default_value != attribute) {
      text += message(" {}={}", declared.name, printable(to_string(attribute)));
    }
  }
  for (const Id output : node.outputs())
    text += message("{} {}", output == node.first_output ? " :" : ",", graph.type(output));
  return message("{}  # {}\n{}", text, printable(graph.variables[node.first_output].name), bodies);
}

}  // namespace

std::string listing(const SubgraphData& function, const std::string& indent) {
  const GraphData& graph = *function.graph;
  std::string text;
  std::set<Id> leaves;
  const auto show_leaf = [&](Id id) {
    const VariableData& variable = graph.variables[id];
    if (variable.node != kNoId || !leaves.insert(id).second) return;
    const Tensor& value = variable.facts.value;
    const std::string what = !value.defined() ? "input : " + to_string(graph.type(id))
                             : value.element_count() == 1
                                 ? message("constant {} : {}", value.item<double>(), graph.type(id))
                                 : "constant : " + to_string(graph.type(id));
    text += message("{}%{} = {}  # {}\n", indent, id, what, printable(variable.name));
  };
  std::ranges::for_each(function.inputs, show_leaf);
  for (const Id node : function.order) {
    std::ranges::for_each(graph.nodes[node].inputs, show_leaf);
    text += node_text(graph, graph.nodes[node], indent);
  }
  std::ranges::for_each(function.outputs, show_leaf);
  return message("{}{}return {}\n", text, indent, numbered(function.outputs));
}

}  // namespace dodiff
