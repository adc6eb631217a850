#pragma once

#include <string>

#include "dodiff/graph.hpp"

namespace dodiff {

// The first of "adam", "adam_2", "adam_3" and so on that is not a name scope of the graph, at any depth.
std::string unused_scope(const Graph& graph, const std::string& stem);

}  // namespace dodiff
