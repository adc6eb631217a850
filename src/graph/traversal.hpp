#pragma once

#include <functional>
#include <span>

#include "graph/graph_data.hpp"

namespace dodiff {

// The nodes from which `outputs` are computed, each after those that it reads, and otherwise in the order in which
// they were added. The search does not go behind a variable for which `is_given` holds. Throws on a cycle.
Ids nodes_needed(const GraphData& graph, std::span<const Id> outputs, const std::function<bool(Id)>& is_given = {});

// Every node that is not erased, in such an order.
Ids all_nodes(const GraphData& graph);

// How many nodes and outputs read each variable.
std::vector<std::uint32_t> count_reads(const SubgraphData& function);

}  // namespace dodiff
