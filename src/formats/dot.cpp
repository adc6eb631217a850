#include <map>

#include "base/message.hpp"
#include "dodiff/io.hpp"
#include "dodiff/op.hpp"

namespace dodiff {
namespace {

// A quoted label in which every character of the lines stands for itself.
std::string label(const std::vector<std::string>& lines) {
  std::string text = "\"";
  for (const std::string& line : lines) {
    if (text.size() > 1) text += "\\n";
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
      if (letter == '&') text += "amp;";
    }
  }
  return text + '"';
}

std::string described(const Variable& variable) { return message("{}: {}", variable.name(), variable.type()); }

std::string_view colour_of(VariableKind kind) {
  switch (kind) {
    case VariableKind::placeholder: return "lightblue";
    case VariableKind::parameter: return "palegreen";
    case VariableKind::state: return "khaki";
    default: return "gray92";
  }
}

class DotWriter {
 public:
  std::string write(const Graph& graph) {
    text_ = "digraph {\n  node [fontname=Helvetica, fontsize=10, style=filled];\n  edge [fontsize=9];\n";
    add_graph(graph, graph.outputs(), "  ");
    return text_ + "}\n";
  }

 private:
  // The box that shows each variable.
  using Boxes = std::map<std::uint32_t, int>;

  Boxes add_graph(const Graph& graph, const Variables& outputs, const std::string& indent) {
    Boxes boxes;
    for (const Variable& variable : graph.variables()) {
      if (variable.kind() == VariableKind::result) continue;
      boxes[variable.id()] = ++count_;
      text_ += message("{}n{} [label={}, fillcolor={}];\n", indent, count_, label({described(variable)}),
                       colour_of(variable.kind()));
    }
    for (const Node& node : graph.nodes()) add_node(node, boxes, indent);
    for (const Variable& output : outputs) text_ += message("{}n{} [penwidth=3];\n", indent, boxes.at(output.id()));
    return boxes;
  }

  void add_node(const Node& node, Boxes& boxes, const std::string& indent) {
    const int box = ++count_;
    const auto add_edge = [&](const Variable& from, std::string_view style) {
      const bool is_one_of_many = from.kind() == VariableKind::result && from.node().outputs().size() > 1;
      text_ += message("{}n{} -> n{} [style={}{}];\n", indent, boxes.at(from.id()), box, style,
                       is_one_of_many ? ", label=" + label({from.name()}) : "");
    };
    for (const Variable& input : node.inputs()) add_edge(input, "solid");

    std::vector<std::string> lines{node.op().name};
    const Attributes attributes = node.attributes();
    for (const AttributeDef& declared : node.op().attributes) {
      const Attribute& value = attributes.at(declared.name);
      if (value.kind() == AttributeKind::subgraph) {
        add_cluster(declared.name, value.as<Subgraph>(), box, indent);
      } else if (value.kind() == AttributeKind::variable) {
        add_edge(value.as<Variable>(), "dotted");
      } else if (value != declared.default_value) {
        lines.push_back(message("{} = {}", declared.name, value));
      }
    }
    for (const Variable& output : node.outputs()) {
      boxes[output.id()] = box;
      lines.push_back(described(output));
    }
    text_ += message("{}n{} [label={}, shape=box, fillcolor={}];\n", indent, box, label(lines),
                     node.origin() ? "mistyrose" : "white");
  }

  void add_cluster(const std::string& name, const Subgraph& subgraph, int owner, const std::string& indent) {
    const Variables outputs = subgraph.outputs();
    if (outputs.empty()) return;
    text_ += message("{0}subgraph cluster{1} {{\n{0}  label={2};\n", indent, ++count_, label({name}));
    const Boxes boxes = add_graph(outputs[0].graph(), outputs, indent + "  ");
    text_ += indent + "}\n";
    for (const Variable& output : outputs) {
      text_ += message("{}n{} -> n{} [style=dashed];\n", indent, boxes.at(output.id()), owner);
    }
  }

  std::string text_;
  int count_ = 0;
};

}  // namespace

std::string to_dot(const Graph& graph) { return DotWriter().write(graph); }

}  // namespace dodiff
