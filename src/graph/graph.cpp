#include "dodiff/graph.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/inference_observer.hpp"
#include "graph/literals.hpp"
#include "graph/name_index.hpp"
#include "graph/traversal.hpp"

namespace dodiff {
namespace {

std::string scoped(GraphData& graph, std::string_view name) {
  return name.empty() ? "" : graph.innermost().scope + std::string(name);
}

Tensor owned(Tensor value) { return value.is_unique() ? std::move(value) : value.clone(); }

}  // namespace

NameScope::NameScope(const Graph& graph, std::string_view name)
    : graph_(Access::data(graph).innermost().shared_from_this()), outer_length_(graph_->scope.size()) {
  if (!name.empty()) graph_->scope += std::string(name) + '/';
}

NameScope::~NameScope() { graph_->scope.resize(std::min(outer_length_, graph_->scope.size())); }

Graph::Graph() : data_(std::make_shared<GraphData>()) {}

// What is fed or stored belongs to the outermost graph, even if a lambda asks for it.
Variable Graph::placeholder(std::string_view name, DType dtype, Shape shape) const {
  if (shape.has_rank() &&
      std::ranges::any_of(shape.dims(), [](Dim dim) { return dim.is_static() && dim.size() < 0; })) {
    fail(R"(placeholder "{}" has a negative size in {}; name a size that varies, as in ["batch", 3])", name, shape);
  }
  try {
    require_possible_shape(shape, "it has");
  } catch (const Error&) {
    rethrow_within(message("placeholder \"{}\"", name));
  }
  return add_placeholder(data_->outermost(), {.dtype = dtype, .shape = std::move(shape)}, scoped(*data_, name));
}

Variable Graph::parameter(std::string_view name, Tensor value) const {
  return add_stored(data_->outermost(), VariableKind::parameter, owned(std::move(value)), scoped(*data_, name));
}

Variable Graph::state(std::string_view name, Tensor value) const {
  return add_stored(data_->outermost(), VariableKind::state, owned(std::move(value)), scoped(*data_, name));
}

Variable Graph::constant(std::string_view name, Tensor value) const {
  return add_constant(data_->innermost(), owned(std::move(value)), scoped(*data_, name));
}

Variable Graph::operator[](std::string_view name) const {
  if (const Id found = find_variable(*data_, name); found != kNoId) return Access::variable(*data_, found);
  std::vector<std::string> names;
  for (const Variable& variable : variables()) names.push_back(variable.name());
  fail("the graph has no variable named \"{}\"{}", name, suggestion(name, names));
}

bool Graph::contains(std::string_view name) const { return has_variable(*data_, name); }

Variables Graph::variables() const {
  Variables all;
  for (Id id = 0; id < data_->variables.size(); ++id) {
    if (!data_->variables[id].erased) all.push_back(Access::variable(*data_, id));
  }
  return all;
}

Variables Graph::variables(VariableKind kind) const {
  Variables all;
  for (Id id = 0; const VariableData& variable : data_->variables) {
    if (!variable.erased && variable.kind == kind) all.push_back(Access::variable(*data_, id));
    ++id;
  }
  return all;
}

std::vector<Node> Graph::nodes() const {
  std::vector<Node> all;
  for (const Id node : all_nodes(*data_)) all.push_back(Access::node(*data_, node));
  return all;
}

Variables Graph::outputs() const {
  if (data_->outputs_were_set || !data_->outputs.empty()) return Access::variables(*data_, data_->outputs);
  std::vector<bool> read(data_->variables.size());
  for (const NodeData& node : data_->nodes) {
    for (const Id input : node.inputs) read[input] = true;
  }
  Variables sinks = variables(VariableKind::result);
  std::erase_if(sinks, [&](const Variable& variable) { return read[variable.id()]; });
  return sinks;
}

void Graph::set_outputs(const Variables& outputs) const {
  if (data_->closed) fail("a subgraph cannot be edited");
  Transaction transaction(*data_);
  data_->outputs = ids_in(*data_, with_constants(*data_, outputs));
  transaction.commit();
  data_->outputs_were_set = !outputs.empty();
}

Metadata Graph::metadata() const { return data_->outermost().metadata; }

void Graph::set_metadata(Metadata metadata) const { data_->outermost().metadata = std::move(metadata); }

Graph anonymous_graph() {
  Graph graph;
  Access::data(graph).anonymous = true;
  Access::data(graph).observer = InferenceObserver::current_number();
  return graph;
}

}  // namespace dodiff
