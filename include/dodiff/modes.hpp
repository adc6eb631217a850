#pragma once

#include "dodiff/compile.hpp"

// Layers build a model for inference, and that is what is saved. Training derives a second form from it.
namespace dodiff {

/// The same computation from the same parameters, but with dropout layers that drop, and batch norm layers that use
/// each batch's statistics. Where there are no such layers, the variables themselves are returned.
Variables training_mode(const Variables& variables);
Variable training_mode(const Variable& variable);

/// The updates of the running statistics behind a variable in training mode. `minimize` includes them; `apply` cannot.
Updates running_statistics(const Variable& variable);

}  // namespace dodiff
