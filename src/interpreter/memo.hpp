#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "dodiff/eval.hpp"
#include "graph/graph_data.hpp"

namespace dodiff {

// The values that eval has computed in one graph, and what they were computed from.
class Memo {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{256} << 20U;

  explicit Memo(const GraphData& graph) : graph_(graph) {}

  // Starts an evaluation: forgets whatever follows from a feed or a cell that has changed since the last.
  void begin(std::span<const Id> fed, const Feeds& feeds);

  // A fed or remembered value, or null.
  const Facts* find(Id variable) const {
    return variable < entries_.size() && entries_[variable].facts.value.defined() ? &entries_[variable].facts : nullptr;
  }
  // Reads these distinct parameters and state for this evaluation, at one moment. It reads nothing and returns false if
  // a remembered result has become stale since begin().
  bool read_cells(const Ids& variables);
  // Keeps a node's results, except for those that are fed. They stay at least until their `reads` are done.
  void store(Id node, std::vector<Facts> results);

  void expect_read(Id variable) { ++entries_[variable].reads_left; }
  void finish_read(Id variable);
  // Ends an evaluation. After one that fails, the memo is of no further use.
  void end();

 private:
  struct Entry {
    Facts facts;
    std::uint32_t reads_left = 0;
    bool fed = false;
    bool listed = false;  // in nodes_, if this is a node's first output, or else in cells_
    bool stale = false;
    bool evicted = false;  // to be dropped after its last read
  };
  struct CellRead {
    Id variable;
    std::uint64_t version;
  };

  void drop(Id variable);
  void forget_what_follows(Ids changed);
  void evict();

  const GraphData& graph_;
  std::deque<Entry> entries_;  // by variable
  Ids fed_;
  std::vector<CellRead> cells_;
  Ids cells_held_;
  Ids effects_;  // the results of nodes with an effect, which the next evaluation computes again
  std::uint64_t cell_changes_ = 0;
  Ids nodes_;  // that have been run, each after those that it reads
  std::deque<Id> oldest_first_;
  std::size_t bytes_ = 0;
};

}  // namespace dodiff
