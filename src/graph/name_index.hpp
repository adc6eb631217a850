#pragma once

#include <string_view>

#include "graph/graph_data.hpp"

// Finding a graph's variables by name. A made-up name ends in its variable's id, as in "add_12", so it needs no entry
// in GraphData::chosen_names. An anonymous graph finds nothing.
namespace dodiff {

// kNoId if there is no such variable.
Id find_variable(const GraphData& graph, std::string_view name);
inline bool has_variable(const GraphData& graph, std::string_view name) { return find_variable(graph, name) != kNoId; }

// Lets a variable be found by this name, which must stay where it is in memory. It must be free.
void index_name(GraphData& graph, std::string_view name, Id variable);
void forget_name(GraphData& graph, std::string_view name);

}  // namespace dodiff
