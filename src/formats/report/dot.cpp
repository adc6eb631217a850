#include <algorithm>
#include <map>
#include <set>

#include "base/message.hpp"
#include "dodiff/op.hpp"
#include "dodiff/pictures.hpp"
#include "formats/report/figures.hpp"

namespace dodiff {
namespace {

constexpr std::size_t kLongestLine = 120;
// Past this many boxes, Graphviz would take minutes over its best layout.
constexpr int kManyBoxes = 250;
// A leaf that more boxes read is drawn again beside each of the others, since long edges cost Graphviz the most.
constexpr std::size_t kMostReaders = 4;

// A quoted label in which every character of the lines stands for itself.
std::string label(const std::vector<std::string>& lines) {
  std::string text = "\"";
  for (const std::string& line : lines) {
    if (text.size() > 1) text += "\\n";
    for (const char letter : shortened(line, kLongestLine)) {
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

// A plain number is written in the boxes that read it.
bool is_number(const Variable& variable) {
  return variable.kind() == VariableKind::constant && variable.shape() == Shape();
}

// The first `depth` scopes of a name, or nothing if it has fewer. A slash at the start, as ONNX has, opens none.
std::string scope_of(const std::string& name, int depth) {
  std::size_t end = 0;
  for (int level = 0; level < depth && end != std::string::npos; ++level) end = name.find('/', end + 1);
  return end == std::string::npos ? "" : name.substr(0, end);
}

// A scope, and whether its derivative ops are meant.
using FoldKey = std::pair<std::string, bool>;

// A derivative op belongs to the scope of its forward op.
FoldKey fold_key(const Node& node, int depth) {
  Node forward = node;
  std::set<std::uint32_t> seen;  // a file may hold a ring of origins
  while (forward.origin() && seen.insert(forward.outputs()[0].id()).second) forward = *forward.origin();
  return {scope_of(forward.name(), depth), node.origin().has_value()};
}

int default_depth(const Graph& graph) {
  const std::vector<Node> nodes = graph.nodes();
  for (int depth = 1;; ++depth) {
    std::set<std::string> scopes;
    std::size_t loose = 0;
    for (const Node& node : nodes) {
      const std::string scope = node.origin() ? "/" : scope_of(node.name(), depth);
      loose += scope.empty() ? 1 : 0;
      if (scope != "/" && !scope.empty()) scopes.insert(scope);
    }
    if (scopes.empty() || scopes.size() + loose >= 3) return depth;
  }
}

// Draws a graph or one subgraph. Boxes are numbered from a count that all of them share.
class DotWriter {
 public:
  DotWriter(int depth, std::string indent, int& count) : depth_(depth), indent_(std::move(indent)), count_(count) {}

  std::string write(const Graph& graph, const Variables& outputs) {
    const std::vector<Node> nodes = graph.nodes();
    for (const Node& node : nodes) folds_[fold_key(node, depth_)].nodes.push_back(node);
    for (const Node& node : nodes) add_node(node);
    for (const Variable& leaf : graph.variables()) {
      if (leaf.kind() == VariableKind::placeholder || leaf.kind() == VariableKind::parameter) box_of(leaf);
    }
    for (const Variable& output : outputs) edges_ += message("{}n{} [penwidth=3];\n", indent_, box_of(output));
    for (const auto& [key, fold] : folds_) add_fold(key, fold);
    if (!derivatives_.empty()) {
      forward_ +=
          message("{0}subgraph cluster{1} {{\n{0}  label=derivatives; color=indianred; style=dashed;\n{2}{0}}}\n",
                  indent_, ++count_, derivatives_);
    }
    return forward_ + edges_;
  }

 private:
  struct Fold {
    std::vector<Node> nodes;
    std::int64_t parameters = 0;
    int box = 0;  // once something is folded into it
  };

  // The box of a scope that is folded, or 0. A single op is not folded.
  int folded_box(const FoldKey& key) {
    if (key.first.empty() || folds_[key].nodes.size() < 2) return 0;
    int& box = folds_[key].box;
    return box = box > 0 ? box : ++count_;
  }

  int draw_leaf(const Variable& leaf) {
    forward_ += message("{}n{} [label={}, fillcolor={}];\n", indent_, ++count_, label({described(leaf)}),
                        colour_of(leaf.kind()));
    return count_;
  }

  // A leaf is drawn when it is first needed.
  int box_of(const Variable& variable) {
    int& box = boxes_[variable.id()];
    if (box > 0) return box;
    const FoldKey key{scope_of(variable.name(), depth_), false};
    if (variable.kind() != VariableKind::placeholder) box = folded_box(key);
    if (box == 0) {
      box = draw_leaf(variable);
      readers_.try_emplace(variable.id());
    } else if (variable.kind() == VariableKind::parameter) {
      folds_[key].parameters += variable.shape().element_count().size();
    }
    return box;
  }

  void add_edge(const Variable& from, int to, std::string_view style) {
    int box = box_of(from);
    if (const auto readers = readers_.find(from.id()); readers != readers_.end()) {
      const auto [source, is_new] = readers->second.emplace(to, box);
      if (is_new && readers->second.size() > kMostReaders) source->second = draw_leaf(from);
      box = source->second;
    }
    const bool is_one_of_many = from.kind() == VariableKind::result && from.node().outputs().size() > 1;
    const std::string edge = message("{}n{} -> n{} [style={}{}];\n", indent_, box, to, style,
                                     is_one_of_many ? ", label=" + label({from.name()}) : "");
    if (box != to && drawn_.insert(edge).second) edges_ += edge;
  }

  void add_node(const Node& node) {
    const int fold = folded_box(fold_key(node, depth_));
    const int box = fold > 0 ? fold : ++count_;
    std::vector<std::string> lines{node.op().name};
    const Variables inputs = node.inputs();
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (!is_number(inputs[index])) add_edge(inputs[index], box, "solid");
      if (is_number(inputs[index]))
        lines.push_back(message("input {} = {}", index, figure(inputs[index].value().item<double>())));
    }
    std::string& text = node.origin() ? derivatives_ : forward_;
    const Attributes attributes = node.attributes();
    for (const AttributeDef& declared : node.op().attributes) {
      const Attribute& value = attributes.at(declared.name);
      if (value.kind() == AttributeKind::subgraph) {
        if (fold == 0) text += cluster(declared.name, value.as<Subgraph>(), box);
      } else if (value.kind() == AttributeKind::variable) {
        add_edge(value.as<Variable>(), box, "dotted");
      } else if (value != declared.default_value) {
        const bool is_real = value.kind() == AttributeKind::real;
        lines.push_back(message("{} = {}", declared.name, is_real ? figure(value.as<double>()) : to_string(value)));
      }
    }
    for (const Variable& output : node.outputs()) {
      boxes_[output.id()] = box;
      lines.push_back(described(output));
    }
    if (fold > 0) return;
    text += message("{}n{} [label={}, shape=box, fillcolor={}];\n", indent_, box, label(lines),
                    node.origin() ? "mistyrose" : "white");
  }

  void add_fold(const FoldKey& key, const Fold& fold) {
    if (fold.box == 0) return;
    std::vector<std::string> lines{key.first, message("{} ops", fold.nodes.size())};
    if (fold.parameters > 0) lines.back() += message(", {} parameters", fold.parameters);
    if (!key.second) lines.push_back(to_string(fold.nodes.back().outputs()[0].type()));
    (key.second ? derivatives_ : forward_) +=
        message("{}n{} [label={}, shape=box3d, margin=0.14, fillcolor={}];\n", indent_, fold.box, label(lines),
                key.second            ? "mistyrose"
                : fold.parameters > 0 ? "palegreen"
                                      : "white");
  }

  std::string cluster(const std::string& name, const Subgraph& subgraph, int owner) {
    const Variables outputs = subgraph.outputs();
    if (outputs.empty()) return {};
    const int number = ++count_;
    DotWriter inner(depth_, indent_ + "  ", count_);
    const std::string body = inner.write(outputs[0].graph(), outputs);
    for (const Variable& output : outputs) {
      edges_ += message("{}n{} -> n{} [style=dashed];\n", indent_, inner.box_of(output), owner);
    }
    return message("{0}subgraph cluster{1} {{\n{0}  label={2};\n{3}{0}}}\n", indent_, number, label({name}), body);
  }

  int depth_;
  std::string indent_;
  int& count_;
  std::map<FoldKey, Fold> folds_;
  std::map<std::uint32_t, int> boxes_;  // by variable
  // For each leaf that is not folded, the boxes that read it, and the box of the leaf from which each does.
  std::map<std::uint32_t, std::map<int, int>> readers_;
  std::set<std::string> drawn_;
  std::string forward_;
  std::string derivatives_;
  std::string edges_;
};

}  // namespace

std::string to_dot(const Graph& graph, const DotOptions& options) {
  const int depth = options.depth ? *options.depth : default_depth(graph);
  if (depth < 0) fail("to_dot: the depth cannot be {}", depth);
  int count = 0;
  const std::string body = DotWriter(depth, "  ", count).write(graph, graph.outputs());
  return message(
      "digraph {{\n  graph [fontname=Helvetica, fontsize=11, ranksep=0.3, newrank=true{}];\n"
      "  node [fontname=Helvetica, fontsize=10, style=filled];\n  edge [fontname=Helvetica, fontsize=9];\n{}}}\n",
      count > kManyBoxes ? ", nslimit=0.2, nslimit1=1, mclimit=0.05, splines=line" : "", body);
}

}  // namespace dodiff
