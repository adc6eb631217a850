#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup solvers
/// Solvers for differential, nonlinear and linear equations (see docs/guides/solvers.md).
///
/// Each solver adds nodes to the graph, so you can save it, batch it with vmap(), and differentiate it to any order.
/// Your function may read any outer variable, and the solution has derivatives with respect to those variables. The
/// unknowns must be float32 or float64.
///
/// If a solver fails, running the graph throws an Error of the kind ErrorKind::numerical that names the cause. The
/// `try_` form of each solver returns a status instead.

namespace dodiff {

/// Says why a solver stopped.
enum class SolverStatus : std::uint8_t {
  success,                ///< The solution meets the tolerance.
  iteration_limit,        ///< The solver used all its iterations or steps.
  not_finite,             ///< The solver met a NaN or an infinity, and could not avoid it.
  stalled,                ///< No step makes progress, although the tolerance is not met.
  singular,               ///< The Jacobian is singular.
  not_bracketed,          ///< The function has the same sign at both ends of the interval.
  discontinuous,          ///< The function changes its sign at a jump or a pole, and not at a root.
  not_positive_definite,  ///< The matrix or the preconditioner is not symmetric and positive definite.
};

/// The result of a solver's `try_` form. `Value` is Variable or Variables.
template <class Value>
struct Solution {
  /// The solution. Where the solver failed, its derivatives are NaN. A failed solution that you mask out with where()
  /// adds nothing to a gradient.
  Value value;
  /// A bool that is true if the status is SolverStatus::success.
  Variable converged;
  /// The SolverStatus, as an int64.
  Variable status;
  /// The number of iterations or attempted steps, as an int64.
  Variable iterations;
};

/// A `std::function` that takes no part in choosing an overload. So you can pass a lambda with `auto` parameters to a
/// solver that has one overload for a variable and another for a list.
template <class Signature>
class Callback : public std::function<Signature> {
 public:
  /// Wraps `callable`.
  template <class Function>
  Callback(Function callable) : std::function<Signature>(std::move(callable)) {}
};

/// The times at which solve_ode() reports the state. The first is the time of the initial state.
class OdeTimes {
 public:
  /// Takes the times from a floating-point vector.
  OdeTimes(Variable times) : vector_(std::move(times)) {}
  /// Takes numbers and scalar variables, as in `{0, end}`. If all are numbers, they get the type of the state.
  OdeTimes(std::initializer_list<Operand> times) : list_(times) {}
  /// Takes numbers, which get the type of the state.
  OdeTimes(std::vector<double> times) : numbers_(std::move(times)) {}
  /// Returns the times as a vector, in the graph of `state`.
  DODIFF_API Variable beside(const Variable& state) const;
  /// Returns those of the times that were given as variables.
  DODIFF_API Variables variables() const;

