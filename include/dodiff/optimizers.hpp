#pragma once

#include "dodiff/compile.hpp"

// Each optimiser adds its state and its update ops to the graph, and returns the updates to give to compile.
// minimize trains the given parameters, by default every floating parameter that the loss depends on. A rate may be
// a scalar variable, so that changing it needs no new plan.
namespace dodiff {

/// Stochastic gradient descent, with momentum as PyTorch defines it.
struct SGD {
  Operand lr = 0.01;
  double momentum = 0;
  bool nesterov = false;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam (Kingma and Ba, 2015), with bias correction.
struct Adam {
  Operand lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

}  // namespace dodiff
