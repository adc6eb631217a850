#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "graph/replay.hpp"
#include "ops/control/subgraph_rules.hpp"

// One view of the subgraphs of branches, loops and counted blocks, for the rewrites that go down into them.
namespace dodiff::ops {

// A subgraph takes a loop's index, the carries, the slices and then the invariants. A branch has only invariants.
struct Nested {
  Subgraph subgraph;
  // For each of its inputs, the node's operand that it comes from. The index has kNoId.
  Ids operands{};
  std::size_t carries = 0;
  std::size_t first_invariant = 0;

  const SubgraphData& data() const { return Access::data(subgraph); }
};

// A cond's two branches, a scan's or a counted block's body, or a while loop's body and then its condition. Any other
// node has none.
std::vector<Nested> nested_of(const NodeData& node);

// Builds what stands for one of those subgraphs, from what stands for its inputs.
using NestedFunction = std::function<Variables(std::size_t which, const Variables& arguments)>;
// Copies such a node with other subgraphs, and returns its results.
Variables rebuild_nested(Replay& replay, const NodeData& node, const NestedFunction& function);

// Whether the node gives its operand's elements in the same order.
bool only_reshapes(const NodeData& node);
// Whether the node is a scatter of slices or of elements.
bool is_scatter(const NodeData& node);

}  // namespace dodiff::ops
