#pragma once

#include <limits>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"

namespace dodiff::train {

// Where a run of `fit` stands. With the learner's values, it is all that the rest of the run depends on.
struct RunState {
  History history{};
  // An epoch's order of rows follows from the seed and its number.
  std::uint64_t seed = 0;
  bool shuffles = true;
  std::int64_t rows = 0;
  bool is_full_batch = false;
  // Of the epoch under way.
  std::int64_t rows_done = 0;
  double loss_sum = 0;
  double seconds = 0;
  // For early stopping.
  double best_loss = std::numeric_limits<double>::infinity();
  std::int64_t stale_epochs = 0;
  NamedTensors best_values{};

  NamedTensors to_tensors() const;
  // Throws if they are no checkpoint, or are not of a run with these `rows` and this kind of optimiser.
  void restore(const NamedTensors& tensors);
};

}  // namespace dodiff::train
