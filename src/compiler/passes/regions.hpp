#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "compiler/passes/rewriter.hpp"

// Sets of nodes that a pass replaces by one node each.
namespace dodiff::compiler {

// Groups the nodes of each kind into as few regions as it can, such that no path leaves a region and comes back.
// `kinds` is by node, and kNoId for one that joins no region. A region's nodes are in the function's order.
std::vector<Ids> group_by_kind(const SubgraphData& function, const Ids& kinds);

// The variables that cross the edge of a region, in the order in which its nodes have them. Constants do not.
struct RegionEdge {
  Ids inputs{};
  Ids outputs{};
};
std::vector<RegionEdge> edges_of(const SubgraphData& function, std::span<const Ids> regions);

// Builds the function again in its old order, except that a region stands where its last node did, and that whatever
// reads a region waits for it. `add` gets a region's number, and binds its outputs.
void replace_regions(SubgraphData& function, std::span<const Ids> regions,
                     const std::function<void(Rewriter&, std::size_t)>& add);

}  // namespace dodiff::compiler
