#include "interpreter/memo.hpp"

#include <algorithm>
#include <utility>

#include "graph/cell.hpp"
#include "graph/cell_reads.hpp"
#include "graph/inference.hpp"
#include "graph/nested_nodes.hpp"

namespace dodiff {

void Memo::begin(std::span<const Id> fed, const Feeds& feeds) {
  entries_.resize(graph_.variables.size());
  Ids changed = std::exchange(effects_, {});
  if (const std::uint64_t changes = Cell::changes(); changes != cell_changes_) {
    cell_changes_ = changes;
    std::erase_if(cells_, [&](const CellRead& read) {
      if (graph_.variables[read.variable].cell->version == read.version) return false;
      entries_[read.variable].listed = false;
      changed.push_back(read.variable);
      return true;
    });
  }
  for (const Id variable : fed_) entries_[variable].fed = false;
  for (std::size_t i = 0; i < fed.size(); ++i) {
    Entry& entry = entries_[fed[i]];
    if (!entry.facts.value.defined() || !identical(entry.facts.value, feeds[i].value)) changed.push_back(fed[i]);
    entry.fed = true;
  }
  for (const Id variable : fed_) {
    if (!entries_[variable].fed) changed.push_back(variable);
  }
  fed_.assign(fed.begin(), fed.end());
  if (changed.empty()) return;
  for (const Id variable : changed) drop(variable);
  forget_what_follows(std::move(changed));
  // The caller may change a feed before the next evaluation, so one that is remembered is copied.
  for (std::size_t i = 0; i < fed.size(); ++i) {
    const Tensor& value = feeds[i].value;
    Entry& entry = entries_[fed[i]];
    if (entry.facts.value.defined()) continue;
    entry.evicted = bytes_ + value.byte_count() > kMostBytes;
    entry.facts = facts_of(entry.evicted ? value : value.clone());
    bytes_ += value.byte_count();
  }
}

void Memo::forget_what_follows(Ids changed) {
  for (const Id variable : changed) entries_[variable].stale = true;
  std::erase_if(nodes_, [&](Id id) {
    const NodeData& node = graph_.nodes[id];
    if (std::ranges::none_of(node.inputs, [&](Id input) { return entries_[input].stale; })) return false;
    entries_[node.first_output].listed = false;
    for (const Id output : node.outputs()) {
      if (!entries_[output].fed) drop(output);
      entries_[output].stale = true;
      changed.push_back(output);
    }
    return true;
  });
  for (const Id variable : changed) entries_[variable].stale = false;
  std::erase_if(oldest_first_, [&](Id variable) { return !entries_[variable].facts.value.defined(); });
}

bool Memo::read_cells(const Ids& variables) {
  const auto locks = lock_cells(graph_, variables);
  const auto has_changed = [&](const CellRead& read) {
    return graph_.variables[read.variable].cell->version != read.version;
  };
  if (Cell::changes() != cell_changes_ && std::ranges::any_of(cells_, has_changed)) return false;
  for (const Id variable : variables) {
    Cell& cell = *graph_.variables[variable].cell;
    Entry& entry = entries_[variable];
    if (!entry.listed) cells_.push_back({.variable = variable, .version = cell.version});
    entry.listed = true;
    entry.facts = facts_of(cell.take_locked());
    bytes_ += entry.facts.value.byte_count();
    cells_held_.push_back(variable);
  }
  return true;
}

void Memo::store(Id node, std::vector<Facts> results) {
  Id output = graph_.nodes[node].first_output;
  if (!std::exchange(entries_[output].listed, true)) nodes_.push_back(node);
  const bool runs_each_time = has_effect(graph_.nodes[node]);
  for (Facts& result : results) {
    if (runs_each_time) effects_.push_back(output);
    if (Entry& entry = entries_[output]; !entry.facts.value.defined()) {
      bytes_ += result.value.byte_count();
      entry.facts = std::move(result);
      oldest_first_.push_back(output);
    }
    ++output;
  }
  evict();
}

void Memo::evict() {
  for (; bytes_ > kMostBytes && !oldest_first_.empty(); oldest_first_.pop_front()) {
    Entry& entry = entries_[oldest_first_.front()];
    if (entry.fed) continue;
    entry.evicted = true;
    if (entry.reads_left == 0) drop(oldest_first_.front());
  }
}

void Memo::drop(Id variable) {
  Entry& entry = entries_[variable];
  if (entry.facts.value.defined()) bytes_ -= entry.facts.value.byte_count();
  entry.facts = {};
  entry.evicted = false;
}

void Memo::finish_read(Id variable) {
  Entry& entry = entries_[variable];
  if (--entry.reads_left == 0 && entry.evicted) drop(variable);
}

void Memo::end() {
  for (const Id variable : fed_) {
    if (entries_[variable].evicted) drop(variable);
  }
  // A step may update a cell in place only while nothing else holds its tensor.
  for (const Id variable : cells_held_) drop(variable);
  cells_held_.clear();
}

}  // namespace dodiff
