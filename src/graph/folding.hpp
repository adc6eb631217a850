#pragma once

#include <span>
#include <vector>

#include "graph/graph_data.hpp"

// Values that can be had before a graph runs. interpreter/folding.cpp defines these.
namespace dodiff {

// Whether Facts::contents holds only numbers.
bool has_known_contents(const Facts& facts);
// The value, or else those numbers, or else no tensor.
Tensor known_value(const Facts& facts);

// The node's results, from a tensor for each input. Nothing if a tensor is missing, if the node holds a subgraph, which
// may never end, if it has an effect, or if it fails, which is an error only if it ever runs.
std::vector<Tensor> run_early(GraphData& graph, Id node, const std::vector<Tensor>& inputs);

// The results of a node that does a little arithmetic on known sizes, with their values; or nothing, for any other
// node. `results` is what its shape rule gave.
std::vector<Facts> fold_sizes(GraphData& graph, Id node, std::span<const Facts* const> inputs,
                              const std::vector<Facts>& results);

}  // namespace dodiff
