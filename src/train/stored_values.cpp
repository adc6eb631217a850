#include "train/stored_values.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "graph/cell.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::train {
namespace {

bool is_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return true;
  const Tensor wide = is_half(tensor.dtype()) ? tensor.cast(float32) : tensor;
  return with_real(wide.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(wide.values<T>(), [](T value) { return std::isfinite(value); });
  });
}

}  // namespace

StoredValues::StoredValues(const Graph& graph) {
  for (const VariableData& variable : Access::data(graph).variables) {
    if (!variable.cell) continue;
    entries_.push_back({.name = variable.name, .cell = variable.cell, .was_finite = is_finite(variable.cell->read())});
  }
}

NamedTensors StoredValues::read(const std::string& prefix) const {
  NamedTensors tensors;
  for (const Entry& entry : entries_) tensors[prefix + entry.name] = entry.cell->read();
  return tensors;
}

void StoredValues::write(const NamedTensors& tensors, const std::string& prefix) const {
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
  for (const Entry& entry : entries_) entry.cell->write(tensors.at(prefix + entry.name));
}

void StoredValues::require_finite() const {
  for (const Entry& entry : entries_) {
    if (entry.was_finite && !is_finite(entry.cell->read())) fail("\"{}\" is not finite", entry.name);
  }
}

void StoredValues::shift_random_state(std::int64_t seeds, std::int64_t runs) const {
  // Far enough apart that no rank meets a seed which a user would pick for another run.
  constexpr std::uint64_t kSeedStride = 0x9e3779b97f4a7c15U;
  for (const Entry& entry : entries_) {
    if (!entry.cell->counts_runs) continue;
    const Tensor state = entry.cell->read().clone();
    const std::span<std::uint64_t> words(static_cast<std::uint64_t*>(state.bytes()), 2);
    words[0] += kSeedStride * static_cast<std::uint64_t>(seeds);
    words[1] += static_cast<std::uint64_t>(runs);
    entry.cell->write(state);
  }
}

}  // namespace dodiff::train
