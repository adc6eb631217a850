#include <algorithm>
#include <cmath>

#include "dodiff/grad.hpp"
#include "dodiff/ops/matmul.hpp"
#include "solvers/equations/support.hpp"
#include "solvers/support/checks.hpp"

// Newton's method on one vector that holds all the unknowns.
namespace dodiff {
namespace solvers {
namespace {

using ops::kStillRunning;

Variable joined_vector(Variables parts) {
  for (Variable& part : parts) part = reshape(part, {-1});
  return parts.size() == 1 ? parts.front() : concatenate(parts);
}

Variables parts_like(const Variable& vector, Variables like) {
  if (like.size() == 1) return {reshape(vector, ops::sizes_of(like.front()))};
  Variable begin = counter(vector, 0);
  for (Variable& part : like) {
    const Variable end = begin + element_count(part);
    part = reshape(slice(vector, begin, end), ops::sizes_of(part));
    begin = end;
  }
  return like;
}

// The Jacobian, and its inverse, which is not finite if there is none.
struct Linearization {
  Linearization(const TensorFunction& function, const Variable& at) {
    // A new variable, which the function cannot have captured.
    const Variable x = stop_gradient(at);
    matrix = jacobian(function(x), x);
    inverse = at.shape() == Shape{1} ? 1 / matrix : apply_op("inverse", {matrix}, {{"check", false}});
  }
  Variable matrix;
  Variable inverse;
};

class Newton {
 public:
  Newton(TensorFunction function, DType dtype, const RootOptions& options)
      : function_(std::move(function)),
        epsilon_(epsilon_of(dtype)),
        relative_(
            std::max(4 * epsilon_, setting_or("relative_tolerance", options.relative_tolerance, std::sqrt(epsilon_)))),
        absolute_(setting_or("absolute_tolerance", options.absolute_tolerance, 100 * epsilon_)),
        limit_(count_or("max_iterations", options.max_iterations, 100)) {}

  // Returns the point, its residuals, the number of iterations and the status.
  Variables run(const Variable& guess) const {
    const Variable residuals = function_(guess);
    const Variable is_real = logical_and(all(is_finite(guess)), all(is_finite(residuals)));
    const Variable status = ops::stopped_by(
        counter(guess, kStillRunning),
        {{logical_not(is_real), SolverStatus::not_finite}, {all(residuals == 0), SolverStatus::success}});
    return while_loop([](const Variables& c) { return c[3] == kStillRunning; },
                      [&](const Variables& c) { return iterate(c[0], c[1], c[2] + 1, c[3]); },
                      {guess, residuals, counter(guess, 0), status});
  }

 private:
  // The phases of a line search.
  static constexpr std::int64_t kAlongNewton = 0;
  static constexpr std::int64_t kDownhill = 1;
  static constexpr std::int64_t kGaveUp = 2;
  static constexpr std::int64_t kAccepted = 3;

  Variables iterate(const Variable& x, const Variable& f, const Variable& iteration, const Variable& status) const {
    const Linearization linear(function_, x);
    const Variable is_smooth = all(is_finite(linear.matrix));
    const Variable correction = -matmul(linear.inverse, f);
    const Variable is_regular = logical_and(is_smooth, logical_and(all(is_finite(correction)), any(correction != 0)));
    const Variable step = where(is_regular, correction, 0);

    const Variable is_precise = all(abs(step) <= relative_ * abs(x));
    const Variable slack = absolute_ + (100 * epsilon_ * largest_magnitude(x));
    const Variable is_near = logical_and(is_regular, nears_root(x, f, step, where(is_precise, 0, slack)));
    const Variables found = search(x, f, linear, step, is_near);

    // The absolute tolerance ends the search only once it stops gaining, so that a tiny root is accurate too.
    const Variable gains = norm2(matmul(linear.inverse, found[1])) <= 0.5 * norm2(step);
    const Variable is_spent = iteration >= limit_;
    const Variable is_done = logical_and(is_near, logical_or(is_precise, logical_or(logical_not(gains), is_spent)));
    const Variable is_stuck = found[2] == kGaveUp;
    return {found[0], found[1], iteration,
            ops::stopped_by(status, {{logical_or(is_done, all(found[1] == 0)), SolverStatus::success},
                                     {logical_and(is_stuck, logical_not(is_smooth)), SolverStatus::not_finite},
                                     {logical_and(is_stuck, logical_not(is_regular)), SolverStatus::singular},
                                     {is_stuck, SolverStatus::stalled},
                                     {is_spent, SolverStatus::iteration_limit}})};
  }

  // Whether the step is within the tolerance, and leads to a root. Newton's step is short beside a pole or a vertical
  // tangent too, but there the residuals do not go on changing in proportion to a longer step.
  Variable nears_root(const Variable& x, const Variable& f, const Variable& step, const Variable& slack) const {
    const Variable ratio = largest_magnitude(where(step == 0, 0, step / (slack + (relative_ * abs(x)))));
    const Variable beyond = x + where(step == 0, 0, 4 * (step / ratio));
    return logical_and(ratio <= 1, norm2(function_(beyond) - f) >= 2 * norm2(f));
  }

