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

// Changes inputs, and infers what follows from them again. Throws, and changes nothing, if that makes a cycle or a
// node that is wrong.
void rewire(GraphData& graph, std::vector<Wire> wires);

}  // namespace dodiff
