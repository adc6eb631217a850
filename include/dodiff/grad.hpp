#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "dodiff/compiler.h"
#include "dodiff/eval.hpp"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup derivatives
/// Automatic differentiation. Derivatives are ordinary nodes, so you can run, save and differentiate them again.

namespace dodiff {

/// @{
/// Returns the gradient of `y` with respect to each given floating-point variable. The gradient is zero for a variable
/// that `y` does not depend on. `cotangent` is broadcast to the shape of `y`. Without a cotangent, the function
/// differentiates the sum of `y`.
DODIFF_API Variables grad(const Variable& y, const Variables& xs, const Variable& cotangent = {});
DODIFF_API Variables grad(const Variable& y, std::initializer_list<Variable> xs, const Variable& cotangent = {});
DODIFF_API Variable grad(const Variable& y, const Variable& x, const Variable& cotangent = {});
/// @}

/// Computes vector-Jacobian products (reverse mode). For each x, it returns the sum over `ys` of cotangent times
/// Jacobian. Each y needs a cotangent that has its element type and broadcasts to its shape.
DODIFF_API Variables vjp(const Variables& ys, const Variables& xs, const Variables& cotangents);
/// Computes Jacobian-vector products (forward mode). For each y, it returns the sum over `xs` of Jacobian times
/// tangent. Each x needs a tangent that has its element type and broadcasts to its shape.
DODIFF_API Variables jvp(const Variables& ys, const Variables& xs, const Variables& tangents);

/// Selects how jacobian() differentiates.
enum class JacobianMode : std::uint8_t {
  automatic,  ///< Uses forward mode if x is known to have far fewer elements than y, and reverse mode otherwise.
  reverse,    ///< Uses reverse mode, whose cost grows with the size of y.
  forward,    ///< Uses forward mode, whose cost grows with the size of x.
};

/// Returns the Jacobian of `y` with respect to `x`, computed in one batched pass. The result has the axes of `y`
/// followed by the axes of `x`.
DODIFF_API Variable jacobian(const Variable& y, const Variable& x, JacobianMode mode = JacobianMode::automatic);
/// Returns the Hessian of the sum of `y` with respect to `x`. The result has the axes of `x` twice.
DODIFF_API Variable hessian(const Variable& y, const Variable& x);
/// Multiplies the Hessian of the sum of `y` by `vectors`, without forming the Hessian. Each vector has the shape of its
/// x.
DODIFF_API Variables hvp(const Variable& y, const Variables& xs, const Variables& vectors);

/// Options for check_gradients().
struct GradientCheckOptions {
  /// The highest order to check. For example, 2 also checks the gradient of the gradient.
  int order = 1;
  /// The largest allowed error, relative to `max(1, abs(derivative))`.
  double tolerance = 1e-5;
  /// The finite-difference step, relative to `max(1, abs(element))`.
  double step = 1e-6;
  /// The number of elements to check in each variable. In a larger variable they are chosen at random.
  std::int64_t max_elements = 64;
  /// The seed for the check's random choices.
  std::uint64_t seed = 0;
};

/// The result of check_gradients(). It describes the worst mismatch that was found.
struct GradientCheck {
  /// True if every comparison agreed, and each variable had at least one comparison at each order.
  bool passed = false;
  /// True if the check failed because no element of `variable` could be compared, and not because of a mismatch.
  bool inconclusive = false;
  /// The relative error of the worst mismatch.
  double error = 0;
  /// The name of the variable with that mismatch.
  std::string variable{};
  /// The row-major index of the element with that mismatch.
  std::int64_t element = 0;
  /// The order of the derivative with that mismatch.
  int order = 1;
  /// The derivative from automatic differentiation.
  double analytic = 0;
  /// The derivative from finite differences.
  double numeric = 0;
  /// The number of elements that were compared.
  std::int64_t checked = 0;
  /// The number of elements that were skipped because y has a kink or is not finite there.
  std::int64_t skipped = 0;

  /// Returns `passed`.
  explicit operator bool() const { return passed; }
};

/// Returns a readable summary of the check.
DODIFF_API std::string to_string(const GradientCheck& check);

/// Compares the gradients of `y` with central differences. It uses a float64 copy of the graph and a random cotangent.
DODIFF_API GradientCheck check_gradients(const Variable& y, const Variables& xs, const Feeds& feeds = {},
                                         const GradientCheckOptions& options = {});

}  // namespace dodiff
