#pragma once

#include "dodiff/compile.hpp"
#include "train/optimizers/optimizer_state.hpp"

// A half-precision value that an optimiser updates has a float32 master copy, in which small updates add up.
namespace dodiff::train {

struct Master {
  // The state that holds the copy.
  Variable state;
  // What an update starts from. That is the copy, except where something else has changed the half-precision value.
  Variable value;
};

// Finds or makes the master copy of a half-precision parameter or state.
Master master_of(const Variable& stored, OptimizerState& state, const OptimizerState::Group& group);

// Gives a master copy to each half-precision target that has none, as in the updates of a user's own optimiser. The
// nodes from `first_new` on, which that optimiser has added, are built again in float32.
Updates with_master_weights(Updates updates, Id first_new);

// A gradient in its parameter's type, which any optimiser can combine with the parameter.
Variable rounded_gradient(const Variable& parameter, const Variable& gradient);

// The gradient in the working type, without the rounding of rounded_gradient. A shape that is known only when the graph
// runs is never broadcast.
Variable working_gradient(const Variable& parameter, const Variable& gradient);

}  // namespace dodiff::train
