#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <ranges>
#include <thread>

#include "dodiff/tensor.hpp"

namespace dodiff {

// The stored value of a parameter or state, shared by a graph and its compiled functions. A reader takes a
// reference to the tensor and lets go of the lock, so a writer may write in place only while the tensor is unique.
// That shuts readers out, so a step does not do it to a cell that another thread has been seen to read.
struct Cell {
  explicit Cell(Tensor initial, bool is_random_state = false)
      : value(std::move(initial)), counts_runs(is_random_state) {}

  Tensor read();
  // Unlike read(), it does not make this thread a reader.
  TensorType type();
  void write(Tensor replacement);
  // For a run: as read(), but the random state also moves on. The caller holds `access`.
  Tensor take_locked();
  // The caller holds `access`, and has changed `value`.
  void note_change();
  // This thread reads the cell without updating it, now or later.
  void note_reader();
  bool has_reader_on_other_thread() const;

  // How often any cell has changed, so that a cache can see at a glance that none has.
  static std::uint64_t changes();

  // Held from a step's first read to its commit, so that steps on many threads lose no update. Taken before `access`.
  std::mutex writer;
  std::mutex access;
  Tensor value;
  std::atomic<std::uint64_t> version = 0;
  // Training has changed the value since the user last set it, so no file may have it. write() leaves this as it is.
  std::atomic<bool> is_trained = false;
  const bool counts_runs;
  // Its variable has become a constant, so no function may update it. Guarded by `writer`.
  bool frozen = false;
  // A step holds `access`, and may write over the tensor. Guarded by `writer`.
  bool is_shut = false;
  // Of a half-precision parameter: the float32 copy that an optimiser has last made, which the next one starts from.
  std::shared_ptr<Cell> master;

 private:
  Tensor previous_;  // the random state's other buffer
  std::atomic<std::thread::id> first_reader_{};
  std::atomic<bool> has_many_readers_ = false;
};

// Locks `access` of every cell, which are distinct. It holds none while it waits, since a step
// may keep some cells shut for long, and then need the others to commit.
template <std::ranges::random_access_range Cells>
void lock_for_reading(const Cells& cells) {
  const std::size_t count = std::ranges::size(cells);
  const auto mutex = [&](std::size_t index) -> std::mutex& {
    return std::ranges::begin(cells)[static_cast<std::ptrdiff_t>(index < count ? index : index - count)]->access;
  };
  for (std::size_t first = 0, held = 0; held < count;) {
    mutex(first).lock();
    held = 1;
    while (held < count && mutex(first + held).try_lock()) ++held;
    if (held == count) break;
    for (std::size_t index = 0; index < held; ++index) mutex(first + index).unlock();
    first = (first + held) % count;
  }
}

}  // namespace dodiff
