#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_set>

#include "graph/graph_data.hpp"

// The stored values that stay float32 in a half-precision model: running statistics and the state of optimisers.
namespace dodiff {

// An optimiser names its state "scope/parameter/role". Returns "scope/", or nothing for any other name.
std::string_view optimizer_scope(const GraphData& graph, std::string_view name);

// Whether the node is a batch norm that takes this operand as its running mean or variance.
bool is_running_statistic(const NodeData& node, std::size_t operand);

// The floating state and constants that are the running statistics of `nodes`, or the state of an optimiser.
std::unordered_set<Id> find_accumulators(const GraphData& graph, const Ids& nodes);

}  // namespace dodiff
