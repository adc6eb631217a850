#pragma once

#include <string>

#include "graph/graph_data.hpp"

namespace dodiff {

// A function as text, one node a line, with its subgraphs indented below their nodes. Variables go by their ids, since
// the names in a graph of the compiler's are not unique.
std::string listing(const SubgraphData& function, const std::string& indent = "");

}  // namespace dodiff
