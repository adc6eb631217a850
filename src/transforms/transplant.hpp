#pragma once

#include <vector>

#include "graph/graph_data.hpp"

// Changing how a variable is computed, while it keeps its handle and its name.
namespace dodiff {

// What a node is to do, apart from where its results go.
struct Transplant {
  Id node;
  NodeData data;
};

// Makes `result`, the one result of its node, equal `replacement`. If that is a variable from `first_new` on, its node
// is copied, so it may be erased afterwards.
Transplant transplant_for(GraphData& graph, const Variable& result, const Variable& replacement, Id first_new);
// Changes all the nodes, or throws and changes none. Returns what they now read.
Variables perform_transplants(GraphData& graph, std::vector<Transplant> transplants);

// Erases the results and constants among the candidates, which go by id, if nothing else reads them.
void erase_unread(GraphData& graph, const std::vector<bool>& candidates);

}  // namespace dodiff
