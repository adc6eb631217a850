#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <vector>

#include "dodiff/variable.hpp"

// Learning rates. A schedule is a part of the step's graph, so a changing rate needs no new plan. Its argument t is
// the number of updates that the optimiser has made, as a float64 scalar. Where `steps` or `period` is 0 by default,
// a decay or a cycle needs it to be set.
namespace dodiff {

/// A number, a floating scalar variable, one of the schedules below, or any other function of t.
class Rate {
 public:
  template <Number T>
  Rate(T number) : number_(static_cast<double>(number)) {}
  Rate(Variable variable);
  template <std::invocable<const Variable&> Schedule>
  Rate(Schedule schedule) : schedule_(std::move(schedule)) {}

  /// Whether it depends on t.
  bool is_schedule() const { return static_cast<bool>(schedule_); }
  /// The rate as a float64 scalar of t's graph. Throws for bad settings.
  Variable at(const Variable& t) const;

 private:
  double number_ = 0;
  Variable variable_;
  std::function<Variable(const Variable&)> schedule_;
};

/// start * factor^(t / steps).
struct ExponentialDecay {
  double start = 0.001;
  double factor = 0.5;
  std::int64_t steps = 1;
  Variable operator()(const Variable& t) const;
};

/// start * factor^floor(t / steps).
struct StepDecay {
  double start = 0.001;
  double factor = 0.1;
  std::int64_t steps = 0;
  Variable operator()(const Variable& t) const;
};

/// start / (1 + gamma t)^power.
struct InverseDecay {
  double start = 0.001;
  double gamma = 0.001;
  double power = 1;
  Variable operator()(const Variable& t) const;
};

/// start / (1 + exp(gamma (t - midpoint))).
struct SigmoidDecay {
  double start = 0.001;
  double gamma = 0.01;
  std::int64_t midpoint = 0;
  Variable operator()(const Variable& t) const;
};

/// end + (start - end) (1 - t / steps)^power, and `end` after `steps`.
struct PolynomialDecay {
  double start = 0.001;
  double end = 0;
  std::int64_t steps = 0;
  double power = 1;
  Variable operator()(const Variable& t) const;
};

/// Half a cosine wave from `start` down to `end`. After `steps` it stays there, or starts again.
struct CosineDecay {
  double start = 0.001;
  double end = 0;
  std::int64_t steps = 0;
  bool restart = false;
  Variable operator()(const Variable& t) const;
};

/// rates[0] at first, and rates[i + 1] from t = boundaries[i] on.
struct Piecewise {
  std::vector<double> rates{};
  Sizes boundaries{};
  Variable operator()(const Variable& t) const;
};

/// Straight from `low` up to `high` and back in each period. Each peak is `factor` times as tall as the one before.
struct Cyclic {
  double low = 0;
  double high = 0.001;
  std::int64_t period = 0;
  double factor = 1;
  Variable operator()(const Variable& t) const;
};

/// Rises in `steps` equal steps to where `then` starts, and then follows it from its own t = 0.
struct Warmup {
  std::int64_t steps = 0;
  Rate then = 0.001;
  Variable operator()(const Variable& t) const;
};

}  // namespace dodiff
