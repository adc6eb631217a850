#include "graph/graph_data.hpp"

#include "base/message.hpp"

namespace dodiff {

template <class T>
void Shared<T>::release(const T& value) noexcept {
  const auto& counted = static_cast<const Counted&>(value);
  if (counted.owners.fetch_sub(1, std::memory_order_acq_rel) == 1) delete &counted;
}
template class Shared<std::string>;
template class Shared<Facts>;

VariableData::VariableData(const Shared<std::string>& own_name, const Shared<Facts>& own_facts, VariableKind own_kind)
    : name(Shared<std::string>::retain(*own_name)), facts(Shared<Facts>::retain(*own_facts)), kind(own_kind) {}

VariableData::VariableData(const VariableData& other, const std::string& own_name, const Facts& own_facts) noexcept
    : name(Shared<std::string>::retain(own_name)),
      facts(Shared<Facts>::retain(own_facts)),
      cell(other.cell),
      node(other.node),
      generation(other.generation),
      kind(other.kind),
      erased(other.erased),
      captured(other.captured) {}

VariableData::VariableData(const VariableData& other) noexcept : VariableData(other, other.name, other.facts) {}

// A reference cannot be assigned, so the record is made again in its place.
VariableData& VariableData::operator=(const VariableData& other) noexcept {
  if (this == &other) return *this;
  std::destroy_at(this);
  std::construct_at(this, other);
  return *this;
}

VariableData::~VariableData() {
  Shared<std::string>::release(name);
  Shared<Facts>::release(facts);
}

void VariableData::replace(const Shared<std::string>& new_name, const Shared<Facts>& new_facts) noexcept {
  *this = VariableData(*this, *new_name, *new_facts);
}

GraphData& GraphData::innermost() {
  GraphData* graph = this;
  while (graph->open_child != nullptr) graph = graph->open_child;
  return *graph;
}

GraphData& GraphData::outermost() {
  GraphData* graph = this;
  while (graph->parent) graph = graph->parent.get();
  return *graph;
}

GraphData& Access::graph_of(const Variable& variable) {
  if (!variable.graph_) {
    if (!variable.defined()) fail("a Variable is used that was never given a value");
    fail("the literal {} has no graph or type here; combine it with a variable, or use Graph::constant", variable);
  }
  GraphData& graph = *variable.graph_;
  const VariableData* data = variable.id_ < graph.variables.size() ? &graph.variables[variable.id_] : nullptr;
  if (data == nullptr || data->generation > variable.generation_) {
    fail("a variable is used that has been removed from its graph");
  }
  if (data->erased) fail("variable \"{}\" has been removed from its graph", data->name);
  return graph;
}

VariableData& Access::data(const Variable& variable) { return graph_of(variable).variables[variable.id_]; }

NodeData& Access::data(const Node& node) {
  GraphData& graph = *node.graph_;
  if (node.id_ >= graph.nodes.size() ||
      graph.variables[graph.nodes[node.id_].first_output].generation > node.generation_) {
    fail("a node is used that has been removed from its graph");
  }
  NodeData& data = graph.nodes[node.id_];
  if (data.op == nullptr) {
    fail("node \"{}\" has been removed from its graph", node.graph_->variables[data.first_output].name);
  }
  return data;
}

const SubgraphData& Access::data(const Subgraph& subgraph) {
  if (!subgraph.data_) fail("a Subgraph is used that was never given a value");
  return *subgraph.data_;
}

Variable Access::variable(GraphData& graph, Id id) {
  Variable result;
  result.graph_ = graph.shared_from_this();
  result.id_ = id;
  result.generation_ = graph.generation;
  return result;
}

Node Access::node(GraphData& graph, Id id) {
  Node result;
  result.graph_ = graph.shared_from_this();
  result.id_ = id;
  result.generation_ = graph.generation;
  return result;
}

Subgraph Access::subgraph(SubgraphData data) {
  Subgraph result;
  result.data_ = std::make_shared<const SubgraphData>(std::move(data));
  return result;
}

Ids ids_in(const GraphData& graph, const Variables& variables) {
  Ids ids;
  ids.reserve(variables.size());
  for (const Variable& variable : variables) {
    if (&Access::graph_of(variable) != &graph) fail("{} belongs to another graph", variable);
    ids.push_back(variable.id());
  }
  return ids;
}

std::string describe_node(const GraphData& graph, const NodeData& node) {
  return message("{} \"{}\"", node.op->name, graph.variables[node.first_output].name);
}

}  // namespace dodiff
