#include "compiler/parallel/shard_costs.hpp"

#include <algorithm>

#include "compiler/tuning.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::compiler {

ShardCosts ShardCosts::scaled(double factor) const {
  return {time * factor, each_shard, steps, inner_bytes * factor, largest_bytes * factor};
}

std::optional<std::int64_t> ShardCosts::best_shard_count(std::int64_t units) const {
  if (steps < 2 || time < tuning::kLeastShardedNanoseconds) return std::nullopt;
  std::int64_t shards = std::clamp<std::int64_t>(kernels::Blocks::worthwhile(time / steps), 2, tuning::kUsualShards);
  // The threads need not meet after each step, and values that stay inside never leave the cache.
  const double saved =
      ((steps - 1) * tuning::kMeetingNanoseconds) + (std::max(inner_bytes, -time) * tuning::kLeavingCachePerByte);
  const auto cost = [&](std::int64_t count) { return static_cast<double>(count) * each_shard; };
  // Shards of unequal sizes leave a thread waiting.
  const double idle = time * static_cast<double>(units % 2) / static_cast<double>(std::max(units, shards));
  if (shards > units || cost(shards) + idle > saved) return std::nullopt;
  for (; 2 * shards <= std::min(units, tuning::kMostShards); shards *= 2) {
    const bool fits_cache = largest_bytes / static_cast<double>(shards) <= tuning::kCachedShardBytes;
    if (cost(2 * shards) > time * (fits_cache ? tuning::kMostShardOverhead : tuning::kMostOverheadToFitCache)) break;
  }
  return shards;
}

}  // namespace dodiff::compiler
