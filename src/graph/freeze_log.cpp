#include "graph/freeze_log.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "graph/cell.hpp"

namespace dodiff {

const std::shared_ptr<FreezeLog>& FreezeLog::of(GraphData& graph) {
  if (!graph.freeze_log) graph.freeze_log = std::make_shared<FreezeLog>();
  return graph.freeze_log;
}

void FreezeLog::note_freeze(Key key, const std::shared_ptr<Cell>& cell) {
  former_cells_.insert_or_assign(key, cell);
  const std::scoped_lock no_step(cell->writer);
  cell->frozen = true;
}

std::shared_ptr<Cell> FreezeLog::former_cell(Key key) const {
  const auto found = former_cells_.find(key);
  return found == former_cells_.end() ? nullptr : found->second.lock();
}

void FreezeLog::note_thaw(Key key, std::string name, Cell& cell) {
  {
    const std::scoped_lock lock(mutex_);
    thaws_.push_back({.key = key, .name = std::move(name)});
    thaw_count_ = thaws_.size();
  }
  const std::scoped_lock no_step(cell.writer);
  cell.frozen = false;
}

ConstantWatch::ConstantWatch(std::shared_ptr<const FreezeLog> log, std::vector<FreezeLog::Key> constants)
    : log_(std::move(log)), constants_(std::move(constants)), thaws_seen_(log_->thaw_count_.load()) {
  std::ranges::sort(constants_);
}

void ConstantWatch::require_still_constant() const {
  if (thaws_seen_ == log_->thaw_count_) return;
  const std::scoped_lock lock(log_->mutex_);
  for (const FreezeLog::Thaw& thaw : std::span(log_->thaws_).subspan(thaws_seen_)) {
    if (std::ranges::binary_search(constants_, thaw.key)) {
      fail("\"{}\" was a constant when this function was compiled, and has been thawed; compile it again", thaw.name);
    }
  }
  thaws_seen_ = log_->thaws_.size();
}

}  // namespace dodiff
