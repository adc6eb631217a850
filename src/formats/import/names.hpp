#pragma once

#include <string>

#include "graph/graph_data.hpp"

namespace dodiff {

// `name` if the graph has no such variable, and else one like it that is free.
std::string free_name(const GraphData& graph, std::string name);

// Gives a variable the full name that it has in the file. Another that has this name, made up for it, gives way.
void take_name(const Variable& variable, const std::string& name);

}  // namespace dodiff
