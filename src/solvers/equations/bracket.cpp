#include <algorithm>
#include <limits>

#include "dodiff/grad.hpp"
#include "solvers/equations/support.hpp"
#include "solvers/support/checks.hpp"

// Chandrupatla's method, on every element at once. It uses inverse quadratic interpolation where the last three points
// make that safe, and bisection elsewhere.
namespace dodiff {
namespace solvers {
namespace {

// Bisection takes 2,100 steps from the widest interval of float64 to the narrowest.
constexpr std::int64_t kEnoughBisections = 10'000;

// The carries of the loop. The root lies between a, which is the newest point, and b. c is the point that was dropped.
struct Bracket {
  static Bracket of(const Variables& v) { return {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]}; }
  Variables carries() const { return {a, b, c, fa, fb, fc, height, iterations, status}; }
  Variable best() const { return where(abs(fb) < abs(fa), b, a); }
  // Half the width cannot overflow.
  Variable radius() const { return abs((b / 2) - (a / 2)); }

  Variable a, b, c;
  Variable fa, fb, fc;
  // The largest finite magnitude that the function has had.
  Variable height;
  Variable iterations;
  Variable status;
};

Variable finite_magnitude(const Variable& x) { return where(is_finite(x), abs(x), 0); }

class Chandrupatla {
 public:
  Chandrupatla(TensorFunction function, DType dtype, const RootOptions& options)
      : function_(std::move(function)),
        epsilon_(epsilon_of(dtype)),
        smallest_(dtype == float32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min()),
        relative_(setting_or("relative_tolerance", options.relative_tolerance, 0)),
        absolute_(setting_or("absolute_tolerance", options.absolute_tolerance, 0)),
        limit_(count_or("max_iterations", options.max_iterations, kEnoughBisections)) {}

  Bracket run(const Variable& low, const Variable& high) const {
    const Variable at_low = function_(low);
    const Variable at_high = function_(high);
    const Variable none = full(low.graph(), int64, ops::sizes_of(low), 0);
    const Variable is_real = logical_and(is_finite(low), is_finite(high));
    const Variable signs = sign(at_low) * sign(at_high);
    const Variable status = ops::stopped_by(
        none + ops::kStillRunning, {{logical_or(logical_not(is_real), is_nan(signs)), SolverStatus::not_finite},
                                    {signs == 0, SolverStatus::success},
                                    {signs > 0, SolverStatus::not_bracketed}});
    const Bracket first{.a = low,
                        .b = high,
                        .c = low,
                        .fa = at_low,
                        .fb = at_high,
                        .fc = at_low,
                        .height = maximum(finite_magnitude(at_low), finite_magnitude(at_high)),
                        .iterations = none,
                        .status = status};
    const Variable first_radius = first.radius();
    return Bracket::of(while_loop([](const Variables& v) { return any(Bracket::of(v).status == ops::kStillRunning); },
                                  [&](const Variables& v) { return narrowed(Bracket::of(v), first_radius).carries(); },
                                  first.carries()));
  }

 private:
  // The radius at which the ends are about to be neighbours, and the one that the caller asks for.
  Variable resolution(const Bracket& now) const { return smallest_ + (epsilon_ * abs(now.best())); }
  Variable tolerance(const Bracket& now) const {
    return maximum(resolution(now), (absolute_ + (relative_ * abs(now.best()))) / 2);
  }

  Variable next_point(const Bracket& now) const {
    const auto& [a, b, c, fa, fb, fc, height, iterations, status] = now;
    const Variable along = (a - b) / (c - b);
    const Variable rise = (fa - fb) / (fc - fb);
    const Variable is_safe = logical_and(square(rise) < along, square(1 - rise) < 1 - along);
    const Variable fraction =
        ((fa / (fb - fa)) * (fc / (fb - fc))) + (((c - a) / (b - a)) * (fa / (fc - fa)) * (fb / (fc - fb)));
    const Variable margin = minimum(0.5 * tolerance(now) / now.radius(), 0.5);
    const Variable point = a + (clip(fraction, margin, 1 - margin) * (b - a));
    const Variable is_inside = logical_and(point > minimum(a, b), point < maximum(a, b));
    return where(logical_and(is_safe, is_inside), point, (a / 2) + (b / 2));
  }

