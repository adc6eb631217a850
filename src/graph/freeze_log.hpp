#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff {

// What `freeze` and `thaw` have done to a graph, so that functions compiled before follow a parameter or throw.
class FreezeLog {
 public:
  // Tells a variable from a later one with the same id.
  using Key = std::uint64_t;
  static Key key_of(const GraphData& graph, Id variable) {
    return (Key{graph.variables[variable].generation} << 32U) | variable;
  }
  static const std::shared_ptr<FreezeLog>& of(GraphData& graph);

  // The cell refuses updates from now on. Functions that only read it still see the right value.
  void note_freeze(Key key, const std::shared_ptr<Cell>& cell);
  // The cell that the variable had before it was frozen, if a function still holds it; else null.
  std::shared_ptr<Cell> former_cell(Key key) const;
  void note_thaw(Key key, std::string name, Cell& cell);

 private:
  friend class ConstantWatch;
  struct Thaw {
    Key key;
    std::string name;
  };

  std::unordered_map<Key, std::weak_ptr<Cell>> former_cells_;
  // Functions read these two on any thread.
  mutable std::mutex mutex_;
  std::vector<Thaw> thaws_;
  std::atomic<std::size_t> thaw_count_ = 0;
};

// The constants that a function was compiled with. Its plans have their values built in.
class ConstantWatch {
 public:
  ConstantWatch(std::shared_ptr<const FreezeLog> log, std::vector<FreezeLog::Key> constants);

  // Throws if one of them has been thawed. Any thread may call it.
  void require_still_constant() const;

 private:
  std::shared_ptr<const FreezeLog> log_;
  std::vector<FreezeLog::Key> constants_;
  mutable std::atomic<std::size_t> thaws_seen_;
};

}  // namespace dodiff
