#pragma once

#include <functional>

#include "graph/replay.hpp"

// Searching and editing a node together with the nodes of its subgraphs.
namespace dodiff {

// Whether the node, or a node at any depth of its subgraphs, passes the test.
bool holds_node(const NodeData& node, bool (*test)(const NodeData&));

// Whether running the node may run an op with Trait::has_effect.
bool has_effect(const NodeData& node);

// Returns a copy of the subgraph. `copy_node` must copy each node with the replay, or bind its outputs.
Subgraph edited_copy(const Subgraph& subgraph, const std::function<void(Replay& replay, Id node)>& copy_node);

// Removes the print nodes from the subgraphs among a node's `attributes`, for a derivative that runs them again. The
// rule of a custom gradient runs only in a derivative, and keeps its own.
void remove_prints(const NodeData& node, std::vector<Attribute>& attributes);

}  // namespace dodiff
