#include "formats/graph/graph_json.hpp"
#include "formats/graph/json_values.hpp"
#include "formats/graph/table_constants.hpp"
#include "graph/cell_reads.hpp"
#include "graph/graph_data.hpp"
#include "graph/traversal.hpp"

namespace dodiff {
namespace {

// The tensors that go to the weights file.
class WeightWriter {
 public:
  explicit WeightWriter(std::int64_t max_inline_elements) : max_inline_elements_(max_inline_elements) {}
  const NamedTensors& tensors() const { return tensors_; }

  // The members that give a variable this value.
  std::string members_for(const std::string& name, const Tensor& value) {
    if (value.element_count() <= max_inline_elements_) return json_data_members(value);
    // A name may recur in subgraphs, and safetensors keeps one for itself.
    std::string key = name;
    for (std::size_t copy = tensors_.size(); tensors_.contains(key) || key == "__metadata__"; ++copy) {
      key = message("{}#{}", name, copy);
    }
    tensors_.emplace(key, value);
    return R"("tensor": )" + json_string(key);
  }

 private:
  std::int64_t max_inline_elements_;
  NamedTensors tensors_;
};

// Appends the members of a graph or of one subgraph to a text, a variable or an op a line.
class GraphWriter {
 public:
  GraphWriter(const GraphData& graph, std::string indent, WeightWriter& weights, std::string& text)
      : graph_(graph), stored_(read_cells(graph)), indent_(std::move(indent)), weights_(weights), text_(text) {}

  void write(const Ids& leaves, const Ids& nodes, const Ids& outputs) {
    written_.resize(graph_.nodes.size());
    for (const Id node : nodes) written_[node] = true;
    write_lines("variables", leaves, &GraphWriter::write_variable);
    write_lines("ops", nodes, &GraphWriter::write_node);
    text_.append(indent_).append(R"("outputs": )").append(names(outputs)).append("\n");
  }

  void write(const SubgraphData& body) {
    Ids leaves = body.inputs;
    std::vector<bool> listed(graph_.variables.size());
    for (const Id input : body.inputs) listed[input] = true;
    const auto list = [&](Id variable) {
      if (!listed[variable] && graph_.producer(variable) == nullptr) leaves.push_back(variable);
      listed[variable] = true;
    };
    for (const Id node : body.order) std::ranges::for_each(graph_.nodes[node].inputs, list);
    std::ranges::for_each(body.outputs, list);
    text_.append(indent_).append(R"("inputs": )").append(names(body.inputs)).append(",\n");
    write(leaves, body.order, body.outputs);
  }

 private:
  // The variables of an anonymous graph share their labels.
  std::string name(Id variable) const {
    const std::string& own = graph_.variables[variable].name;
    return graph_.anonymous ? message("{}_{}", own, variable) : own;
  }

  template <class Range>
  std::string names(const Range& variables) const {
    return json_list(variables, [this](Id variable) { return json_string(name(variable)); });
  }

  void write_lines(std::string_view key, const Ids& ids, void (GraphWriter::*write_one)(Id)) {
    text_.append(indent_).append(json_string(key)).append(": [");
    for (const Id id : ids) {
      text_.append(id == ids.front() ? "\n" : ",\n").append(indent_).append("  {");
      (this->*write_one)(id);
      text_ += '}';
    }
    if (!ids.empty()) text_.append("\n").append(indent_);
    text_ += "],\n";
  }

  void write_variable(Id id) {
    const VariableData& variable = graph_.variables[id];
    const Facts& facts = variable.facts;
    text_ += message(R"("name": {}, "kind": "{}", "dtype": "{}", "shape": {})", json_string(name(id)), variable.kind,
                     facts.type.dtype, json_shape(facts.type.shape));
    if (variable.kind != VariableKind::placeholder) {
      text_.append(", ").append(weights_.members_for(name(id), variable.cell ? stored_.at(id) : facts.value));
    } else if (facts.contents) {
      text_.append(R"(, "sizes": )").append(json_dims(*facts.contents));
    }
  }

