#pragma once

#include "dodiff/compile.hpp"

// Dropout and batch norm layers have two modes. They run in inference mode, except in a training step, which is any
// function that applies an optimiser's updates. The functions here choose the mode for a part of a computation.
namespace dodiff {

/// The same computation, in training mode wherever it is used: dropout drops, and a batch norm that is not frozen uses
/// each batch's statistics. Each call has dropout masks of its own. Variables that depend on no such layer are
/// returned.
Variables training_mode(const Variables& variables);
Variable training_mode(const Variable& variable);

/// The same computation, in inference mode wherever it is used, also inside a training step.
Variables inference_mode(const Variables& variables);
Variable inference_mode(const Variable& variable);

/// Makes every layer of the graph follow the default again, in place. Use it on a model that was exported in training
/// mode, so that it predicts in inference mode.
void reset_modes(const Graph& graph);

/// The updates of the running statistics behind a variable in training mode. A training step makes them by itself, so
/// they are needed only to update the statistics without training.
Updates running_statistics(const Variable& variable);

}  // namespace dodiff
