#pragma once

#include <functional>

#include "ops/control/step_control.hpp"

namespace dodiff::ops {

// See Stepper::step. The function may capture any variable.
using StepFunction = std::function<Variables(const Variable& position, const Variable& size, const Variables& states)>;

struct OdeStepsOptions {
  // Whether a failure is an error. Otherwise it makes the states and their derivatives NaN.
  bool check = true;
  // Whether a derivative chooses its own steps.
  bool control_derivatives = true;
};

// Adds an `ode_steps` node. `step` takes the place of the stepper's own subgraph and parameters.
StepsTaken ode_steps(const StepFunction& step, const Stepper& stepper, const OdeStepsOptions& options);

}  // namespace dodiff::ops
