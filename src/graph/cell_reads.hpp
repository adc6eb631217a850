#pragma once

#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"

// Reading several parameters and state at one moment, so that another thread's step is seen whole or not at all.
namespace dodiff {

// Locks the cells of these distinct variables for reading.
std::vector<std::unique_lock<std::mutex>> lock_cells(const GraphData& graph, std::span<const Id> variables);

// The value of every parameter and state of the graph.
std::unordered_map<Id, Tensor> read_cells(const GraphData& graph);

}  // namespace dodiff
