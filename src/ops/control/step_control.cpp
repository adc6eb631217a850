#include "ops/control/step_control.hpp"

#include <limits>
#include <numbers>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/control/loops.hpp"
#include "ops/control/solver_support.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::ops {
namespace {

// The proportional-integral controller that Hairer and Wanner give for a method of order 5.
constexpr double kStepSafety = 0.9;
constexpr double kErrorExponent = 0.17;
constexpr double kHistoryExponent = 0.04;
constexpr double kMostShrinkage = 0.2;
constexpr double kMostGrowth = 10;
// A step grows by this factor if it then reaches the end.
constexpr double kStretch = 1.01;
// No step is smaller than the first of these, or than the second times the position.
constexpr double kSmallestStep = 1e-30;
constexpr double kPositionResolution = 4 * std::numeric_limits<double>::epsilon();
// A probe that is not finite after so short a step is at a singularity of a derivative, which may not be one that the
// caller asked for. The probe restarts from zero.
constexpr double kSingularStep = 1e-10;
// An element of a probe may be a sum that cancels. Its error is measured against at least this part of the largest.
constexpr double kProbeFloor = 0.01;
// A derivative's loop records the sizes of this many attempts. Clearing the record is a cost of every short solve.
constexpr std::int64_t kRecordedSteps = 512;

// The carries of the loop.
struct StepState {
  static constexpr std::size_t kControls = 5;

  static StepState of(const Variables& carries) {
    return {carries[0], carries[1], carries[2], carries[3], carries[4], rest_of(carries, kControls)};
  }
  Variables carries() const { return chained({position, size, last_ratio, attempts, status}, states); }

  Variable position;
  Variable size;
  // The last attempt's error over the tolerance.
  Variable last_ratio;
  Variable attempts;
  Variable status;
  Variables states;
};

Sizes axes_within_sample(const Variable& state, const Variable& samples) {
  if (state.rank() < samples.rank()) fail("the state {} lacks the axes of the step size {}", state, samples);
  return rest_of(iota(state.rank()), static_cast<std::size_t>(samples.rank()));
}

Variable largest_in_sample(const Variable& x, const Variable& samples, bool keep_dims = false) {
  const Sizes axes = axes_within_sample(x, samples);
  return axes.empty() ? x : max(x, axes, keep_dims);
}

Variables one_step(const Stepper& stepper, const Variable& position, const Variable& size, const Variables& states) {
  return stepper.step(size.graph(), chained(chained({position, size}, states), stepper.parameters));
}

// The largest error over the tolerance, which is infinite if anything is not finite. It restarts singular probes.
Variable error_ratio(const Stepper& stepper, const Variable& size, const Variables& states, Variables& results) {
  Variable worst = zeros_like(size);
  for (std::size_t i = 0; i < states.size(); ++i) {
    const bool is_probe = i >= stepper.solved;
    const Variable error = results[states.size() + i];
    const Variable is_real = logical_and(is_finite(results[i]), is_finite(error));
    const Variable next = where(is_real, results[i], 0);
    Variable magnitude = maximum(abs(states[i]), abs(next));
    if (is_probe) magnitude = maximum(magnitude, kProbeFloor * largest_in_sample(magnitude, size, true));
    const Variable allowed = stepper.tolerances.absolute + (stepper.tolerances.relative * magnitude);
    // A huge ratio stays finite, so that it is not taken for a NaN.
    Variable ratio = where(error == 0, 0, minimum(abs(error) / allowed, 1e4));
    ratio = where(is_real, ratio, std::numeric_limits<double>::infinity());
    if (is_probe) {
      ratio = where(logical_or(is_real, for_each_sample(size > kSingularStep, ratio)), ratio, 0);
      results[i] = next;
    }
    worst = maximum(worst, cast(largest_in_sample(ratio, size), worst.dtype()));
  }
  return worst;
}

StepState first_state(const Stepper& stepper) {
  const Variable& size = stepper.first_size;
  const Variable status =
      stopped_by(full_like(stepper.limit, kStillRunning), {{stepper.limit <= 0, SolverStatus::iteration_limit}});
  return {.position = zeros_like(size),
          .size = where(size > kSmallestStep, size, kSmallestStep),
          .last_ratio = ones_like(size),
          .attempts = zeros_like(stepper.limit),
          .status = status,
          .states = stepper.states};
}

// One attempt. Its output is the size by which the position has advanced.
ScanResult attempt_step(const Stepper& stepper, const Variables& carries) {
  const StepState now = StepState::of(carries);
  const Variable runs = now.status == kStillRunning;
  const Variable wanted = where(stepper.largest_size < now.size, stepper.largest_size, now.size);
  const Variable left = 1 - now.position;
  const Variable is_last = kStretch * wanted >= left;
  const Variable size = where(runs, where(is_last, left, wanted), 0);
  Variables results = one_step(stepper, now.position, size, now.states);
  const Variable ratio = maximum(error_ratio(stepper, size, now.states, results), 1e-10);
  const Variable is_accepted = logical_and(runs, ratio <= 1);

  const Variable history = kHistoryExponent * log(clip(now.last_ratio, 1e-4, 1));
  const Variable factor = clip(kStepSafety * exp(history - (kErrorExponent * log(ratio))), kMostShrinkage, kMostGrowth);
  // A step does not grow straight after a rejection, and one that the end has cut short says nothing against `wanted`.
  Variable next_size = size * where(now.last_ratio > 1, minimum(factor, 1), factor);
  next_size = where(logical_and(is_accepted, size < wanted), maximum(next_size, wanted), next_size);

  const Variable advance = where(is_accepted, size, 0);
  StepState next{.position = now.position + advance,
                 .size = where(runs, next_size, now.size),
                 .last_ratio = ratio,
                 .attempts = now.attempts + cast(runs, int64),
                 .status = {},
                 .states = now.states};
  const Variable is_stuck =
      logical_and(next_size < size, next_size < maximum(kPositionResolution * next.position, kSmallestStep));
  next.status = stopped_by(now.status, {{logical_and(is_accepted, is_last), SolverStatus::success},
                                        {logical_and(is_stuck, is_inf(ratio)), SolverStatus::not_finite},
                                        {is_stuck, SolverStatus::stalled},
                                        {next.attempts >= stepper.limit, SolverStatus::iteration_limit}});
  for (std::size_t i = 0; i < next.states.size(); ++i) {
    next.states[i] = where(for_each_sample(is_accepted, results[i]), results[i], now.states[i]);
  }
  return {.carries = next.carries(), .outputs = {advance}};
}

// The last carries, and then the number of trips. If there is a `record`, it is a carry after the others, and each
// attempt writes its advance to a row of it, or to the last row.
Variables run_attempts(const Stepper& stepper, const Variable& record) {
  While loop{.graph = stepper.limit.graph(), .carries = first_state(stepper).carries()};
  const std::size_t count = loop.carries.size();
  if (record.defined()) loop.carries.push_back(record);
  const auto any_runs = [](const Variables& carries, const Variable& /*index*/) {
    return Variables{any(StepState::of(carries).status == kStillRunning)};
  };
  const auto attempt = [&](const Variables& carries, const Variable& index) {
    auto [next, advance] = attempt_step(stepper, range_of(carries, 0, count));
    if (record.defined()) next.push_back(scatter(carries.back(), minimum(index, kRecordedSteps - 1), advance.front()));
    return next;
  };
  return loop.with_functions(any_runs, attempt).add();
}

// Rounds up to one of 1, 2, 3, 4, 6, 8, 12, 16 and so on. Each number of steps needs its own plan.
Variable padded_count(const Variable& count) {
  const Variable octave = floor(log(cast(maximum(count, 1), float64)) / std::numbers::ln2);
  const Variable unit = maximum(cast(round(pow(2.0, octave - 1)), int64), 1);
  return (count + unit - 1) / unit * unit;
}

}  // namespace

