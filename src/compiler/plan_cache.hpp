#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/hash.hpp"
#include "compiler/plan_family.hpp"
#include "compiler/planner.hpp"
#include "compiler/tuning.hpp"

namespace dodiff::compiler {

// The plans of one function and of its stages, by the types and the sizes that they were given. Any thread may
// use it, and finding a plan allocates nothing.
class PlanCache {
 public:
  // `updated` is as for plan_segment, and `precision` is CompileOptions::precision.
  PlanCache(SubgraphData function, std::vector<std::size_t> updated, std::size_t most_bytes, DType precision);

  const std::shared_ptr<const Stage>& whole() const { return whole_; }
  std::size_t most_bytes() const { return most_bytes_; }

  // The first segment of a call.
  std::shared_ptr<const Segment> find(std::span<const Tensor> arguments);
  // The segment for one stage of what `earlier` left. `count` is how many the call needs, with this one.
  std::shared_ptr<const Segment> find(const Segment& earlier, std::size_t stage, std::span<const Tensor> arguments,
                                      std::size_t count);
  // The first segment for the whole function's arguments, as a call would get it. The cache does not keep it.
  Segment plan(const std::vector<Facts>& arguments);
  // The function for these arguments after one of the passes, or after all.
  SubgraphData after_pass(const std::vector<Facts>& arguments, std::string_view pass);

 private:
  struct Entry {
    std::size_t hash;
    std::shared_ptr<const Stage> part;
    // The element type, the rank and the sizes of each argument, and those that the plan has as values.
    Sizes types;
    std::vector<Tensor> values;
    std::shared_ptr<const Segment> segment;
    std::size_t bytes;
  };
  using Entries = std::list<Entry>;

  std::shared_ptr<const Segment> find_or_plan(const std::shared_ptr<const Stage>& part, Hash hash,
                                              std::span<const Tensor> arguments, std::size_t count);
  std::shared_ptr<const Segment> find_kept(std::size_t hash, const Stage& part, std::span<const Tensor> arguments);
  std::optional<Sizes> symbols_of(const Sizes& types);
  std::optional<Sizes> symbols_of(const std::vector<Facts>& arguments);
  Segment plan_on_numbers(const Stage& part, const std::vector<Facts>& arguments) const;
  bool is_overfull() const;
  void keep(Entry entry, std::size_t count);

  std::shared_ptr<const Stage> whole_;
  std::vector<std::size_t> updated_;
  std::size_t most_bytes_;
  DType precision_;
  // The inputs before the cells, which come last and whose types never change.
  std::size_t key_inputs_ = 0;

  // None if no input has a named size, or if one has no known rank.
  std::unique_ptr<PlanFamily> family_;
  // Whether the size of some input is an expression of names, which the family does not check.
  bool has_related_sizes_ = false;

  std::mutex lock_;
  Entries latest_first_;
  std::unordered_multimap<std::size_t, Entries::iterator> by_hash_;
  std::size_t bytes_ = 0;
  // The cache grows past these only by plans that it dropped and had to make again, so shapes that never come back
  // cost little memory.
  std::size_t earned_bytes_ = tuning::kFirstCacheBytes;
  std::size_t earned_plans_ = tuning::kFirstCachePlans;
  // The most plans that one call has needed. The cache never holds fewer.
  std::size_t plans_per_call_ = 1;
  // The hashes of dropped plans, in buckets with the latest first. It is empty until the first drop.
  std::vector<std::array<std::size_t, 8>> dropped_;
};

}  // namespace dodiff::compiler
