#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "graph/graph_data.hpp"

// What planning computes from constants alone, such as packed or converted weights, is held once for all plans. The
// plans own it, so it is freed with the last of them. Any thread may call these functions.
namespace dodiff::compiler {

// The results of a node whose inputs are all constants. `compute` gives them, or nothing if the node fails. It is not
// called if a plan already holds this node's results for the same inputs.
std::vector<Tensor> shared_results(const GraphData& graph, const NodeData& node,
                                   const std::function<std::vector<Tensor>()>& compute);

// A constant that stands for the result of a node whose one input is a constant.
Variable as_shared_constant(GraphData& graph, const Variable& result);

// The memory that keeping a plan's constant costs. A shared constant counts only the first time that it is asked about.
std::size_t claim_bytes(const Tensor& constant);

}  // namespace dodiff::compiler
