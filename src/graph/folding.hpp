#pragma once

#include <span>
#include <vector>

#include "graph/graph_data.hpp"

// Values that can be had before a graph runs. interpreter/folding.cpp defines these.
namespace dodiff {

// Whether Facts::contents holds only numbers, and those as a tensor.
bool has_known_contents(const Facts& facts);
Tensor contents_as_tensor(const Facts& facts);

// The results of a node that does a little arithmetic on known sizes, with their values; or nothing, for any other
// node. `results` is what its shape rule gave.
std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results);

}  // namespace dodiff
