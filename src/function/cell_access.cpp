#include "function/cell_access.hpp"

#include <algorithm>

namespace dodiff::compiler {
namespace {

// Unless another run has drawn since, whose draws would then come again.
void undo_run(Cell& cell, const Tensor& before) {
  const std::scoped_lock lock(cell.access);
  const auto* then = static_cast<const std::uint64_t*>(before.bytes());
  const auto* now = static_cast<const std::uint64_t*>(cell.value.bytes());
  if (now[0] != then[0] || now[1] != then[1] + 1) return;
  cell.value = before;
  cell.note_change();
}

}  // namespace

CellTable::CellTable(const std::vector<std::shared_ptr<Cell>>& cells, std::span<const std::size_t> targets) {
  for (const auto& cell : cells) all.push_back({.cell = cell.get(), .place = all.size()});
  for (const std::size_t target : targets) updated.push_back(all[target]);
  std::ranges::sort(all, {}, &Use::cell);
  std::ranges::sort(updated, {}, &Use::cell);
}

CellAccess::CellAccess(const CellTable& table) : table_(table) {
  for (const CellTable::Use& use : table_.updated) use.cell->writer.lock();
}

CellAccess::~CellAccess() {
  for (const CellTable::Use& use : table_.updated) {
    if (writing_) use.cell->access.unlock();
  }
  if (random_cell_ != nullptr) undo_run(*random_cell_, random_state_);
  for (const CellTable::Use& use : table_.updated) use.cell->writer.unlock();
}

void CellAccess::read(std::span<Tensor> values) {
  const auto unlock = [](const CellTable* table) {
    for (const CellTable::Use& use : table->all) use.cell->access.unlock();
  };
  for (const CellTable::Use& use : table_.all) use.cell->access.lock();
  const std::unique_ptr<const CellTable, decltype(unlock)> locked(&table_, unlock);
  for (const CellTable::Use& use : table_.all) {
    values[use.place] = use.cell->take_locked();
    if (!use.cell->counts_runs) continue;
    random_cell_ = use.cell;
    random_state_ = values[use.place];
  }
}

void CellAccess::begin_writing() {
  for (const CellTable::Use& use : table_.updated) use.cell->access.lock();
  writing_ = true;
}

}  // namespace dodiff::compiler
