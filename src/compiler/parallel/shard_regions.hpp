#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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
  std::int64_t units = 0;
  // What it reads from outside, and what is read outside. In each, those that are cut come first.
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
};

// Regions start at matmuls and convolutions, and take in all that follows for as long as they can. A region depends
// only on those before it.
std::vector<Region> find_regions(const SubgraphData& function);

// How many shards the region is best run in, or nothing if it is faster as separate steps.
std::optional<std::int64_t> best_shard_count(const GraphData& graph, const Region& region);

}  // namespace dodiff::compiler
