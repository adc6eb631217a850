#pragma once

#include "graph/graph_data.hpp"

namespace dodiff {

// Adds the nodes that compute `dims`, as int64[count]. A name is read from the shape of a variable that has it: one
// of `nearby` if possible. So a plan never has to know what a name stands for.
Variable sizes_variable(GraphData& graph, const Dims& dims, const Variables& nearby);

}  // namespace dodiff
