#pragma once

#include <optional>

#include "dodiff/compile.hpp"

// What makes a function a training step, and what it then computes.
namespace dodiff {

struct TrainingStep {
  Variables outputs;
  Updates updates;
};

// The outputs and the updates in training mode, with the running statistics added to the updates. Nothing if they are
// the same in both modes, or if the function is not a training step. It is one if it applies an optimiser's updates, or
// updates a parameter by a derivative.
std::optional<TrainingStep> as_training_step(const Variables& inputs, const Variables& outputs, const Updates& updates);

}  // namespace dodiff
