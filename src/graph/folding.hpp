#pragma once

#include <span>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff {

// The results of a node that does a little arithmetic on known sizes, with their values; or nothing, for any other
// node. `results` is what its shape rule gave. interpreter/folding.cpp defines it.
std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results);

}  // namespace dodiff
