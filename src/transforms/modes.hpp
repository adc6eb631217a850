#pragma once

#include <optional>

#include "dodiff/compile.hpp"

// What makes a function a training step, and what it then computes.
namespace dodiff {

struct TrainingForm {
  Variables results;
  // The next running statistics of the batch norms that are trained.
  Updates statistics;
};

// `results` as a step that updates `trained` computes them: one forward pass in training mode, which they all share.
TrainingForm training_form(const Variables& results, const Variables& trained);

struct TrainingStep {
  Variables outputs;
  Updates updates;
};

// The outputs and the updates in training mode, with the running statistics added to the updates. Nothing if they are
// the same in both modes, or if the function is no training step. It is one if it applies an optimiser's updates, or
// updates a parameter by a derivative.
std::optional<TrainingStep> as_training_step(const Variables& inputs, const Variables& outputs, const Updates& updates);

}  // namespace dodiff
