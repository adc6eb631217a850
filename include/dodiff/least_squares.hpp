#pragma once

#include <cstdint>
#include <initializer_list>

#include "dodiff/compile.hpp"
#include "dodiff/compiler.h"

/// @file
/// @ingroup solvers
/// Nonlinear least squares, by the Levenberg-Marquardt method.

namespace dodiff {

/// Says why LevenbergMarquardt::minimize stopped.
enum class LeastSquaresEnding : std::uint8_t {
  tolerance,        ///< The residuals are zero, or orthogonal to the Jacobian within the tolerance.
  rounding,         ///< The point is a minimum within rounding error.
  stalled,          ///< No step lowers the loss, as at a kink or at the edge of the residuals' domain.
  iteration_limit,  ///< The search has used all its iterations.
};

/// The result of LevenbergMarquardt::minimize.
struct LeastSquaresResult {
  /// The sum of the squared residuals at the final point.
  double loss = 0;
  /// The number of steps that were taken. Each computes one Jacobian.
  std::int64_t iterations = 0;
  /// The number of points at which the residuals were computed.
  std::int64_t evaluations = 0;
  /// True if the ending is `tolerance` or `rounding`.
  bool converged = false;
  /// Why the search stopped.
  LeastSquaresEnding ending = LeastSquaresEnding::iteration_limit;
  /// The numerical rank of the Jacobian at the final point. If it is less than the number of unknowns, the residuals do
  /// not determine them all.
  std::int64_t rank = 0;
};

/// The Levenberg-Marquardt method, with a trust region. It scales each unknown by its column of the Jacobian, so the
/// parameters' units do not matter. It forms the dense Jacobian, which may have any rank.
struct LevenbergMarquardt {
  /// The maximum number of iterations.
  std::int64_t iterations = 500;
  /// The search stops when the part of the residuals that a linear step could remove is at most this fraction of them,
  /// in norm.
  double tolerance = 1e-9;
  /// The options for compiling the residuals and their Jacobian.
  CompileOptions compile{};

  /// @{
  /// Minimises the sum of the squares of all elements of `residuals`, and stores the solution in the parameters.
  /// `parameters` defaults to every floating-point parameter that the residuals depend on. Every evaluation uses the
  /// same random numbers.
  ///
  /// The search tries a shorter step if the residuals or their Jacobian are not finite, or if computing them throws an
  /// ErrorKind::numerical error. At the starting point, either case is an error. After any error, the parameters hold
  /// the best point so far.
  DODIFF_API LeastSquaresResult minimize(const Variables& residuals, const Feeds& feeds = {},
                                         const Variables& parameters = {}) const;
  DODIFF_API LeastSquaresResult minimize(std::initializer_list<Variable> residuals, const Feeds& feeds = {},
                                         const Variables& parameters = {}) const;
  DODIFF_API LeastSquaresResult minimize(const Variable& residuals, const Feeds& feeds = {},
                                         const Variables& parameters = {}) const;
  /// @}
};

}  // namespace dodiff
