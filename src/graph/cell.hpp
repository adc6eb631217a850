#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "dodiff/tensor.hpp"

namespace dodiff {

// The stored value of a parameter or state, shared by a graph and its compiled functions. A reader takes a
// reference to the tensor and lets go of the lock, so a writer may write in place only while the tensor is unique.
struct Cell {
  explicit Cell(Tensor initial, bool is_random_state = false)
      : value(std::move(initial)), counts_runs(is_random_state) {}

  Tensor read();
  void write(Tensor replacement);
  // For a run: as read(), but the random state also moves on. The caller holds `access`.
  Tensor take_locked();
  // The caller holds `access`, and has changed `value`.
  void note_change();

  // How often any cell has changed, so that a cache can see at a glance that none has.
  static std::uint64_t changes();

  // Held from a step's first read to its commit, so that steps on many threads lose no update. Taken before `access`.
  std::mutex writer;
  std::mutex access;
  Tensor value;
  std::atomic<std::uint64_t> version = 0;
  const bool counts_runs;
  // Its variable has become a constant, so no function may update it. Guarded by `writer`.
  bool frozen = false;
  // Of a half-precision parameter: the float32 copy that an optimiser has last made, which the next one starts from.
  std::shared_ptr<Cell> master;

 private:
  Tensor previous_;  // the random state's other buffer
};

}  // namespace dodiff