  Bracket narrowed(const Bracket& now, const Variable& first_radius) const {
    const Variable runs = now.status == ops::kStillRunning;
    const Variable x = where(runs, next_point(now), now.a);
    const Variable f = function_(x);
    const Variable moves = logical_and(runs, logical_not(is_nan(f)));
    const Variable crosses = logical_and(moves, sign(f) != sign(now.fa));
    Bracket next{.a = where(moves, x, now.a),
                 .b = where(crosses, now.a, now.b),
                 .c = where(crosses, now.b, now.a),
                 .fa = where(moves, f, now.fa),
                 .fb = where(crosses, now.fa, now.fb),
                 .fc = where(crosses, now.fb, now.fa),
                 .height = maximum(now.height, finite_magnitude(f)),
                 .iterations = now.iterations + cast(runs, int64),
                 .status = {}};
    // Around a root, the values shrink with the interval, even if only as a cube root does. At a jump they do not.
    const Variable radius = next.radius();
    const Variable left = maximum(abs(next.fa), abs(next.fb)) / (4 * next.height);
    const Variable vanishes = left * square(left) <= maximum(radius / first_radius, epsilon_);
    next.status = ops::stopped_by(
        now.status, {{is_nan(f), SolverStatus::not_finite},
                     {logical_or(f == 0, logical_and(radius <= tolerance(next), vanishes)), SolverStatus::success},
                     {radius <= resolution(next), SolverStatus::discontinuous},
                     {next.iterations >= limit_, SolverStatus::iteration_limit}});
    return next;
  }

  TensorFunction function_;
  double epsilon_;
  double smallest_;
  double relative_;
  double absolute_;
  std::int64_t limit_;
};

// The search needs no derivative, so a function that has none may still be solved. Differentiating its root is then
// refused by the rule of implicit_solution, and never reads this slope.
Variable slope_at(const TensorFunction& function, const Variable& root) {
  const Variable x = stop_gradient(root);
  const Variable value = function(x);
  try {
    return grad(value, x);
  } catch (const Error&) {
    return zeros_like(x);
  }
}

Solution<Variables> solve_in_bracket(const UnaryFunction& function, Variable low, Variable high,
                                     const RootOptions& options, Failure failure) {
  // What the function captures may have more elements than the bounds.
  Variable frame = low + high;
  const GraphFunction on_bounds = traced([&](const Variables& x) { return Variables{function(x.front())}; }, {frame});
  const Variable value = on_bounds({frame}).front();
  if (value.dtype() != frame.dtype()) fail("the function must give {}, but gives {}", frame.dtype(), value.type());
  TensorFunction residual = [&](const Variable& x) { return on_bounds({x}).front(); };
  if (!provably_equal(value.shape(), frame.shape())) {
    frame += value;
    residual = traced("the function", function, frame);
  }
  low = broadcast_to(low, ops::sizes_of(frame));
  high = broadcast_to(high, ops::sizes_of(frame));

  const Bracket last = Chandrupatla(residual, low.dtype(), options).run(low, high);
  Variable root = last.best();
  if (failure == Failure::throws) {
    root = ops::after_check(
        root, ops::checked_status(
                  last.status, "find_root_between",
                  {{SolverStatus::not_bracketed, "needs a function with opposite signs at the two bounds"},
                   {SolverStatus::not_finite, "meets a bound that is not finite, or a NaN in the function"},
                   {SolverStatus::discontinuous, "finds a jump or a pole where the sign changes, and no root"},
                   {SolverStatus::iteration_limit, "has not converged after max_iterations"}}));
  }
  const TensorFunction solve = [&](const Variable& b) {
    const Variable slope = slope_at(residual, root);
    const Variable is_regular = logical_and(slope != 0, logical_not(is_nan(slope)));
    return checked_derivative(b / slope, b == 0, logical_and(ops::has_succeeded(last.status), is_regular), failure,
                              "the root has no derivative, because the function's slope there is 0 or NaN");
  };
  return solution_of({ops::implicit_solution(root, {.residual = residual, .solve = solve, .solve_transposed = solve})},
                     last.status, last.iterations);
}

Solution<Variables> add_bracket(const UnaryFunction& function, const Operand& low, const Operand& high,
                                const RootOptions& options, Failure failure) {
  const Variable& like = low.variable().defined() ? low.variable() : high.variable();
  if (!like.defined()) {
    return with_typed_unknowns(
        "find_root_between", {low.variable_or_literal()}, {},
        [&](const Variables& x) { return Variables{function(x.front())}; },
        [&](const Variables& typed) { return add_bracket(function, typed.front(), high, options, failure); });
  }
  return add_solver("find_root_between", {like}, failure, {},
                    [&] { return solve_in_bracket(function, low.beside(like), high.beside(like), options, failure); });
}

}  // namespace
}  // namespace solvers

Variable find_root_between(const UnaryFunction& function, const Operand& low, const Operand& high,
                           const RootOptions& options) {
  return solvers::add_bracket(function, low, high, options, solvers::Failure::throws).value.front();
}

Solution<Variable> try_find_root_between(const UnaryFunction& function, const Operand& low, const Operand& high,
                                         const RootOptions& options) {
  return solvers::only_value(solvers::add_bracket(function, low, high, options, solvers::Failure::is_reported));
}

}  // namespace dodiff
