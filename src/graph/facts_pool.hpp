#pragma once

#include "graph/graph_data.hpp"

// A large graph has few different types and literals, so its variables share their facts.
namespace dodiff {

// Whether any rule would draw the same conclusions from both.
bool same_facts(const Facts& a, const Facts& b);

// These facts, or equal ones that a recent variable of the graph has.
Shared<Facts> pooled(GraphData& graph, Facts facts);

// The facts of a node's only result, if the graph has lately inferred a node like it; else null.
Shared<Facts> recalled_result(GraphData& graph, const NodeData& node);
// Notes the result of a node that has been added. It cannot fail.
void remember_result(GraphData& graph, const NodeData& node);

}  // namespace dodiff
