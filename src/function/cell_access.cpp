#include "function/cell_access.hpp"

#include <algorithm>
#include <utility>

namespace dodiff::compiler {
namespace {

// Restores the random state after a failed call. It does not if another call has drawn since, as those draws would
// repeat.
void undo_run(Cell& cell, const Tensor& before) {
  const std::scoped_lock lock(cell.access);
  const auto* then = static_cast<const std::uint64_t*>(before.bytes());
  const auto* now = static_cast<const std::uint64_t*>(cell.value.bytes());
  if (now[0] != then[0] || now[1] != then[1] + 1) return;
  cell.value = before;
  cell.note_change();
}

void shut(Cell& cell) {
  cell.access.lock();
  cell.is_shut = true;
}

}  // namespace

CellTable::CellTable(const std::vector<std::shared_ptr<Cell>>& cells, std::span<const std::size_t> targets) {
  for (const auto& cell : cells) all.push_back({.cell = cell.get(), .place = all.size()});
  for (const std::size_t target : targets) updated.push_back(all[target]);
  std::ranges::sort(all, {}, &Use::cell);
  std::ranges::sort(updated, {}, &Use::cell);
  for (const Use& use : all) {
    if (!std::ranges::binary_search(updated, use.cell, {}, &Use::cell)) only_read.push_back(use.cell);
  }
  // The thread that compiles a function is likely to call it, perhaps first in the middle of a step.
  std::ranges::for_each(only_read, &Cell::note_reader);
}

CellAccess::CellAccess(const CellTable& table) : table_(table) {
  for (const CellTable::Use& use : table_.updated) use.cell->writer.lock();
}

CellAccess::~CellAccess() {
  for (const CellTable::Use& use : table_.updated) {
    if (std::exchange(use.cell->is_shut, false)) use.cell->access.unlock();
  }
  if (random_cell_ != nullptr) undo_run(*random_cell_, random_state_);
  for (const CellTable::Use& use : table_.updated) use.cell->writer.unlock();
}

void CellAccess::read(std::span<Tensor> values) {
  const auto unlock = [](const CellTable* table) {
    for (const CellTable::Use& use : table->all) use.cell->access.unlock();
  };
  std::ranges::for_each(table_.only_read, &Cell::note_reader);
  lock_for_reading(table_.all | std::views::transform(&CellTable::Use::cell));
  const std::unique_ptr<const CellTable, decltype(unlock)> locked(&table_, unlock);
  for (const CellTable::Use& use : table_.all) {
    values[use.place] = use.cell->take_locked();
    if (!use.cell->counts_runs) continue;
    random_cell_ = use.cell;
    random_state_ = values[use.place];
  }
}

void CellAccess::begin_writing() {
  for (const CellTable::Use& use : table_.updated) {
    // Reading the random state changes it, so the step needs the lock even to look at it.
    if (use.cell->counts_runs || !use.cell->has_reader_on_other_thread()) shut(*use.cell);
  }
}

void CellAccess::begin_replacing() {
  for (const CellTable::Use& use : table_.updated) {
    if (!use.cell->is_shut) shut(*use.cell);
  }
}

}  // namespace dodiff::compiler
