#include <cmath>

#include "dodiff/ops/matmul.hpp"
#include "solvers/equations/support.hpp"
#include "solvers/support/checks.hpp"

// Preconditioned conjugate gradients. The residual that the method updates drifts away from the true one, so an outer
// loop computes the true residual, and solves for a correction until that meets the tolerance.
namespace dodiff {
namespace solvers {
namespace {

struct LinearSolution {
  Variable x;
  Variable iterations;
  Variable status;
};

class ConjugateGradient {
 public:
  ConjugateGradient(const TensorFunction& multiply, const Variable& b, const ConjugateGradientOptions& options)
      : multiply_(traced("the operator", multiply, b)),
        precondition_(options.preconditioner ? traced("the preconditioner", options.preconditioner, b)
                                             : [](const Variable& residual) { return residual; }),
        rounding_(std::cbrt(epsilon_of(b.dtype()))),
        tolerance_(setting_or("tolerance", options.tolerance, b.dtype() == float32 ? 1e-6 : 1e-12)),
        acceptable_(options.tolerance.value_or(rounding_)),
        limit_(options.max_iterations ? counter(b, count_or("max_iterations", options.max_iterations, 1))
                                      : 100 + (10 * element_count(b))) {}

  const TensorFunction& multiply() const { return multiply_; }

  LinearSolution solve(const Variable& b, const Variable& guess) const {
    const Variable size = norm2(b);
    const Variable start = guess.defined() ? where(size == 0, 0, guess) : zeros_like(b);
    const Variable first_residual = guess.defined() ? b - multiply_(start) : b;
    const Variable first_error = norm2(first_residual);
    const Variable first_status = ops::stopped_by(counter(b, ops::kStillRunning),
                                                  {{logical_not(is_finite(first_error)), SolverStatus::not_finite},
                                                   {first_error <= tolerance_ * size, SolverStatus::success}});
    // The carries are x, its residual, the number of iterations and the status.
    const auto refine = [&](const Variables& c) {
      // A residual of norm 1 keeps the products from overflowing and underflowing.
      const Variable before = norm2(c[1]);
      const LinearSolution correction = iterate(c[1] / before, 0.5 * tolerance_ * (size / before), c[2]);
      const Variable x = c[0] + (before * correction.x);
      const Variable residual = b - multiply_(x);
      const Variable error = norm2(residual);
      const Variable is_rounding = logical_and(ops::has_succeeded(correction.status), error > 0.5 * before);
      const auto ended = [&](SolverStatus status) {
        return ops::StopRule{correction.status == ops::code_of(status), status};
      };
      return Variables{
          x, residual, correction.iterations,
          ops::stopped_by(c[3], {{error <= tolerance_ * size, SolverStatus::success},
                                 {logical_not(is_finite(error)), SolverStatus::not_finite},
                                 ended(SolverStatus::not_finite),
                                 ended(SolverStatus::not_positive_definite),
                                 {logical_and(is_rounding, error <= acceptable_ * size), SolverStatus::success},
                                 {is_rounding, SolverStatus::stalled},
                                 {correction.iterations >= limit_, SolverStatus::iteration_limit}})};
    };
    const Variables last = while_loop([](const Variables& c) { return c[3] == ops::kStillRunning; }, refine,
                                      {start, first_residual, counter(b, 0), first_status});
    return {.x = last[0], .iterations = last[2], .status = last[3]};
  }

  // A solution is checked by its residual, and so is right for any matrix. A derivative needs the transpose, and is
  // right only if p . A z equals z . A p.
  Variable is_symmetric_on(const Variable& z) const {
    const Variable p = ops::probe_direction(z, 0);
    const Variable unit = where(z == 0, 0, z / largest_magnitude(z));
    const Variable one_way = p * multiply_(unit);
    const Variable other_way = unit * multiply_(p);
    return abs(sum(one_way - other_way)) <= rounding_ * (norm2(one_way) + norm2(other_way));
  }

