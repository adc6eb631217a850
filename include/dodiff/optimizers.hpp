#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "dodiff/compile.hpp"
#include "dodiff/compiler.h"
#include "dodiff/schedules.hpp"

/// @file
/// @ingroup training
/// Optimisers, gradient clipping and regularisation.
///
/// An optimiser adds its state and its update ops to the graph, and returns the updates that you pass to compile(). The
/// compiled function is a training step: it runs dropout and batch norm layers in training mode.
///
/// `apply` takes one gradient for each parameter. `minimize` computes the gradients of a loss and applies them. By
/// default it trains every floating-point parameter that the loss depends on. A parameter that gets no gradient is not
/// changed.
///
/// An optimiser reuses the state that the same kind of optimiser created for the same parameter, also after save() and
/// load(). To get separate state, call it inside a name scope. A half-precision parameter has a float32 master copy.
///
/// `weight_decay` is always decoupled: each update first multiplies the parameter by `1 - lr * weight_decay`. To add a
/// penalty to the gradient instead, use Recipe.

namespace dodiff {

/// Stochastic gradient descent, with momentum as PyTorch defines it.
struct SGD {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.01;
  /// The momentum factor. 0 disables momentum.
  double momentum = 0;
  /// Uses Nesterov momentum.
  bool nesterov = false;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam (Kingma and Ba, 2015), with bias correction.
struct Adam {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.001;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of the second moment.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with a weight decay that is on by default.
struct AdamW {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.001;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of the second moment.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0.01;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// A variant of Adam that replaces the second moment with a decaying maximum of the gradient's magnitude.
struct AdaMax {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.002;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of that maximum.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with Nesterov momentum. As in PyTorch, the momentum starts near `beta1 / 2` and rises during training.
struct Nadam {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.002;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of the second moment.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// Controls how fast the momentum rises.
  double momentum_decay = 0.004;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// A variant of Adam that uses the largest second moment seen so far.
struct AMSGrad {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.001;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of the second moment.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// A variant of Adam whose second moment measures the difference between the gradient and its moving average.
struct AdaBelief {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.001;
  /// The decay rate of the first moment.
  double beta1 = 0.9;
  /// The decay rate of the second moment.
  double beta2 = 0.999;
  /// A small number that prevents division by zero.
  double epsilon = 1e-16;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// An optimiser that divides each gradient by the square root of the sum of all squared gradients so far.
struct AdaGrad {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.01;
  /// The starting value of the sum of squared gradients.
  double initial_sum = 0;
  /// A small number that prevents division by zero.
  double epsilon = 1e-10;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// An optimiser that scales each gradient by the ratio of two root mean squares: recent steps over recent gradients.
struct AdaDelta {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 1;
  /// The decay rate of both moving averages.
  double rho = 0.9;
  /// A small number that prevents division by zero.
  double epsilon = 1e-6;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// An optimiser that divides each gradient by the root mean square of recent gradients.
struct RMSProp {
  /// The learning rate: a number, a variable or a schedule.
  Rate lr = 0.01;
  /// The decay rate of the moving average of squared gradients.
  double alpha = 0.99;
  /// A small number that prevents division by zero.
  double epsilon = 1e-8;
  /// The momentum factor. 0 disables momentum.
  double momentum = 0;
  /// Divides by the standard deviation of recent gradients instead.
  bool centered = false;
  /// Decoupled weight decay: each update first multiplies the parameter by `1 - lr * weight_decay`.
  double weight_decay = 0;

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Holds any built-in optimiser, or your own type with an `apply` method. For half-precision parameters, the updates
/// of your own type are computed in float32 too, with master copies.
class Optimizer {
 public:
  /// Stores a copy of `rule`.
  template <class Rule>
    requires requires(const Rule& rule, const Variables& list) { rule.apply(list, list); }
  Optimizer(const Rule& rule)
      : apply_([rule](const Variables& parameters, const Variables& gradients) {
          return rule.apply(parameters, gradients);
        }) {}

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;

 private:
  std::function<Updates(const Variables&, const Variables&)> apply_;
};

/// Parameters that have their own settings in a Recipe. A setting that you leave empty comes from the recipe.
struct ParameterGroup {
  /// The parameters in the group.
  Variables parameters{};
  /// Overrides Recipe::optimizer.
  std::optional<Optimizer> optimizer{};
  /// Overrides Recipe::l1.
  std::optional<double> l1{};
  /// Overrides Recipe::l2.
  std::optional<double> l2{};
};

/// An optimiser with gradient accumulation, clipping and regularisation. These steps run before the optimiser, in the
/// order in which the members are declared.
struct Recipe {
  /// The optimiser that receives the processed gradients.
  Optimizer optimizer = Adam{};
  /// The number of calls over which gradients are accumulated. The parameters change once in that many calls, using the
  /// mean gradient. fit() weights each call as the loss weights its rows, and also updates at the end of each epoch.
  std::int64_t accumulate = 1;
  /// Clips each element of the gradients to `[-clip_value, clip_value]`.
  double clip_value = std::numeric_limits<double>::infinity();
  /// Limits the Euclidean norm of all gradients together (the global norm).
  double clip_norm = std::numeric_limits<double>::infinity();
  /// L1 regularisation: adds `l1 * sign(w)` to the gradient of each parameter w.
  double l1 = 0;
  /// L2 regularisation: adds `l2 * w` to the gradient of each parameter w.
  double l2 = 0;
  /// Groups of parameters that have their own settings.
  std::vector<ParameterGroup> groups{};
  /// The parameters that are not trained. If a batch norm's parameters are frozen, its running statistics are frozen
  /// too.
  Variables frozen{};

  /// Returns the updates for one step, given one gradient for each parameter.
  DODIFF_API Updates apply(const Variables& parameters, const Variables& gradients) const;
  /// Returns the updates for one step on `loss`. By default it trains every parameter that the loss depends on.
  DODIFF_API Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

}  // namespace dodiff
