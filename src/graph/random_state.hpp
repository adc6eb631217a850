#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "graph/graph_data.hpp"

namespace dodiff {

// The state variable of this name is int64[2]: the seed, and a count that each run which reads it moves on.
inline constexpr std::string_view kRandomStateName = "random_state";

// Throws for that name. Any other parameter or state that had it would give the same draws on every run.
void require_storable_name(std::string_view name);

// What a new random op reads: a key that holds the enclosing loops' indices, and a stream that no other op has.
struct RandomSource {
  Variable key;
  std::int64_t stream;
};
RandomSource next_random_source(const Graph& graph);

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

}  // namespace dodiff
