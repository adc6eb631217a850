#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "dodiff/compile.hpp"

// Solvers that see all parameters as one flat array.
namespace dodiff {

/// Returns the loss at `point`, and writes its gradient.
using FlatFunction = std::function<double(std::span<const double> point, std::span<double> gradient)>;

/// A loss and its gradient as a FlatFunction, for any solver. The array holds the parameters one after another, each
/// row-major. Every call sees the same random draws. One thread at a time may call it. If a parameter has half
/// precision, the loss is computed in float32 or wider, and only set_point rounds.
class Objective {
 public:
  /// By default, of every floating parameter that the loss depends on. The loss has one element.
  explicit Objective(const Variable& loss, const Feeds& feeds = {}, const Variables& parameters = {},
                     const CompileOptions& options = {});

  const Variables& parameters() const;
  /// The number of elements of the array.
  std::size_t element_count() const;
  /// The parameters' present values.
  std::vector<double> point() const;
  /// Stores the array in the parameters.
  void set_point(std::span<const double> point) const;
  /// Leaves the parameters as they are: call set_point with the solver's answer.
  double operator()(std::span<const double> point, std::span<double> gradient) const;

 private:
  struct Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

/// Where a minimisation ended.
struct LBFGSResult {
  double loss = 0;
  std::int64_t iterations = 0;
  std::int64_t evaluations = 0;
  /// The gradient is within the tolerance, or the point is a minimum as far as rounding lets one tell. It is false if
  /// the search stopped for another reason: at the last iteration, at the edge of the loss's domain, or at a kink.
  bool converged = false;
};

/// Limited-memory BFGS, with a line search for the strong Wolfe conditions.
struct LBFGS {
  /// `fit` takes an iteration an epoch instead.
  std::int64_t iterations = 100;
  /// How many recent steps model the curvature. Each takes 16 bytes for each element of the parameters.
  int history = 50;
  /// It stops once no element of the gradient is larger.
  double tolerance = 1e-9;

  /// Trains the parameters. The search backs off from a step where the loss is not finite or an error of the kind
  /// `numerical` is thrown, but at the start that is an error. After any error the parameters are at the last good
  /// point.
  LBFGSResult minimize(const Objective& objective) const;
  LBFGSResult minimize(const Variable& loss, const Feeds& feeds = {}, const Variables& parameters = {}) const;
  /// Moves `point` to a minimum of any function.
  LBFGSResult minimize(const FlatFunction& function, std::vector<double>& point) const;
};

}  // namespace dodiff
