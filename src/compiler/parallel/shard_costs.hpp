#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace dodiff::compiler {

// Rough nanoseconds on one core. They only choose among ways to run a region.
struct ShardCosts {
  double time = 0;
  // What each further shard adds.
  double each_shard = 0;
  double steps = 0;
  // Of the values that stay inside the region, and of the largest one that is cut.
  double inner_bytes = 0;
  double largest_bytes = 0;

  // The costs of a batch that is `factor` times as large.
  ShardCosts scaled(double factor) const;
  // How many shards a batch of so many units is best run in, or nothing if it is faster as separate steps.
  std::optional<std::int64_t> best_shard_count(std::int64_t units) const;

  // To and from an attribute.
  std::vector<double> as_list() const { return {time, each_shard, steps, inner_bytes, largest_bytes}; }
  static ShardCosts from_list(const std::vector<double>& list) { return {list[0], list[1], list[2], list[3], list[4]}; }
};

}  // namespace dodiff::compiler
