#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/control/subgraph_rules.hpp"

// The loops that take an ODE's states from position 0 to position 1 in steps of adaptive size.
//
// Under vmap each sample has its own steps. Positions, sizes, counts and statuses then have the batch's axes, and every
// state starts with those axes.
namespace dodiff::ops {

struct StepTolerances {
  double relative = 0;
  double absolute = 0;
};

struct Stepper {
  // Takes the float64 position and size, the states and the parameters. Gives the next states, and then an estimate of
  // the error in each, which is of order 5 in the size.
  Subgraph step{};
  // The first size to try and the largest, in float64, and the most attempts, in int64.
  Variable first_size{};
  Variable largest_size{};
  Variable limit{};
  Variables states{};
  Variables parameters{};
  // The states after this many are probes: derivatives of the earlier ones, which only take part in choosing the steps.
  std::size_t solved = 0;
  StepTolerances tolerances{};
};

struct StepsTaken {
  Variables states;
  // A size to go on with.
  Variable next_size;
  Variable attempts;
  Variable status;
};

// Adds the loop. After a failure the states are those of the last accepted step.
StepsTaken take_steps(const Stepper& stepper);
// Adds the loop, and gives `use` the size of each attempt along the first axis, and the status. A rejected attempt has
// size 0, and more zeros may follow the last. The shapes of the results must not depend on the number of sizes.
Variables with_step_sizes(const Stepper& stepper,
                          const std::function<Variables(const Variable& sizes, const Variable& status)>& use);
// Adds a loop that takes steps of these sizes, and returns the last states.
Variables replay_steps(const Stepper& stepper, const Variable& sizes);

// `values`, which has one element for each sample, made to broadcast against a state.
Variable for_each_sample(const Variable& values, const Variable& state);

}  // namespace dodiff::ops
