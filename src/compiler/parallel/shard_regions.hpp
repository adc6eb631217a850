#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/parallel/shard_costs.hpp"
#include "compiler/parallel/shard_rules.hpp"

namespace dodiff::compiler {

// Nodes that can be done one shard of a batch at a time, with nothing outside them in between.
struct Region {
  struct Operand {
    Id variable;
    std::int64_t axis;  // as in AxisMap
    bool is_cut() const { return axis >= 0; }
    auto operator<=>(const Operand&) const = default;
  };

  Ids nodes{};
  std::vector<AxisMap> shardings{};  // of each node
  // Every axis that is cut has a multiple of this many positions.
  Dim units = 0;
  // What it reads from outside, and what is read outside. In each, those that are cut come first.
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
};

// Regions start at matmuls and convolutions, and take in all that follows for as long as they can. A region depends
// only on those before it.
std::vector<Region> find_regions(const SubgraphData& function);

// The costs of a region at its typical sizes.
ShardCosts costs_of(const GraphData& graph, const Region& region);

}  // namespace dodiff::compiler
