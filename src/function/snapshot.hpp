#pragma once

#include <memory>
#include <vector>

#include "dodiff/compile.hpp"
#include "graph/freeze_log.hpp"

namespace dodiff::compiler {

// A copy of what a compiled function needs of its graph, which later edits do not reach.
struct Snapshot {
  // Its inputs are the caller's and then one for each cell. Its outputs are the caller's and then the updates.
  SubgraphData function;
  std::vector<std::shared_ptr<Cell>> cells;
  // For each update, its target's place in `cells`.
  std::vector<std::size_t> targets;
  // The constants that it has copied.
  std::vector<FreezeLog::Key> constants;
};

// Throws if the arguments do not make a function. A training step is copied in training mode.
Snapshot take_snapshot(const Variables& inputs, const Variables& outputs, const Updates& updates);

}  // namespace dodiff::compiler
