#include "graph/cell.hpp"

#include <utility>

namespace dodiff {
namespace {

std::atomic<std::uint64_t> all_changes = 0;

}  // namespace

Tensor Cell::read() {
  note_reader();
  const std::scoped_lock lock(access);
  return value;
}

TensorType Cell::type() {
  const std::scoped_lock lock(access);
  return value.type();
}

void Cell::write(Tensor replacement) {
  const std::scoped_lock no_step(writer);
  const std::scoped_lock lock(access);
  value = std::move(replacement);
  ++version;
  ++all_changes;
}

Tensor Cell::take_locked() {
  if (!counts_runs) return value;
  if (!previous_.defined() || !previous_.is_unique()) previous_ = Tensor::empty(int64, {2});
  const auto* now = value.data<std::int64_t>();
  auto* next = previous_.data<std::int64_t>();
  next[0] = now[0];
  next[1] = static_cast<std::int64_t>(static_cast<std::uint64_t>(now[1]) + 1);
  std::swap(value, previous_);
  note_change();
  return previous_;
}

void Cell::note_change() {
  is_trained.store(true, std::memory_order_relaxed);
  ++version;
  ++all_changes;
}

void Cell::note_reader() {
  const std::thread::id reader = std::this_thread::get_id();
  if (first_reader_ == reader || has_many_readers_) return;
  if (std::thread::id nobody; !first_reader_.compare_exchange_strong(nobody, reader)) has_many_readers_ = true;
}

bool Cell::has_reader_on_other_thread() const {
  const std::thread::id reader = first_reader_;
  return reader != std::thread::id() && (has_many_readers_ || reader != std::this_thread::get_id());
}

std::uint64_t Cell::changes() { return all_changes; }

}  // namespace dodiff
