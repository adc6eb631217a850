#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/cell.hpp"

namespace dodiff::compiler {

// The cells of a function, in the order in which every function takes their locks.
struct CellTable {
  struct Use {
    Cell* cell;
    std::size_t place;  // among the cells as they were given
  };
  CellTable(const std::vector<std::shared_ptr<Cell>>& cells, std::span<const std::size_t> targets);

  std::vector<Use> all;
  std::vector<Use> updated;
  std::vector<Cell*> only_read;
};

// One call's hold on its cells. Steps that update the same cell take turns, and a reader sees all of a step's
// updates or none.
class CellAccess {
 public:
  explicit CellAccess(const CellTable& table);
  CellAccess(const CellAccess&) = delete;
  CellAccess& operator=(const CellAccess&) = delete;
  ~CellAccess();

  // Takes every cell's value at one moment.
  void read(std::span<Tensor> values);
  // Shuts readers out of the updated cells that no other thread reads. The call may write over their tensors, for
  // which it asks Cell::is_shut.
  void begin_writing();
  // Shuts readers out of all updated cells, whose tensors may then be replaced, until this is destroyed.
  void begin_replacing();
  // The call has succeeded.
  void finish() { random_cell_ = nullptr; }

 private:
  const CellTable& table_;
  // The random state moves on as it is read, so a call that does not finish puts back what it found.
  Cell* random_cell_ = nullptr;
  Tensor random_state_;
};

}  // namespace dodiff::compiler
