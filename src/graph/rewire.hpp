#pragma once

#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff {

// Input number `input` of `node` is to read `variable`.
struct Wire {
  Id node;
  std::size_t input;
  Id variable;
};

// Throws if the graph is a subgraph, or if a lambda is building one in it.
void require_editable(const GraphData& graph);

// Changes inputs, and infers what follows from them again. Throws, and changes nothing, if that makes a cycle or a
// node that is wrong.
void rewire(GraphData& graph, std::vector<Wire> wires);

}  // namespace dodiff
