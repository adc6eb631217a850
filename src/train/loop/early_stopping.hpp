#pragma once

#include "train/checkpoints/run_state.hpp"
#include "train/learners/stored_values.hpp"

namespace dodiff::train {

// Notes the epoch that has just ended. A run that was resumed without its patience goes on keeping its best weights, so
// that a later one can still end with them.
void watch_epoch(RunState& state, const EarlyStopping& settings, const StoredValues& model);

// Judges a checkpoint's epochs by these settings, which need not be those that it was made with. `model` has its
// values. Throws if the run is to end with the weights of an epoch that were not kept.
void resume_watching(RunState& state, const EarlyStopping& settings, const StoredValues& model);

}  // namespace dodiff::train