Variable for_each_sample(const Variable& values, const Variable& state) {
  if (values.rank() == 0) return values;
  const Sizes axes = axes_within_sample(state, values);
  return axes.empty() ? values : expand_dims(values, axes);
}

StepsTaken take_steps(const Stepper& stepper) {
  const StepState last = StepState::of(run_attempts(stepper, {}));
  return {.states = range_of(last.states, 0, stepper.states.size()),
          .next_size = last.size,
          .attempts = last.attempts,
          .status = last.status};
}

Variables with_step_sizes(const Stepper& stepper,
                          const std::function<Variables(const Variable& sizes, const Variable& status)>& use) {
  const Graph graph = stepper.limit.graph();
  const Integers rows = joined(graph, kRecordedSteps, sizes_of(stepper.first_size));
  const Variables results = run_attempts(stepper, full(graph, stepper.first_size.dtype(), rows, 0));
  const Variable count = padded_count(results.back());
  return counted_block(count, [&] {
    // If the record is too short, the loop runs again, now that its length is known.
    const Variable repeated = where(count > kRecordedSteps, count, 0);
    const Scan loop{.graph = graph, .carries = first_state(stepper).carries(), .length = repeated};
    const auto attempt = [&](const Variables& carries, const Variables& /*slices*/, const Variable& /*index*/) {
      return attempt_step(stepper, carries);
    };
    const Variable recorded = slice(results[results.size() - 2], 0, count - repeated);
    return use(concatenate({recorded, loop.with_body(attempt).add().outputs.front()}), StepState::of(results).status);
  });
}

Variables replay_steps(const Stepper& stepper, const Variable& sizes) {
  const auto advance = [&](const Variables& carries, const Variables& slices, const Variable& /*index*/) {
    const Variable& size = slices.front();
    const Variables results = one_step(stepper, carries.front(), size, rest_of(carries, 1));
    ScanResult next{.carries = carries};
    next.carries.front() += size;
    for (std::size_t i = 1; i < carries.size(); ++i) {
      next.carries[i] = where(for_each_sample(size > 0, carries[i]), results[i - 1], carries[i]);
    }
    return next;
  };
  const Scan loop{.graph = sizes.graph(),
                  .carries = chained({zeros_like(stepper.first_size)}, stepper.states),
                  .sequences = {sizes}};
  return rest_of(loop.with_body(advance).add().carries, 1);
}

}  // namespace dodiff::ops
