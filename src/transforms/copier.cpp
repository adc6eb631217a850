#include "transforms/copier.hpp"

#include <algorithm>

#include "dodiff/ops/logic.hpp"
#include "graph/builder.hpp"
#include "graph/cell.hpp"
#include "graph/cell_reads.hpp"
#include "graph/inference.hpp"
#include "graph/name_index.hpp"
#include "graph/traversal.hpp"
#include "ops/support/half_precision.hpp"
#include "transforms/accumulators.hpp"

namespace dodiff {

Copier::Copier(GraphData& source, GraphData& target, std::optional<DType> floating_type)
    : replay_(source, target, true), floating_type_(floating_type), stored_(read_cells(source)) {}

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
  find_plain_numbers(leaves, nodes, source.closed ? originals : source.outputs);
  if (floating_type_ && is_half(*floating_type_) && !source.closed) accumulators_ = find_accumulators(source, nodes);
  for (const Id leaf : leaves) {
    if (!is_bound(leaf)) copy_leaf(leaf);
  }
  for (const Id id : nodes) {
    const NodeData& node = source.nodes[id];
    std::vector<Attribute> attributes = replay_.attributes(node);
    for (Attribute& attribute : attributes) {
      if (floating_type_) attribute = converted(attribute);
    }
    if (std::ranges::any_of(node.operands(), [&](Id operand) { return plain_numbers_.contains(operand); })) {
      copy_in_float32(id, std::move(attributes));
    } else {
      replay_.copy_node(id, operands_of(node), std::move(attributes));
    }
    // A batch norm's next statistics have the types of those that it reads.
    for (const Id output : node.outputs()) {
      if (!accumulators_.empty() && replay_[output].dtype() == float32) accumulators_.insert(output);
    }
  }
  return replay_[originals];
}

Variables Copier::operands_of(const NodeData& node) {
  Variables operands = replay_[node.operands()];
  for (std::size_t index = 0; index < operands.size(); ++index) {
    if (!accumulators_.contains(node.inputs[index]) || is_running_statistic(node, index)) continue;
    const std::string name = free_name(operands[index].name() + "_rounded");
    operands[index] = cast(operands[index], converted_type(float32));
    set_name(replay_.target(), operands[index].id(), name);
  }
  return operands;
}

std::string Copier::free_name(std::string name) const {
  while (has_variable(replay_.target(), name)) name += '_';
  return name;
}

void Copier::find_plain_numbers(const Ids& leaves, const Ids& nodes, std::span<const Id> outputs) {
  if (!floating_type_ || !is_half(*floating_type_)) return;
  const GraphData& source = replay_.source();
  for (const Id leaf : leaves) {
    const Tensor& value = source.variables[leaf].facts.value;
    if (is_bound(leaf) || !value.defined() || value.rank() != 0 || !is_floating(value.dtype())) continue;
    if (!identical(converted(value).cast(value.dtype()), value)) plain_numbers_.insert(leaf);
  }
  for (const Id output : outputs) plain_numbers_.erase(output);
  for (const Id id : nodes) {
    const NodeData& node = source.nodes[id];
    if (node.op->has(Trait::elementwise) && !node.op->has(Trait::any_dtype) && node.output_count == 1) continue;
    for (const Id input : node.inputs) plain_numbers_.erase(input);
  }
}

void Copier::copy_in_float32(Id id, std::vector<Attribute> attributes) {
  const NodeData& node = replay_.source().nodes[id];
  const Variable wide = replay_.copy_node(id, ops::widened(replay_[node.operands()]), std::move(attributes)).front();
  if (wide.dtype() != float32) return;
  // The rounded result takes over the name.
  GraphData& target = replay_.target();
  const Variable result = cast(wide, *floating_type_);
  const std::string name = wide.name();
  set_name(target, wide.id(), free_name(name + "_float32"));
  set_name(target, result.id(), name);
  bind(node.first_output, result);
}

void Copier::copy_leaf(Id original) {
  const VariableData& data = replay_.source().variables[original];
  GraphData& target = replay_.target();
  const std::string name = target.scope + data.name;
  const auto stored_value = [&](const Tensor& value) {
    return plain_numbers_.contains(original) || accumulators_.contains(original) ? value.cast(float32)
                                                                                 : converted(value);
  };
  if (data.kind == VariableKind::placeholder) {
    cut_at(original);
  } else if (data.kind == VariableKind::constant) {
    const Tensor value = stored_value(data.facts.value);
    bind(original, add_constant(target, value, has_variable(target, name) ? "" : name));
  } else {
    // Two cells may share a tensor: neither writes in place while the other holds it.
    const Tensor value = stored_value(stored_.at(original));
    const Id copy = add_leaf(target.outermost(), {.name = name,
                                                  .facts = {.type = value.type()},
                                                  .cell = std::make_shared<Cell>(value, data.cell->counts_runs),
                                                  .kind = data.kind});
    target.outermost().variables[copy].cell->is_trained = data.cell->is_trained.load();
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
    Facts facts = graph->variables[inputs.back()].facts;
    facts.contents = body.graph->variables[input].facts.contents;
    graph->variables[inputs.back()].replace_facts(Shared(std::move(facts)));
  }
  Ids outputs = ids_in(*graph, inner.copy(body.outputs));
  graph->closed = true;
  return subgraphs_[&body] = Access::subgraph({graph, std::move(inputs), std::move(outputs)});
}

}  // namespace dodiff
