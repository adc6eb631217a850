#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "dodiff/compile.hpp"
#include "dodiff/schedules.hpp"

// An optimiser adds its state and its update ops to the graph, and returns the updates to give to `compile`. The
// compiled function is a training step: it runs dropout and batch norm layers in training mode.
//
// `apply` takes a gradient for each parameter. `minimize` applies the gradients of the loss to the given parameters, by
// default every floating parameter that the loss depends on. A parameter that no gradient reaches is left alone.
//
// The same kind of optimiser on the same parameter goes on from the state in the graph, also after `save` and `load`.
// For separate state, call it inside a name scope. A half-precision parameter has a float32 master copy.
//
// `weight_decay` is always decoupled: each update first multiplies a parameter by 1 - lr * weight_decay. For a penalty
// that is added to the gradient, see Recipe.
namespace dodiff {

/// Stochastic gradient descent, with momentum as PyTorch defines it.
struct SGD {
  Rate lr = 0.01;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam (Kingma and Ba, 2015), with bias correction.
struct Adam {
  Rate lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with weight decay by default.
struct AdamW {
  Rate lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with a decaying maximum of the gradient's size in place of its second moment.
struct AdaMax {
  Rate lr = 0.002;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with Nesterov's momentum, which rises from beta1 / 2 as PyTorch's does.
struct Nadam {
  Rate lr = 0.002;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double momentum_decay = 0.004;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with the largest second moment so far.
struct AMSGrad {
  Rate lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Adam with the second moment of the gradient's distance from its average.
struct AdaBelief {
  Rate lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-16;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Divides by the root of the sum of all squared gradients.
struct AdaGrad {
  Rate lr = 0.01;
  double initial_sum = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Scales by the ratio of the root mean squares of recent steps and recent gradients.
struct AdaDelta {
  Rate lr = 1;
  double rho = 0.9;
  double epsilon = 1e-6;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Divides by the root mean square of recent gradients, or if `centered` by their standard deviation.
struct RMSProp {
  Rate lr = 0.01;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

/// Holds any of the optimisers here, or one of your own that has `apply`.
class Optimizer {
 public:
  template <class Rule>
    requires requires(const Rule& rule, const Variables& list) { rule.apply(list, list); }
  Optimizer(const Rule& rule)
      : apply_([rule](const Variables& parameters, const Variables& gradients) {
          return rule.apply(parameters, gradients);
        }) {}

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;

 private:
  std::function<Updates(const Variables&, const Variables&)> apply_;
};

/// Parameters with settings of their own. What is left out is the recipe's.
struct ParameterGroup {
  Variables parameters{};
  std::optional<Optimizer> optimizer{};
  std::optional<double> l1{};
  std::optional<double> l2{};
};

/// An optimiser, and what is done to the gradients before it sees them, in the order of the members.
struct Recipe {
  Optimizer optimizer = Adam{};
  /// The parameters change only on every so many calls, by the mean of those calls' gradients. `fit` weighs the calls
  /// as the loss weighs their rows, and also updates at the end of each epoch.
  std::int64_t accumulate = 1;
  /// Bounds each element, on both sides.
  double clip_value = std::numeric_limits<double>::infinity();
  /// Bounds the Euclidean norm of all gradients together.
  double clip_norm = std::numeric_limits<double>::infinity();
  /// Add l1 * sign(w) and l2 * w.
  double l1 = 0;
  double l2 = 0;
  std::vector<ParameterGroup> groups{};
  /// Parameters that are left as they are. A batch norm whose parameters are frozen keeps its running statistics too.
  Variables frozen{};

  Updates apply(const Variables& parameters, const Variables& gradients) const;
  Updates minimize(const Variable& loss, const Variables& parameters = {}) const;
};

}  // namespace dodiff
