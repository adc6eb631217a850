#include "base/message.hpp"
#include "graph/cell.hpp"
#include "graph/inference.hpp"
#include "graph/name_index.hpp"
#include "graph/traversal.hpp"

namespace dodiff {
namespace {

void verify_variable(const GraphData& graph, Id id) {
  const VariableData& variable = graph.variables[id];
  if (!graph.anonymous && find_variable(graph, variable.name) != id) fail("its name does not lead to it");
  const bool stored = variable.kind == VariableKind::parameter || variable.kind == VariableKind::state;
  if (stored != static_cast<bool>(variable.cell)) fail("its storage does not fit its kind");
  if (stored && variable.cell->type() != variable.facts.type) fail("its value has another type");
  if (variable.kind == VariableKind::constant && !variable.facts.value.defined()) fail("it has no value");
  const NodeData* node = graph.producer(id);
  if ((variable.kind == VariableKind::result) != (node != nullptr)) fail("its node does not fit its kind");
  if (node != nullptr && id - node->first_output >= node->output_count) fail("its node does not compute it");
}

// Unless an edit has said otherwise, every walk counts on nodes reading only earlier ones.
void verify_order(const GraphData& graph) {
  for (Id id = 0; !graph.reordered && id < graph.nodes.size(); ++id) {
    for (const Id input : graph.nodes[id].inputs) {
      const Id producer = graph.variables[input].node;
      if (producer == kNoId || producer < id) continue;
      fail("{} reads its own result, or a later one", describe_node(graph, graph.nodes[id]));
    }
  }
}

void verify_node(const GraphData& graph, const NodeData& node) {
  for (const Id input : node.inputs) {
    if (graph.variables[input].erased) fail("it reads \"{}\", which was removed", graph.variables[input].name);
  }
  const std::vector<Facts> results = infer_node(graph, node);
  if (results.size() != node.output_count) fail("it has {} results, not {}", node.output_count, results.size());
  for (const Id output : node.outputs()) {
    const TensorType& inferred = results[output - node.first_output].type;
    if (inferred != graph.type(output)) fail("its result is noted as {}, but is {}", graph.type(output), inferred);
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() == AttributeKind::subgraph) {
      Access::graph(*Access::data(attribute.as<Subgraph>()).graph).verify();
    }
  }
}

}  // namespace

void Graph::verify() const {
  for (Id id = 0; id < data_->variables.size(); ++id) {
    try {
      if (!data_->variables[id].erased) verify_variable(*data_, id);
    } catch (const Error&) {
      rethrow_within(message("variable \"{}\"", data_->variables[id].name));
    }
  }
  verify_order(*data_);
  for (const Id id : all_nodes(*data_)) {
    try {
      verify_node(*data_, data_->nodes[id]);
    } catch (const Error&) {
      rethrow_within(describe_node(*data_, data_->nodes[id]));
    }
  }
}

}  // namespace dodiff
