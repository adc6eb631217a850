#pragma once

#include "dodiff/compile.hpp"
#include "dodiff/compiler.h"

/// @file
/// @ingroup training
/// Training mode and inference mode.
///
/// Dropout and batch norm layers run in inference mode, except in a training step. A training step is any function that
/// applies an optimiser's updates. The functions here set the mode explicitly for a part of a computation.

namespace dodiff {

/// Returns the same computation, fixed in training mode: dropout is active, and a batch norm that is not frozen uses
/// each batch's statistics. Each call of this function gets its own dropout masks. A variable that depends on no such
/// layer is returned unchanged.
DODIFF_API Variables training_mode(const Variables& variables);
/// Fixes a single variable's computation in training mode.
DODIFF_API Variable training_mode(const Variable& variable);

/// Returns the same computation, fixed in inference mode, even inside a training step.
DODIFF_API Variables inference_mode(const Variables& variables);
/// Fixes a single variable's computation in inference mode.
DODIFF_API Variable inference_mode(const Variable& variable);

/// Changes the graph in place so that every layer chooses its mode in the default way again. Use it on a model that was
/// exported in training mode, so that it predicts in inference mode.
DODIFF_API void reset_modes(const Graph& graph);

/// Returns the updates of the running statistics for the layers that compute `variable` in training mode. A training
/// step applies them automatically, so you need them only to update the statistics without training.
DODIFF_API Updates running_statistics(const Variable& variable);

}  // namespace dodiff
