#include "train/adapters/linear_layers.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "dodiff/layers.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "graph/builder.hpp"
#include "graph/producers.hpp"
#include "graph/traversal.hpp"

namespace dodiff::train {
namespace {

// Undefined unless `op` computes the variable.
Variable operand_if(const Variable& variable, const BuiltinOp& op, std::size_t index) {
  return variable.defined() && computed_by(variable, op) != nullptr ? operand_of(variable, index) : Variable();
}

Variables sources_of(const Variable& matrix) {
  Variables sources{matrix};
  for (const NodeData* node = producer_of(matrix); node != nullptr && node->operand_count > 0;) {
    sources.push_back(operand_of(sources.back()));
    node = producer_of(sources.back());
  }
  return sources;
}

// Integers that no scale has been applied to are only a part of a quantised layer, whose result is scaled later.
bool has_real_weights(const Variables& sources) {
  if (sources.back().kind() == VariableKind::result) return false;
  return is_floating(sources.back().dtype()) || std::ranges::any_of(sources, [](const Variable& source) {
           const NodeData* node = producer_of(source);
           return node != nullptr && node->is_any_of(builtin::dequantize, builtin::multiply);
         });
}

std::optional<LinearLayer> as_linear_layer(GraphData& graph, const NodeData& node, const std::vector<bool>& varies) {
  if (!node.is_any_of(builtin::matmul, builtin::linear) || node.origin != kNoId || varies[node.inputs[1]]) return {};
  const TensorType& type = graph.type(node.inputs[1]);
  if (!is_floating(type.dtype) || !type.shape.is_static() || type.shape.rank() != 2) return {};
  const auto flag = [&](std::string_view name) {
    return node.is(builtin::matmul) && node.context().attribute<bool>(name);
  };
  LinearLayer layer{.result = Access::variable(graph, node.first_output),
                    .input = Access::variable(graph, node.inputs[0]),
                    .matrix_sources = sources_of(Access::variable(graph, node.inputs[1])),
                    .is_transposed = flag("transpose_b")};
  const std::string stored = layer.matrix_sources.back().name();
  if (stored.ends_with(kAdapterDown) || stored.ends_with(kAdapterUp)) return {};
  return flag("transpose_a") || !has_real_weights(layer.matrix_sources) ? std::nullopt : std::optional(layer);
}

}  // namespace

Variable LinearLayer::with_matrix(const Variable& operand) const {
  const Node node = result.node();
  Variables operands = node.inputs();
  operands[1] = operand;
  return apply_op(node.op().name, operands, node.attributes());
}

std::vector<LinearLayer> linear_layers(const Graph& graph) {
  GraphData& data = Access::data(graph);
  std::vector<bool> varies(data.variables.size());
  for (const VariableKind kind : {VariableKind::placeholder, VariableKind::state}) {
    for (const Variable& variable : graph.variables(kind)) varies[variable.id()] = true;
  }
  std::vector<LinearLayer> layers;
  for (const Id id : all_nodes(data)) {
    const NodeData& node = data.nodes[id];
    const bool reads_varying = std::ranges::any_of(node.inputs, [&](Id input) { return varies[input]; });
    for (const Id output : node.outputs()) varies[output] = reads_varying;
    if (std::optional<LinearLayer> layer = as_linear_layer(data, node, varies)) layers.push_back(std::move(*layer));
  }
  return layers;
}

// The scale is applied where the rows are shortest.
Variable with_adapter(const LinearLayer& layer, const Variable& down, const Variable& up, double scale,
                      double dropout) {
  const Variable wide = cast(layer.input, down.dtype());
  const Variable reduced = matmul(dropout > 0 ? layers::dropout(wide, dropout) : wide, down, {.transpose_b = true});
  const Variable factor = down.graph().constant(Tensor::full(down.dtype(), {}, scale));
  const Variable change = matmul(apply_op("multiply", {reduced, factor}), up, {.transpose_b = true});
  return layer.with_matrix(layer.matrix()) + cast(change, layer.result.dtype());
}

std::vector<AdaptedLayer> adapted_layers(const Graph& graph) {
  GraphData& data = Access::data(graph);
  std::map<Id, LinearLayer> layers;
  for (const LinearLayer& layer : linear_layers(graph)) layers.emplace(layer.result.id(), layer);
  std::vector<AdaptedLayer> adapted;
  for (const Id id : all_nodes(data)) {
    const NodeData& node = data.nodes[id];
    if (!node.is(builtin::add) || !layers.contains(node.inputs[0])) continue;
    const Variable term = Access::variable(data, node.inputs[1]);
    const Variable change = operand_if(term, builtin::cast, 0).defined() ? operand_if(term, builtin::cast, 0) : term;
    const Variable scaled = operand_if(change, builtin::matmul, 0);
    const AdaptedLayer found{.layer = layers.at(node.inputs[0]),
                             .result = Access::variable(data, node.first_output),
                             .down = operand_if(operand_if(scaled, builtin::multiply, 0), builtin::matmul, 1),
                             .up = operand_if(change, builtin::matmul, 1),
                             .scale = operand_if(scaled, builtin::multiply, 1)};
    // Any other sum of products does not read matrices of these names in these places.
    if (found.down.defined() && found.down.name().ends_with(kAdapterDown) && found.up.name().ends_with(kAdapterUp) &&
        found.scale.kind() == VariableKind::constant) {
      adapted.push_back(found);
    }
  }
  return adapted;
}

}  // namespace dodiff::train
