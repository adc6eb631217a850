#include "transforms/copier.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/cell.hpp"
#include "graph/inference.hpp"
#include "graph/traversal.hpp"

namespace dodiff {

Copier::Copier(GraphData& source, GraphData& target, std::optional<DType> floating_type)
    : replay_(source, target, true), floating_type_(floating_type) {}

Variable Copier::cut_at(Id original) {
  if (is_bound(original)) return replay_[original];
  const VariableData& data = replay_.source().variables[original];
  GraphData& target = replay_.target();
  Variable copy = add_placeholder(target.outermost(),
                                  {.dtype = converted_type(data.facts.type.dtype), .shape = data.facts.type.shape},
                                  target.scope + data.name);
  bind(original, copy);
  return copy;
}

Variables Copier::copy(std::span<const Id> originals) {
  const GraphData& source = replay_.source();
  const Ids nodes = nodes_needed(source, originals, [this](Id variable) { return is_bound(variable); });
  Ids leaves(originals.begin(), originals.end());
  for (const Id node : nodes)
    leaves.insert(leaves.end(), source.nodes[node].inputs.begin(), source.nodes[node].inputs.end());
  std::erase_if(leaves, [&](Id variable) { return source.variables[variable].node != kNoId; });
  std::ranges::sort(leaves);
  for (const Id leaf : leaves) {
    if (!is_bound(leaf)) copy_leaf(leaf);
  }
  for (const Id id : nodes) {
    const NodeData& node = source.nodes[id];
    std::vector<Attribute> attributes = replay_.attributes(node);
    for (Attribute& attribute : attributes) {
      if (floating_type_) attribute = converted(attribute);
    }
    replay_.copy_node(id, replay_[node.operands()], std::move(attributes));
  }
  return replay_[originals];
}

void Copier::copy_leaf(Id original) {
  const VariableData& data = replay_.source().variables[original];
  GraphData& target = replay_.target();
  const std::string name = target.scope + data.name;
  if (data.kind == VariableKind::placeholder) {
    cut_at(original);
  } else if (data.kind == VariableKind::constant) {
    bind(original, add_constant(target, converted(data.facts.value), target.names.contains(name) ? "" : name));
  } else {
    // Two cells may share a tensor: neither writes in place while the other holds it.
    const Tensor value = converted(data.cell->read());
    const Id copy = add_leaf(target.outermost(), {.name = name,
                                                  .facts = {.type = value.type()},
                                                  .cell = std::make_shared<Cell>(value, data.cell->counts_runs),
                                                  .kind = data.kind});
    bind(original, Access::variable(target.outermost(), copy));
  }
}

DType Copier::converted_type(DType dtype) const { return is_floating(dtype) ? floating_type_.value_or(dtype) : dtype; }

Tensor Copier::converted(const Tensor& value) const {
  return converted_type(value.dtype()) == value.dtype() ? value : value.cast(converted_type(value.dtype()));
}

Attribute Copier::converted(const Attribute& attribute) {
  if (attribute.kind() == AttributeKind::type) return converted_type(attribute.as<DType>());
  if (attribute.kind() == AttributeKind::subgraph) return converted(attribute.as<Subgraph>());
  if (attribute.kind() != AttributeKind::types) return attribute;
  std::vector<DType> types = attribute.as<std::vector<DType>>();
  for (DType& dtype : types) dtype = converted_type(dtype);
  return types;
}

Subgraph Copier::converted(const Subgraph& subgraph) {
  const SubgraphData& body = Access::data(subgraph);
  if (const auto found = subgraphs_.find(&body); found != subgraphs_.end()) return found->second;
  const auto graph = std::make_shared<GraphData>();
  Copier inner(*body.graph, *graph, floating_type_);
  Ids inputs;
  for (const Id input : body.inputs) {
    inputs.push_back(inner.cut_at(input).id());
    graph->variables[inputs.back()].facts.contents = body.graph->variables[input].facts.contents;
  }
  Ids outputs = ids_in(*graph, inner.copy(body.outputs));
  graph->closed = true;
  return subgraphs_[&body] = Access::subgraph({graph, std::move(inputs), std::move(outputs)});
}

}  // namespace dodiff