 private:
  // Iterates from zero until the updated residual's norm is at most `target`.
  LinearSolution iterate(const Variable& b, const Variable& target, const Variable& iterations) const {
    // Below this, the updated residual says nothing about the true one, and its square may underflow.
    const Variable reachable = maximum(target, 0.01 * epsilon_of(b.dtype()));
    // The carries are x, the residual, the direction, the last weighted square of the residual, the number of
    // iterations and the status.
    const auto step = [&](const Variables& c) {
      const Variable preconditioned = precondition_(c[1]);
      const Variable weight = sum(c[1] * preconditioned);
      const Variable direction = preconditioned + where(c[3] == 0, 0, weight / c[3]) * c[2];
      const Variable image = multiply_(direction);
      const Variable curvature = sum(direction * image);
      const Variable length = weight / curvature;
      const Variable is_real = logical_and(is_finite(weight), is_finite(curvature));
      const Variable moves = logical_and(logical_and(is_real, is_finite(length)), minimum(weight, curvature) > 0);
      const Variable residual = c[1] - (length * image);
      const Variable count = c[4] + 1;
      return Variables{where(moves, c[0] + (length * direction), c[0]),
                       residual,
                       direction,
                       weight,
                       count,
                       ops::stopped_by(c[5], {{logical_not(is_real), SolverStatus::not_finite},
                                              {logical_not(moves), SolverStatus::not_positive_definite},
                                              {sum(square(residual)) <= square(reachable), SolverStatus::success},
                                              {count >= limit_, SolverStatus::iteration_limit}})};
    };
    const Variables last = while_loop(
        [](const Variables& c) { return c[5] == ops::kStillRunning; }, step,
        {zeros_like(b), b, zeros_like(b), ops::scalar_like(b, 0), iterations, counter(b, ops::kStillRunning)});
    return {.x = last[0], .iterations = last[4], .status = last[5]};
  }

  TensorFunction multiply_;
  TensorFunction precondition_;
  double rounding_;
  double tolerance_;
  double acceptable_;
  Variable limit_;
};

Variable checked_linear_solution(const LinearSolution& solution, std::string_view subject) {
  return ops::after_check(
      solution.x, ops::checked_status(
                      solution.status, subject,
                      {{SolverStatus::iteration_limit,
                        "has not converged after max_iterations; the matrix may be ill-conditioned, or not symmetric"},
                       {SolverStatus::not_finite, "meets a NaN or an infinity"},
                       {SolverStatus::not_positive_definite,
                        "needs a matrix and a preconditioner that are symmetric and positive definite"},
                       {SolverStatus::stalled,
                        "cannot reach the tolerance; the matrix may be ill-conditioned for its type, or the operator "
                        "not linear"}}));
}

Solution<Variables> solve_linear_system(const TensorFunction& multiply, const Variable& b,
                                        const ConjugateGradientOptions& options, Failure failure) {
  if (options.guess.defined() && ops::provably_different(options.guess.type(), b.type())) {
    fail("the guess {} must have the type and shape of {}", options.guess, b);
  }
  const ConjugateGradient method(multiply, b, options);
  const LinearSolution solution = method.solve(b, options.guess);
  const bool throws = failure == Failure::throws;
  const Variable x = throws ? checked_linear_solution(solution, "conjugate_gradient") : solution.x;

  const TensorFunction solve = [&](const Variable& right_side) {
    const LinearSolution z = method.solve(right_side, {});
    const Variable value = throws ? checked_linear_solution(z, "the derivative of conjugate_gradient") : z.x;
    Variable is_valid = method.is_symmetric_on(value);
    if (!throws) is_valid = logical_and(is_valid, ops::has_succeeded(maximum(solution.status, z.status)));
    return checked_derivative(value, all(right_side == 0), is_valid, failure,
                              "the derivative of conjugate_gradient needs a symmetric matrix");
  };
  const auto residual = [&](const Variable& y) { return method.multiply()(y) - b; };
  return solution_of({ops::implicit_solution(x, {.residual = residual, .solve = solve, .solve_transposed = solve})},
                     solution.status, solution.iterations);
}

Solution<Variables> add_conjugate_gradient(const TensorFunction& multiply, const Variable& b,
                                           const ConjugateGradientOptions& options, Failure failure) {
  return add_solver("conjugate_gradient", {b}, failure, {},
                    [&] { return solve_linear_system(multiply, b, options, failure); });
}

UnaryFunction product_with(const Variable& matrix, const Variable& b) {
  if (b.rank() != 1 || provably_different(matrix.shape(), {b.shape()[0], b.shape()[0]})) {
    fail("conjugate_gradient: {} and {} must be a square matrix and a vector of its size; use vmap for several", matrix,
         b);
  }
  return [matrix](const Variable& x) { return matmul(matrix, x); };
}

}  // namespace
}  // namespace solvers

Variable conjugate_gradient(const UnaryFunction& multiply, const Input& b, const ConjugateGradientOptions& options) {
  return solvers::add_conjugate_gradient(multiply, b, options, solvers::Failure::throws).value.front();
}

Variable conjugate_gradient(const Variable& matrix, const Input& b, const ConjugateGradientOptions& options) {
  return conjugate_gradient(solvers::product_with(matrix, b), b, options);
}

Solution<Variable> try_conjugate_gradient(const UnaryFunction& multiply, const Input& b,
                                          const ConjugateGradientOptions& options) {
  return solvers::only_value(solvers::add_conjugate_gradient(multiply, b, options, solvers::Failure::is_reported));
}

Solution<Variable> try_conjugate_gradient(const Variable& matrix, const Input& b,
                                          const ConjugateGradientOptions& options) {
  return try_conjugate_gradient(solvers::product_with(matrix, b), b, options);
}

}  // namespace dodiff