 private:
  Variable vector_;
  std::vector<Operand> list_;
  std::vector<double> numbers_;
};

/// Options for solve_ode(). The estimated error of each step, in each element y, is at most
/// `absolute_tolerance + relative_tolerance * abs(y)`.
struct OdeOptions {
  /// The default is 1e-8, or 1e-5 if a state is float32.
  std::optional<double> relative_tolerance{};
  /// The default is a hundredth of the relative tolerance.
  std::optional<double> absolute_tolerance{};
  /// The length of the first step to try. By default it is estimated from the function.
  std::optional<double> first_step{};
  /// The length of the longest step. Set it if the function has short pulses that a long step could miss.
  std::optional<double> max_step{};
  /// The most steps from one time to the next. Rejected steps count too.
  std::int64_t max_steps = 100'000;
  /// Makes each derivative choose its own steps, so that it meets the tolerances too. If false, derivatives reuse the
  /// steps of the solution. That is faster, but inaccurate where they vary faster than the solution does.
  bool control_derivatives = true;
};

/// Returns dy/dt, given the scalar time t and the state y.
using OdeFunction = Callback<Variable(const Variable& t, const Variable& y)>;
/// Returns dy/dt for each tensor of the state y.
using OdeSystem = Callback<Variables(const Variable& t, const Variables& y)>;

/// @{
/// Solves `dy/dt = function(t, y)` from the state `initial`, with the adaptive Dormand-Prince 5(4) method.
///
/// It returns the states at all `times`, stacked along a new first axis, so the first row is `initial`. The times may
/// rise, fall or repeat. The result has derivatives with respect to the initial state and the times too.
DODIFF_API Variable solve_ode(const OdeFunction& function, const Variable& initial, const OdeTimes& times,
                              const OdeOptions& options = {}, SourceLocation where = SourceLocation::current());
DODIFF_API Variables solve_ode(const OdeSystem& function, const Variables& initial, const OdeTimes& times,
                               const OdeOptions& options = {}, SourceLocation where = SourceLocation::current());
/// @}

/// @{
/// Works like solve_ode(), but returns a status. The rows of the times that the solver did not reach are NaN.
DODIFF_API Solution<Variable> try_solve_ode(const OdeFunction& function, const Variable& initial, const OdeTimes& times,
                                            const OdeOptions& options = {},
                                            SourceLocation where = SourceLocation::current());
DODIFF_API Solution<Variables> try_solve_ode(const OdeSystem& function, const Variables& initial, const OdeTimes& times,
                                             const OdeOptions& options = {},
                                             SourceLocation where = SourceLocation::current());
/// @}

/// Options for find_root() and find_root_between(). The estimated error of each element x of the root is at most
/// `absolute_tolerance + relative_tolerance * abs(x)`.
struct RootOptions {
  /// The default of find_root() is the square root of the type's epsilon. It applies to the last Newton step, so a
  /// simple root is accurate to rounding. The default of find_root_between() is twice the epsilon.
  std::optional<double> relative_tolerance{};
  /// The default of find_root() is 100 epsilons, and that of find_root_between() is 0.
  std::optional<double> absolute_tolerance{};
  /// The default of find_root() is 100. That of find_root_between() is enough for any interval.
  std::optional<std::int64_t> max_iterations{};
};

/// Returns one tensor, given another.
using UnaryFunction = Callback<Variable(const Variable& x)>;
/// Returns the residuals of a system of equations, given its unknowns.
using RootSystem = Callback<Variables(const Variables& x)>;

/// @{
/// Finds an x for which `function(x)` is zero, by Newton's method with a line search, starting from `guess`.
///
/// The residuals must have as many elements in all as the unknowns, and the same type. Each iteration forms the dense
/// Jacobian. Derivatives come from the implicit function theorem, and are an error if the Jacobian is singular at the
/// root.
DODIFF_API Variable find_root(const UnaryFunction& function, const Variable& guess, const RootOptions& options = {},
                              SourceLocation where = SourceLocation::current());
DODIFF_API Variables find_root(const RootSystem& function, const Variables& guess, const RootOptions& options = {},
                               SourceLocation where = SourceLocation::current());
/// @}

/// @{
/// Works like find_root(), but returns a status. After a failure, the value is the last iterate.
DODIFF_API Solution<Variable> try_find_root(const UnaryFunction& function, const Variable& guess,
                                            const RootOptions& options = {},
                                            SourceLocation where = SourceLocation::current());
DODIFF_API Solution<Variables> try_find_root(const RootSystem& function, const Variables& guess,
                                             const RootOptions& options = {},
                                             SourceLocation where = SourceLocation::current());
/// @}

/// Finds a root between `low` and `high`, where the function must have opposite signs, by Chandrupatla's method.
///
/// Each element is a separate problem, so each element of `function(x)` must depend only on the same element of x. The
/// bounds are broadcast to the shape of the function's result.
DODIFF_API Variable find_root_between(const UnaryFunction& function, const Operand& low, const Operand& high,
                                      const RootOptions& options = {});
/// Works like find_root_between(), but returns a status for each element. After a failure, the value is the end of the
/// last interval at which the function is nearer to zero.
DODIFF_API Solution<Variable> try_find_root_between(const UnaryFunction& function, const Operand& low,
                                                    const Operand& high, const RootOptions& options = {});

/// Options for conjugate_gradient().
struct ConjugateGradientOptions {
  /// The solver stops when `norm2(b - A x)` is at most this times `norm2(b)`. By default it aims for 1e-12 in float64
  /// and 1e-6 in float32. If rounding prevents that, it accepts up to the cube root of the type's epsilon.
  std::optional<double> tolerance{};
  /// The default is 100 plus 10 times the number of unknowns.
  std::optional<std::int64_t> max_iterations{};
  /// The starting point. The default is zero.
  Variable guess{};
  /// Multiplies a residual by an approximate inverse of A, which must be symmetric and positive definite too.
  std::function<Variable(const Variable& residual)> preconditioner{};
};

/// @{
/// Solves `A x = b` by conjugate gradients, where A is symmetric and positive definite.
///
/// A is either a matrix, with a vector `b`, or a linear function that returns `A x`. Then `b` may have any shape, and x
/// has the same. Each derivative solves one more system with A.
DODIFF_API Variable conjugate_gradient(const Variable& matrix, const Input& b,
                                       const ConjugateGradientOptions& options = {});
DODIFF_API Variable conjugate_gradient(const UnaryFunction& multiply, const Input& b,
                                       const ConjugateGradientOptions& options = {});
/// @}

/// @{
/// Works like conjugate_gradient(), but returns a status. After a failure, the value is the last iterate.
DODIFF_API Solution<Variable> try_conjugate_gradient(const Variable& matrix, const Input& b,
                                                     const ConjugateGradientOptions& options = {});
DODIFF_API Solution<Variable> try_conjugate_gradient(const UnaryFunction& multiply, const Input& b,
                                                     const ConjugateGradientOptions& options = {});
/// @}

}  // namespace dodiff
