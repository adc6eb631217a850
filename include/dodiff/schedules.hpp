#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/variable.hpp"

/// @file
/// @ingroup training
/// Learning rate schedules.
///
/// A schedule is part of the training step's graph, so a changing rate needs no recompilation. Its argument `t` is the
/// number of updates that the optimiser has made, as a float64 scalar.

namespace dodiff {

/// A learning rate: a number, a floating-point scalar variable, a built-in schedule, or any other function of `t`.
class Rate {
 public:
  /// Creates a constant rate.
  template <Number T>
  Rate(T number) : variable_(static_cast<double>(number)) {}
  /// Reads the rate from a scalar variable.
  DODIFF_API Rate(Variable variable);
  /// Computes the rate as `schedule(t)`.
  template <std::invocable<const Variable&> Schedule>
  Rate(Schedule schedule) : schedule_(std::move(schedule)) {}

  /// Returns whether the rate depends on `t`.
  bool is_schedule() const { return static_cast<bool>(schedule_); }
  /// Returns the rate as a float64 scalar in the graph of `t`. Throws if a setting is invalid.
  DODIFF_API Variable at(const Variable& t) const;

 private:
  Variable variable_;
  std::function<Variable(const Variable&)> schedule_;
};

/// Decays the rate smoothly: `start * factor^(t / steps)`.
struct ExponentialDecay {
  /// The initial rate.
  double start = 0.001;
  /// The factor by which the rate changes in `steps` updates.
  double factor = 0.5;
  /// The number of updates over which the rate changes by `factor`.
  std::int64_t steps = 1;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// Decays the rate in jumps: `start * factor^floor(t / steps)`.
struct StepDecay {
  /// The initial rate.
  double start = 0.001;
  /// The factor of each jump.
  double factor = 0.1;
  /// The number of updates between jumps. You must set it.
  std::int64_t steps = 0;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// Decays the rate as `start / (1 + gamma * t)^power`.
struct InverseDecay {
  /// The initial rate.
  double start = 0.001;
  /// The speed of the decay.
  double gamma = 0.001;
  /// The exponent of the decay.
  double power = 1;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// Decays the rate along a sigmoid curve: `start / (1 + exp(gamma * (t - midpoint)))`.
struct SigmoidDecay {
  /// The upper limit of the rate.
  double start = 0.001;
  /// The steepness of the curve.
  double gamma = 0.01;
  /// The update at which the rate is half of `start`.
  std::int64_t midpoint = 0;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// Decays the rate as `end + (start - end) * (1 - t / steps)^power`. After `steps` updates, it stays at `end`.
struct PolynomialDecay {
  /// The initial rate.
  double start = 0.001;
  /// The final rate.
  double end = 0;
  /// The length of the decay, in updates. You must set it.
  std::int64_t steps = 0;
  /// The exponent of the decay.
  double power = 1;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// Decays the rate from `start` to `end` along half a cosine wave (cosine annealing).
struct CosineDecay {
  /// The initial rate.
  double start = 0.001;
  /// The final rate.
  double end = 0;
  /// The length of the decay, in updates. You must set it.
  std::int64_t steps = 0;
  /// Starts again after every `steps` updates. By default the rate stays at `end`.
  bool restart = false;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// A piecewise constant rate. It starts at `rates[0]`, and changes to `rates[i + 1]` when `t` reaches `boundaries[i]`.
struct Piecewise {
  /// The rates, in order. There is one more rate than there are boundaries.
  std::vector<double> rates{};
  /// The updates at which the rate changes.
  Sizes boundaries{};
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// A triangular cycle. In each period, the rate rises linearly from `low` to `high`, and then falls back.
struct Cyclic {
  /// The rate at the start and end of each period.
  double low = 0;
  /// The rate at the first peak.
  double high = 0.001;
  /// The length of one cycle, in updates. You must set it.
  std::int64_t period = 0;
  /// Multiplies the peak's height above `low` after each period.
  double factor = 1;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

/// A linear warm-up. The rate rises to the initial value of `then`, and follows `then` from there.
struct Warmup {
  /// The length of the warm-up, in updates.
  std::int64_t steps = 0;
  /// The rate after the warm-up. Its `t` counts from the end of the warm-up.
  Rate then = 0.001;
  /// Returns the rate after `t` updates.
  DODIFF_API Variable operator()(const Variable& t) const;
};

}  // namespace dodiff
