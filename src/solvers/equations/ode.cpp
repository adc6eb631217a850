#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "dodiff/ops/indexing.hpp"
#include "ops/control/literal_results.hpp"
#include "ops/control/loops.hpp"
#include "ops/control/ode_steps.hpp"
#include "solvers/equations/support.hpp"
#include "solvers/support/checks.hpp"

// A scan goes from each time to the next. In each interval the time is a linear function of a position from 0 to 1, so
// the times are parameters of the equation like any others, and an interval may be empty or run backwards.
namespace dodiff {
namespace solvers {
namespace {

// The Dormand-Prince 5(4) pair. Its last stage is at the new state.
constexpr std::size_t kStages = 7;
using StageWeights = std::array<double, kStages>;
constexpr StageWeights kStageTimes{0, 1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
constexpr std::array<StageWeights, kStages> kStageWeights{{
    {},
    {1.0 / 5},
    {3.0 / 40, 9.0 / 40},
    {44.0 / 45, -56.0 / 15, 32.0 / 9},
    {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
    {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
    {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84},
}};
constexpr StageWeights kErrorWeights{71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                     -17253.0 / 339200, 22.0 / 525, -1.0 / 40};

// Takes the time in float64.
using Slopes = std::function<Variables(const Variable& time, const Variables& states)>;

Slopes traced_slopes(const OdeSystem& function, const Variable& time, const Variables& states) {
  const auto checked = [&](const Variables& arguments) {
    const Variables state = ops::rest_of(arguments, 1);
    Variables slopes = ops::typed_like_carries(function(arguments.front(), state), state);
    if (slopes.size() != states.size()) {
      fail("the state has {} tensors, but the function gives {}", states.size(), slopes.size());
    }
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      if (ops::provably_different(slopes[i].type(), states[i].type())) {
        fail("the function gives {} for the state {}", slopes[i].type(), states[i]);
      }
    }
    return slopes;
  };
  return [copy = traced(checked, ops::chained({time}, states)), dtype = time.dtype()](
             const Variable& t, const Variables& y) { return copy(ops::chained({cast(t, dtype)}, y)); };
}

// For each tensor of the state, `length` times the weighted sum of the stages' slopes.
Variables increments(const std::vector<Variables>& stages, const StageWeights& weights, const Variable& length) {
  Variables sums = stages.front();
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] *= weights.front();
    for (std::size_t stage = 1; stage < stages.size(); ++stage) {
      if (weights[stage] != 0) sums[i] += weights[stage] * stages[stage][i];
    }
    sums[i] *= cast(length, sums[i].dtype());
  }
  return sums;
}

Variables moved_by(Variables states, const Variables& changes) {
  for (std::size_t i = 0; i < states.size(); ++i) states[i] += changes[i];
  return states;
}

ops::StepFunction dormand_prince(const Slopes& slopes, const Variable& start, const Variable& end) {
  return [=](const Variable& position, const Variable& size, const Variables& states) {
    const Variable length = size * (end - start);
    std::vector<Variables> stages;
    stages.reserve(kStages);
    Variables point = states;
    for (std::size_t stage = 0; stage < kStages; ++stage) {
      if (stage > 0) point = moved_by(states, increments(stages, kStageWeights[stage], length));
      const Variable at = position + (kStageTimes[stage] * size);
      // This form is exact at both ends, beyond which the function may not be defined.
      stages.push_back(slopes(((1 - at) * start) + (at * end), point));
    }
    return ops::chained(point, increments(stages, kErrorWeights, length));
  };
}

// The estimate of Hairer, Nørsett and Wanner, from the slope and its change over a short Euler step.
Variable estimated_first_step(const Slopes& slopes, const Variables& states, const Variable& times,
                              const ops::StepTolerances& tolerances) {
  const auto norm = [&](const Variables& values) {
    Variables norms = values;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Variable allowed = tolerances.absolute + (tolerances.relative * abs(states[i]));
      norms[i] = cast(largest_magnitude(where(allowed > 0, values[i] / allowed, 0)), float64);
    }
    return max(stack(norms));
  };
  const Variable start = select(times, 0, 0);
  const Variable reach = gather(times, argmax(abs(times - start))) - start;
  const Variable cautious = 1e-6 * abs(reach);
  const Variables first = slopes(start, states);
  const Variable size = norm(states);
  const Variable speed = norm(first);
  const Variable trial = where(minimum(size, speed) > 1e-5, minimum(0.01 * size / speed, abs(reach)), cautious);
  const Variable signed_trial = sign(reach) * trial;
  Variables changes = slopes(start + signed_trial, moved_by(states, increments({first}, {1}, signed_trial)));
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i] -= first[i];
  const Variable step = minimum(100 * trial, pow(0.01 / maximum(speed, norm(changes) / trial), 0.2));
  return stop_gradient(where(step > 0, step, cautious));
}

ops::StepTolerances tolerances_for(const Variables& states, const OdeOptions& options) {
  const bool is_narrow = std::ranges::count(states, float32, &Variable::dtype) > 0;
  const double relative = setting_or("relative_tolerance", options.relative_tolerance, is_narrow ? 1e-5 : 1e-8);
  const double absolute = setting_or("absolute_tolerance", options.absolute_tolerance, relative / 100);
  if (relative == 0 && absolute == 0) fail("the tolerances must not both be 0");
  return {.relative = relative, .absolute = absolute};
}

Solution<Variables> integrate(const OdeSystem& function, const Variables& initial, const Variable& given_times,
                              const OdeOptions& options, Failure failure) {
  if (!is_floating(given_times.dtype()) || given_times.rank() != 1 || given_times.shape()[0] == 0) {
    fail("the times {} must be a floating-point vector that starts with the initial time", given_times);
  }
  check_count("max_steps", options.max_steps);
  const ops::StepTolerances tolerances = tolerances_for(initial, options);
  const double longest = setting_or("max_step", options.max_step, std::numeric_limits<double>::infinity());
  if (longest == 0 || setting_or("first_step", options.first_step, 1) == 0) fail("a step must be longer than 0");
  const Slopes slopes = traced_slopes(function, select(given_times, 0, 0), initial);
  const Variable times = cast(given_times, float64);
  const Variable first_step = options.first_step ? ops::scalar_like(times, *options.first_step)
                                                 : estimated_first_step(slopes, initial, times, tolerances);

  // The carries are the length of the next step, the number of steps, the status and the states.
  const auto cross = [&](const Variables& carries, const Variables& ends, const Variable& /*index*/) {
    const Variables states = ops::rest_of(carries, 3);
    const Variable span = stop_gradient(abs(ends[1] - ends[0]));
    const Variable is_alive = ops::has_succeeded(carries[2]);
    const ops::StepsTaken taken =
        ops::ode_steps(dormand_prince(slopes, ends[0], ends[1]),
                       {.first_size = where(span > 0, carries[0] / span, 1),
                        .largest_size = longest / span,
                        .limit = cast(is_alive, int64) * options.max_steps,
                        .states = states,
                        .tolerances = tolerances},
                       {.check = failure == Failure::throws, .control_derivatives = options.control_derivatives});
    ScanResult next{.carries = {where(span > 0, taken.next_size * span, carries[0]), carries[1] + taken.attempts,
                                where(is_alive, taken.status, carries[2])},
                    .outputs = taken.states};
    // A failed sample keeps a finite state, so that it puts no NaN into the gradient of a shared parameter.
    next.carries.reserve(carries.size());
    for (std::size_t i = 0; i < states.size(); ++i) {
      next.carries.push_back(where(ops::has_succeeded(taken.status), taken.states[i], states[i]));
    }
    return next;
  };
  const ops::Scan loop{
      .graph = times.graph(),
      .carries =
          ops::chained({first_step, counter(times, 0), counter(times, ops::code_of(SolverStatus::success))}, initial),
      .sequences = {slice(times, 0, -1), slice(times, 1, std::numeric_limits<std::int64_t>::max())}};
  auto [last, rows] = loop.with_body(cross).add();
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = concatenate({expand_dims(initial[i], 0), rows[i]});
  return solution_of(rows, last[2], last[1]);
}

Solution<Variables> add_ode(const OdeSystem& function, const Variables& initial, const OdeTimes& times,
                            const OdeOptions& options, Failure failure, SourceLocation where) {
  if (has_numbers(initial)) {
    return with_typed_unknowns(
        "solve_ode", initial, times.variables(), [&](const Variables& y) { return function(0, y); },
        [&](const Variables& typed) { return add_ode(function, typed, times, options, failure, where); });
  }
  return add_solver("solve_ode", initial, failure, where,
                    [&] { return integrate(function, initial, times.beside(initial.front()), options, failure); });
}

OdeSystem as_system(const OdeFunction& function) {
  return [&function](const Variable& t, const Variables& y) { return Variables{function(t, y.front())}; };
}

}  // namespace
}  // namespace solvers

