#pragma once

#include <optional>

#include "graph/graph_data.hpp"
#include "transforms/idioms/idiom.hpp"

// Exporters spell GELU, norms, rotary embeddings, softmax and attention out in small ops. The differentiator and the
// compiler use the fused op in their place; the graph's own nodes are never changed.
namespace dodiff {

// The idiom that `node` ends, if any. It takes a bounded time, whatever the graph.
std::optional<Idiom> match_idiom(const GraphData& graph, const NodeData& node);

// The variables, constants too, between the idiom's inputs and the result of `node`: the fused op passes them by.
Ids interior_of(const GraphData& graph, const NodeData& node, const Idiom& idiom);

}  // namespace dodiff
