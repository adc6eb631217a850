#pragma once

#include <limits>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"
#include "train/loss/loss_formula.hpp"

namespace dodiff::train {

inline constexpr std::int64_t kCheckpointVersion = 3;
// What a checkpoint's names start with, for the stored values and for those of the best epoch.
inline const std::string kValuesPrefix = "values/";
inline const std::string kBestPrefix = "best/";

// Where a run of `fit` stands. With the learner's values, it is all that the rest of the run depends on.
struct RunState {
  History history{};
  // An epoch's order of rows follows from the seed and its number among all epochs that the graph was trained for.
  std::uint64_t seed = 0;
  std::int64_t earlier_epochs = 0;
  bool shuffles = true;
  std::int64_t rows = 0;
  bool is_full_batch = false;
  // The seed that the graph's random state gets back at the end.
  std::uint64_t graph_seed = 0;
  // The progress of the current epoch. Without a tally, its loss is the mean of its steps' losses, weighted by rows.
  std::int64_t rows_done = 0;
  double loss_sum = 0;
  Tally tally{};
  // LossFormula::tally_order of the run that wrote the tally. It is empty if the checkpoint does not record it.
  Sizes tally_order{};
  double seconds = 0;
  // For early stopping, which passes over the epochs before `first_watched`.
  std::int64_t first_watched = 0;
  double best_loss = std::numeric_limits<double>::infinity();
  std::int64_t stale_epochs = 0;
  NamedTensors best_values{};

  // Rearranges the tally for a formula whose tally_order is `order`.
  void arrange_tally(Sizes order);

  NamedTensors to_tensors() const;
  // Throws if the tensors are not a checkpoint. Fields that version 1 lacks keep their defaults.
  static RunState from_tensors(const NamedTensors& tensors);
};

std::int64_t checkpoint_version(const NamedTensors& tensors);

}  // namespace dodiff::train