Variables OdeTimes::variables() const {
  Variables all{vector_};
  all.reserve(1 + list_.size());
  for (const Operand& time : list_) all.push_back(time.variable());
  std::erase_if(all, is_number);
  return all;
}

Variable OdeTimes::beside(const Variable& state) const {
  if (vector_.defined()) return vector_;
  if (list_.empty()) return state.graph().constant(Tensor({std::ssize(numbers_)}, numbers_).cast(state.dtype()));
  const auto named = std::ranges::find_if(list_, [](const Operand& time) { return time.variable().defined(); });
  Variables times;
  times.reserve(list_.size());
  for (const Operand& time : list_) times.push_back(time.beside(named == list_.end() ? state : named->variable()));
  return stack(times);
}

Variables solve_ode(const OdeSystem& function, const Variables& initial, const OdeTimes& times,
                    const OdeOptions& options, SourceLocation where) {
  return solvers::add_ode(function, initial, times, options, solvers::Failure::throws, where).value;
}

Variable solve_ode(const OdeFunction& function, const Variable& initial, const OdeTimes& times,
                   const OdeOptions& options, SourceLocation where) {
  return solve_ode(solvers::as_system(function), Variables{initial}, times, options, where).front();
}

Solution<Variables> try_solve_ode(const OdeSystem& function, const Variables& initial, const OdeTimes& times,
                                  const OdeOptions& options, SourceLocation where) {
  return solvers::add_ode(function, initial, times, options, solvers::Failure::is_reported, where);
}

Solution<Variable> try_solve_ode(const OdeFunction& function, const Variable& initial, const OdeTimes& times,
                                 const OdeOptions& options, SourceLocation where) {
  return solvers::only_value(try_solve_ode(solvers::as_system(function), Variables{initial}, times, options, where));
}

}  // namespace dodiff
