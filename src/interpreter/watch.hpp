#pragma once

#include <span>

#include "dodiff/eval.hpp"
#include "graph/graph_data.hpp"

namespace dodiff {

// Shows a node that has just run to the listener, and then checks its results if the options ask for that.
void watch(const EvalOptions& options, GraphData& graph, Id node, std::span<const Facts* const> inputs,
           std::span<const Facts> outputs);

}  // namespace dodiff
