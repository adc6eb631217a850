#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// How a node is done a shard at a time, where each shard takes the same fraction of one axis of some operands.
struct Sharding {
  // In place of an axis: an input that every shard reads whole, and an output that is the sum of the shards' results.
  static constexpr std::int64_t kWhole = -1;
  static constexpr std::int64_t kSummed = -2;

  Sizes inputs;
  Sizes outputs;
};

// The sharding that follows from cutting that axis of that input, if the node has one.
std::optional<Sharding> sharding_of(const GraphData& graph, const NodeData& node, std::size_t input, std::int64_t axis);

// The node's attributes for a shard whose first output has these sizes.
std::vector<Attribute> shard_attributes(const NodeData& node, const Sizes& output);

// The multiply-adds of a matmul or a convolution, and 0 for any other node.
double multiply_adds(const GraphData& graph, const NodeData& node);

}  // namespace dodiff::compiler
