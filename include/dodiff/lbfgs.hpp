#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "dodiff/compile.hpp"
#include "dodiff/compiler.h"

/// @file
/// @ingroup solvers
/// L-BFGS, and an adapter for other solvers that treat all parameters as one flat array.

namespace dodiff {

/// Returns the loss at `point`, and writes the gradient into `gradient`.
using FlatFunction = std::function<double(std::span<const double> point, std::span<double> gradient)>;

/// Presents a loss and its gradient as a FlatFunction, for use with any solver.
///
/// The flat array holds the parameters one after another, each in row-major order. Every call uses the same random
/// numbers. Only one thread at a time may call it. If a parameter has half precision, the loss is computed in float32
/// or wider, and values are rounded only by set_point().
class Objective {
 public:
  /// Creates the objective. `loss` must have one element. `parameters` defaults to every floating-point parameter that
  /// the loss depends on.
  DODIFF_API explicit Objective(const Variable& loss, const Feeds& feeds = {}, const Variables& parameters = {},
                                const CompileOptions& options = {});

  /// Returns the parameters, in the order in which the flat array holds them.
  DODIFF_API const Variables& parameters() const;
  /// Returns the length of the flat array.
  DODIFF_API std::size_t element_count() const;
  /// Returns the current values of the parameters as a flat array.
  DODIFF_API std::vector<double> point() const;
  /// Copies a flat array into the parameters.
  DODIFF_API void set_point(std::span<const double> point) const;
  /// Returns the loss at `point`, and writes the gradient. It does not change the parameters, so call set_point() with
  /// the solver's answer.
  DODIFF_API double operator()(std::span<const double> point, std::span<double> gradient) const;

 private:
  struct Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

/// The result of LBFGS::minimize.
struct LBFGSResult {
  /// The loss at the final point.
  double loss = 0;
  /// The number of iterations that ran.
  std::int64_t iterations = 0;
  /// The number of times that the loss and its gradient were computed.
  std::int64_t evaluations = 0;
  /// True if the gradient is within the tolerance, or if the point is a minimum within rounding error. False if the
  /// search stopped at the iteration limit, at the edge of the loss's domain, or at a kink.
  bool converged = false;
};

/// Limited-memory BFGS, with a line search for the strong Wolfe conditions.
struct LBFGS {
  /// The maximum number of iterations. fit() ignores it, and makes one iteration per epoch.
  std::int64_t iterations = 100;
  /// The number of recent steps that are used to estimate the curvature. Each needs 16 bytes per parameter element.
  int history = 50;
  /// The search stops when no element of the gradient is larger than this in magnitude.
  double tolerance = 1e-9;

  /// Minimises the loss and stores the solution in the parameters.
  ///
  /// The search tries a shorter step if the loss is not finite, or if computing it throws an ErrorKind::numerical
  /// error. At the starting point, either case is an error. After any error, the parameters hold the last good point.
  DODIFF_API LBFGSResult minimize(const Objective& objective) const;
  /// Creates an Objective from these arguments, and minimises it.
  DODIFF_API LBFGSResult minimize(const Variable& loss, const Feeds& feeds = {},
                                  const Variables& parameters = {}) const;
  /// Minimises any function. `point` holds the starting point, and receives the solution.
  DODIFF_API LBFGSResult minimize(const FlatFunction& function, std::vector<double>& point) const;
};

}  // namespace dodiff
