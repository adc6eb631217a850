#include "compiler/parallel/shard_rules.hpp"

#include <algorithm>

#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/symbolic.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {

std::optional<AxisMap> axis_map_of(const GraphData& graph, const NodeData& node, std::size_t input, std::int64_t axis) {
  if ((!node.op->loop && !node.op->map_axis) || node.op->has(Trait::has_effect)) return std::nullopt;
  const NodeView view(graph, node);
  const AxisContext op(view.context(), view.outputs(), input, axis);
  std::optional<AxisMap> map;
  try {
    map = node.op->loop ? op.broadcasting() : node.op->map_axis(op);
  } catch (const NotYetKnown&) {
    return std::nullopt;
  }
  const auto can_be_cut = [&](Id variable, std::int64_t along) {
    const Shape& shape = graph.type(variable).shape;
    return along < 0 || (along < shape.rank() && shape.element_count() != 0);
  };
  if (!map || !std::ranges::equal(node.inputs, map->inputs, can_be_cut) ||
      !std::ranges::equal(node.outputs(), map->outputs, can_be_cut) || map->inputs[input] != axis) {
    return std::nullopt;
  }
  return map;
}

std::vector<Attribute> part_attributes(const NodeData& node, const AxisMap& map, const Dims& output) {
  std::vector<Attribute> attributes = node.attributes;
  if (!map.shape_attribute.empty()) attributes[attribute_index(*node.op, map.shape_attribute)] = Integers(output);
  return attributes;
}

double multiply_adds(const GraphData& graph, const NodeData& node) {
  if (!node.op->multiply_adds) return 0;
  const TypicalView view(graph, node);
  return node.op->multiply_adds(view.context(), view.outputs());
}

}  // namespace dodiff::compiler
