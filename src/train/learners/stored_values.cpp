#include "train/learners/stored_values.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "graph/cell.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::train {

bool has_only_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return true;
  const Tensor wide = ops::widened(tensor);
  return with_real(wide.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(wide.values<T>(), [](T value) { return std::isfinite(value); });
  });
}

StoredValues::StoredValues(const Graph& graph) {
  for (const VariableData& variable : Access::data(graph).variables) {
    if (!variable.cell) continue;
    entries_.push_back(
        {.name = variable.name, .cell = variable.cell, .was_finite = has_only_finite(variable.cell->read())});
    if (variable.cell->counts_runs) random_state_ = variable.cell;
  }
}

NamedTensors StoredValues::read(const std::string& prefix) const {
  NamedTensors tensors;
  for (const Entry& entry : entries_) tensors[prefix + entry.name] = entry.cell->read();
  return tensors;
}

void StoredValues::require_fit(const NamedTensors& tensors, const std::string& prefix) const {
  constexpr std::string_view kCause = "it is of another model or optimiser";
  const NamedTensors present = read(prefix);
  for (const auto& [key, value] : present) {
    const std::string name = key.substr(prefix.size());
    const auto found = tensors.find(key);
    if (found == tensors.end()) fail("{}: it has no \"{}\"", kCause, name);
    if (found->second.type() != value.type()) {
      fail("{}: its \"{}\" is {}, not {}", kCause, name, found->second.type(), value.type());
    }
  }
  for (const auto& [key, value] : tensors) {
    if (key.starts_with(prefix) && !present.contains(key)) fail("{}: it has \"{}\"", kCause, key.substr(prefix.size()));
  }
}

void StoredValues::write(const NamedTensors& tensors, const std::string& prefix) const {
  require_fit(tensors, prefix);
  for (const Entry& entry : entries_) entry.cell->write(tensors.at(prefix + entry.name));
}

void StoredValues::hold(std::vector<Tensor>& values) const {
  values.resize(entries_.size());
  for (std::size_t index = 0; index < entries_.size(); ++index) values[index] = entries_[index].cell->read();
}

void StoredValues::put_back(const std::vector<Tensor>& values) const {
  for (std::size_t index = 0; index < entries_.size(); ++index) entries_[index].cell->write(values[index]);
}

bool StoredValues::is_trained(const std::string& name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry != entries_.end() && entry->cell->is_trained;
}

void StoredValues::note_trained(const std::set<std::string>& names) const {
  for (const Entry& entry : entries_) {
    if (names.contains(entry.name)) entry.cell->is_trained = true;
  }
}

std::optional<std::string> StoredValues::first_not_finite() const {
  for (const Entry& entry : entries_) {
    if (entry.was_finite && !has_only_finite(entry.cell->read())) return entry.name;
  }
  return {};
}

RandomWords StoredValues::random_words() const {
  if (!random_state_) return {};
  const Elements<std::int64_t> words = random_state_->read().values<std::int64_t>();
  return {.seed = static_cast<std::uint64_t>(words[0]), .runs = static_cast<std::uint64_t>(words[1])};
}

void StoredValues::set_random_words(RandomWords words) const {
  if (!random_state_) return;
  random_state_->write({{2}, Sizes{static_cast<std::int64_t>(words.seed), static_cast<std::int64_t>(words.runs)}});
}

SameDraws::SameDraws(const Graph& graph) {
  if (!graph.contains(kRandomStateName)) return;
  cell_ = Access::data(graph[kRandomStateName]).cell;
  value_ = cell_->read();
}

SameDraws::~SameDraws() {
  if (cell_) cell_->write(value_);
}

}  // namespace dodiff::train