  void write_node(Id id) {
    const NodeData& node = graph_.nodes[id];
    text_.append(R"("op": )").append(json_string(node.op->name));
    text_.append(R"(, "inputs": )").append(names(node.operands()));
    text_.append(R"(, "outputs": )").append(names(node.outputs()));
    if (node.origin < written_.size() && written_[node.origin]) {
      text_.append(R"(, "origin": )").append(json_string(name(graph_.nodes[node.origin].first_output)));
    }
    if (!node.attributes.empty()) write_attributes(node);
  }

  // Defaults are written too, so that a file keeps its meaning if a user's op changes one.
  void write_attributes(const NodeData& node) {
    std::size_t next_input = node.operand_count;
    for (std::size_t i = 0; i < node.attributes.size(); ++i) {
      const Attribute& attribute = node.attributes[i];
      text_.append(i == 0 ? R"(, "attrs": {)" : ", ").append(json_string(node.op->attributes[i].name)).append(": ");
      if (attribute.kind() == AttributeKind::variable) {
        text_.append(R"({"variable": )").append(json_string(name(node.inputs[next_input++]))).append("}");
      } else if (attribute.kind() == AttributeKind::subgraph) {
        const SubgraphData& body = Access::data(attribute.as<Subgraph>());
        text_ += "{\n";
        GraphWriter(*body.graph, indent_ + "    ", weights_, text_).write(body);
        text_.append(indent_).append("  }");
      } else {
        text_ += json_literal(attribute);
      }
    }
    text_ += '}';
  }

  const GraphData& graph_;
  std::unordered_map<Id, Tensor> stored_;
  std::string indent_;
  WeightWriter& weights_;
  std::string& text_;
  std::vector<bool> written_;  // by node
};

constexpr std::string_view kWeightsLine = "  \"weights\": ";

std::string first_lines() {
  return message("{{\n  \"format\": \"dodiff\",\n  \"version\": {},\n", kGraphFormatVersion);
}

std::string metadata_lines(const Graph& graph) {
  std::vector<std::string> members;
  for (const auto& [key, value] : graph.metadata()) {
    const auto* const list = std::get_if<std::vector<std::string>>(&value);
    members.push_back(
        message("    {}: {}", json_string(key),
                list != nullptr ? json_list(*list, json_string) : json_string(std::get<std::string>(value))));
  }
  if (!members.empty()) return message("  \"metadata\": {{\n{}\n  }},\n", join(members, ",\n"));
  // A file without the key would have these constants migrated.
  return has_table_constants(graph) ? "  \"metadata\": {},\n" : "";
}

}  // namespace

std::string weights_in_head(std::string_view text) {
  const std::string start = first_lines().append(kWeightsLine);
  if (!text.starts_with(start)) return {};
  text.remove_prefix(start.size());
  try {
    return Json::parse(text.substr(0, text.substr(0, 4096).find(",\n"))).text();
  } catch (const JsonError&) {
    return {};
  }
}

std::string write_graph(const Graph& graph, const SaveOptions& options,
                        const std::function<std::string(const NamedTensors&)>& write_weights) {
  const GraphData& data = Access::data(graph);
  if (data.closed || data.parent) fail("a subgraph is saved only with the graph that holds it");
  Ids leaves;
  for (Id id = 0; id < data.variables.size(); ++id) {
    if (!data.variables[id].erased && data.producer(id) == nullptr) leaves.push_back(id);
  }
  WeightWriter weights(options.max_inline_elements);
  std::string text = metadata_lines(graph);
  GraphWriter(data, "  ", weights, text).write(leaves, all_nodes(data), ids_in(data, graph.outputs()));
  text += "}\n";

  std::string head = first_lines();
  if (!weights.tensors().empty())
    head += message("{}{},\n", kWeightsLine, json_string(write_weights(weights.tensors())));
  text.insert(0, head);
  return text;
}

}  // namespace dodiff
