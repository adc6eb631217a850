#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph_data.hpp"

// What an op's record says about computing one of its nodes in parts.
namespace dodiff::compiler {

// The map that follows from splitting that axis of that input, if the node has one.
std::optional<AxisMap> axis_map_of(const GraphData& graph, const NodeData& node, std::size_t input, std::int64_t axis);

// The node's attributes for a part whose first output has these sizes.
std::vector<Attribute> part_attributes(const NodeData& node, const AxisMap& map, const Dims& output);

// OpDef::multiply_adds, or 0 for an op that has no such rule.
double multiply_adds(const GraphData& graph, const NodeData& node);

}  // namespace dodiff::compiler
