#pragma once

#include <cstdint>
#include <functional>

#include "graph/graph_data.hpp"

namespace dodiff {

// While it lives, draws also depend on a loop's index, an int64 scalar that is asked for only if something draws.
class LoopIndexScope {
 public:
  LoopIndexScope(const Graph& graph, std::function<Variable()> index);
  LoopIndexScope(const LoopIndexScope&) = delete;
  LoopIndexScope& operator=(const LoopIndexScope&) = delete;
  ~LoopIndexScope();

 private:
  std::shared_ptr<GraphData> root_;
};

// While it lives, draws depend on `key` instead of the random state and the indices of the loops around it, and their
// streams count from the first keyed one.
class KeyScope {
 public:
  explicit KeyScope(const Variable& key);

 private:
  LoopIndexScope entry_;
};

}  // namespace dodiff