  // Halves Newton's step until the next correction, by the same Jacobian, is shorter. That test does not depend on the
  // scales of the equations. If it fails, the search goes down the gradient of the residuals' norm. Returns the point,
  // its residuals and the last phase.
  Variables search(const Variable& x, const Variable& f, const Linearization& linear, const Variable& step,
                   const Variable& is_near) const {
    const Variable size = norm2(f);
    const Variable gradient = matmul(f / size, linear.matrix);
    const Variable steepness = norm2(gradient);
    const Variable unit = gradient / steepness;
    const Variable response = norm2(matmul(linear.matrix, unit));
    const Variable cauchy = -unit * ((size / response) * (steepness / response));
    const Variable downhill = where(all(is_finite(cauchy)), cauchy, 0);

    const auto attempt = [&](const Variables& c) {
      const Variable& phase = c[2];
      const Variable& length = c[3];
      const Variable is_newton = phase == kAlongNewton;
      const Variable point = x + (length * where(is_newton, step, downhill));
      const Variable residuals = function_(point);
      const Variable kept =
          where(is_newton, norm2(matmul(linear.inverse, residuals)) / norm2(step), norm2(residuals) / size);
      const Variable is_better = logical_and(kept < 1 - (1e-4 * length), all(is_finite(point)));
      const Variable is_short = where(is_newton, length < 1e-4, length < epsilon_ * epsilon_);
      const Variable ends_phase = logical_or(is_short, all(point == x));
      return Variables{where(is_better, point, x), where(is_better, residuals, f),
                       where(is_better, kAccepted, where(is_near, kGaveUp, phase + cast(ends_phase, int64))),
                       where(ends_phase, 1, length / 2)};
    };
    return while_loop([](const Variables& c) { return c[2] <= kDownhill; }, attempt,
                      {x, f, counter(x, kAlongNewton), ops::scalar_like(x, 1)});
  }

  TensorFunction function_;
  double epsilon_;
  double relative_;
  double absolute_;
  std::int64_t limit_;
};

Solution<Variables> solve_by_newton(const RootSystem& function, const Variables& guess, const RootOptions& options,
                                    Failure failure) {
  const Variable start = joined_vector(guess);
  const auto on_vector = [&](const Variable& x) {
    const Variables residuals = function(parts_like(x, guess));
    if (residuals.empty()) fail("the function gives no residuals");
    Variable all_residuals = joined_vector(residuals);
    if (provably_different(all_residuals.shape(), x.shape())) {
      fail("the function gives {} residuals for {} unknowns; LevenbergMarquardt solves least-squares problems",
           all_residuals.shape()[0], x.shape()[0]);
    }
    return all_residuals;
  };
  const TensorFunction residual = traced("the function", on_vector, start);
  const Variables last = Newton(residual, start.dtype(), options).run(start);
  Variable root = last[0];
  const Variable& status = last[3];
  if (failure == Failure::throws) {
    root = ops::after_check(
        root, ops::checked_status(
                  status, "find_root",
                  {{SolverStatus::iteration_limit, "has not converged after max_iterations"},
                   {SolverStatus::not_finite, "meets a NaN or an infinity in the guess, the function or its Jacobian"},
                   {SolverStatus::singular, "is stuck where the Jacobian is singular; try another guess"},
                   {SolverStatus::stalled,
                    "finds no step that reduces the residuals; there may be no root near the guess"}}));
  }
  const auto solver = [&](bool transposed) -> TensorFunction {
    return [&, transposed](const Variable& b) {
      const Linearization linear(residual, root);
      const Variable z = transposed ? matmul(b, linear.inverse) : matmul(linear.inverse, b);
      const Variable is_regular = logical_and(all(is_finite(linear.matrix)), all(is_finite(linear.inverse)));
      return checked_derivative(z, all(b == 0), logical_and(ops::has_succeeded(status), is_regular), failure,
                                "the root has no derivative, because the Jacobian there is singular or not finite");
    };
  };
  const Variable solution =
      ops::implicit_solution(root, {.residual = residual, .solve = solver(false), .solve_transposed = solver(true)});
  return solution_of(parts_like(solution, guess), status, last[2]);
}

Solution<Variables> add_newton(const RootSystem& function, const Variables& guess, const RootOptions& options,
                               Failure failure, SourceLocation where) {
  if (has_numbers(guess)) {
    return with_typed_unknowns("find_root", guess, {}, function, [&](const Variables& typed) {
      return add_newton(function, typed, options, failure, where);
    });
  }
  return add_solver("find_root", guess, failure, where,
                    [&] { return solve_by_newton(function, guess, options, failure); });
}

RootSystem as_root_system(const UnaryFunction& function) {
  return [&function](const Variables& x) { return Variables{function(x.front())}; };
}

}  // namespace
}  // namespace solvers

Variables find_root(const RootSystem& function, const Variables& guess, const RootOptions& options,
                    SourceLocation where) {
  return solvers::add_newton(function, guess, options, solvers::Failure::throws, where).value;
}

Variable find_root(const UnaryFunction& function, const Variable& guess, const RootOptions& options,
                   SourceLocation where) {
  return find_root(solvers::as_root_system(function), Variables{guess}, options, where).front();
}

Solution<Variables> try_find_root(const RootSystem& function, const Variables& guess, const RootOptions& options,
                                  SourceLocation where) {
  return solvers::add_newton(function, guess, options, solvers::Failure::is_reported, where);
}

Solution<Variable> try_find_root(const UnaryFunction& function, const Variable& guess, const RootOptions& options,
                                 SourceLocation where) {
  return solvers::only_value(try_find_root(solvers::as_root_system(function), Variables{guess}, options, where));
}

}  // namespace dodiff
