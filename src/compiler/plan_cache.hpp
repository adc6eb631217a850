#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/pipeline.hpp"

namespace dodiff::compiler {

// The plans of one function and of its remainders, by the types and the sizes that they were given. Any thread may
// use it, and finding a plan allocates nothing.
class PlanCache {
 public:
  // `updated` is as for plan_segment.
  PlanCache(SubgraphData function, std::vector<std::size_t> updated, std::size_t most_bytes);

  const std::shared_ptr<const Remainder>& whole() const { return whole_; }
  std::size_t most_bytes() const { return most_bytes_; }

  std::shared_ptr<const Segment> find(const std::shared_ptr<const Remainder>& part, std::span<const Tensor> arguments);
  // Checks the arguments and plans, keeping nothing.
  Segment plan(const Remainder& part, const std::vector<Facts>& arguments) const;

 private:
  struct Entry {
    std::size_t hash;
    std::shared_ptr<const Remainder> part;
    std::vector<Facts> arguments;
    std::shared_ptr<const Segment> segment;
    std::size_t bytes;
  };
  using Entries = std::list<Entry>;

  std::shared_ptr<const Segment> find_kept(std::size_t hash, const Remainder& part, std::span<const Tensor> arguments);
  bool is_overfull() const;
  void keep(Entry entry);

  std::shared_ptr<const Remainder> whole_;
  std::vector<std::size_t> updated_;
  std::size_t most_bytes_;
  // The inputs before the cells, which come last and whose types never change.
  std::size_t key_inputs_ = 0;

  std::mutex lock_;
  Entries latest_first_;
  std::unordered_multimap<std::size_t, Entries::iterator> by_hash_;
  std::size_t bytes_ = 0;
  // The cache grows past this only by plans that it dropped and had to make again, so shapes that never come back
  // cost little memory.
  std::size_t earned_bytes_ = std::size_t{16} << 20U;
  std::vector<std::size_t> dropped_;  // the hashes of the latest, in a ring
  std::size_t drops_ = 0;
};

}  // namespace dodiff::compiler
