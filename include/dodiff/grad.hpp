#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "dodiff/eval.hpp"
#include "dodiff/graph.hpp"

// Every function here adds ordinary nodes: they can be run, saved and transformed again.
namespace dodiff {

/// The gradients of `y` with respect to any floating variables; zero where y does not depend on one. Without a
/// cotangent, which is broadcast to y's shape, the sum of y is differentiated.
Variables grad(const Variable& y, const Variables& xs, const Variable& cotangent = {});
Variables grad(const Variable& y, std::initializer_list<Variable> xs, const Variable& cotangent = {});
Variable grad(const Variable& y, const Variable& x, const Variable& cotangent = {});

/// Reverse mode: for each x, the sum over the ys of cotangent times Jacobian.
/// Each y has a cotangent of its element type, which broadcasts to its shape.
Variables vjp(const Variables& ys, const Variables& xs, const Variables& cotangents);
/// Forward mode: for each y, the sum over the xs of Jacobian times tangent. Each x has a tangent, in the same way.
Variables jvp(const Variables& ys, const Variables& xs, const Variables& tangents);

enum class JacobianMode : std::uint8_t {
  automatic,  ///< forward if x is known to have far fewer elements than y
  reverse,
  forward,
};

/// Every derivative of `y` by `x`, in one batched pass. Its axes are y's and then x's.
Variable jacobian(const Variable& y, const Variable& x, JacobianMode mode = JacobianMode::automatic);
/// The second derivatives of the sum of `y`. Its axes are x's, twice.
Variable hessian(const Variable& y, const Variable& x);
/// The Hessian of the sum of `y` times `vectors`, one in the shape of each x, without forming it.
Variables hvp(const Variable& y, const Variables& xs, const Variables& vectors);

struct GradientCheckOptions {
  /// 2 also checks the gradient's own gradient, and so on.
  int order = 1;
  /// An error may be this large, relative to the larger of 1 and the derivative.
  double tolerance = 1e-5;
  /// The finite difference's step, relative to the larger of 1 and the element.
  double step = 1e-6;
  /// How many elements of a variable are tried. Those of a larger one are drawn at random.
  std::int64_t max_elements = 64;
  std::uint64_t seed = 0;
};

/// The worst disagreement that check_gradients found.
struct GradientCheck {
  /// Whether every comparison agreed, and each variable had at least one at each order.
  bool passed = false;
  /// Whether it failed because no element of `variable` could be compared, rather than by a disagreement.
  bool inconclusive = false;
  double error = 0;
  std::string variable{};
  std::int64_t element = 0;
  int order = 1;
  double analytic = 0;
  double numeric = 0;
  /// Elements compared, and elements passed over because y has a kink or is not finite there.
  std::int64_t checked = 0;
  std::int64_t skipped = 0;

  explicit operator bool() const { return passed; }
};

/// The check's outcome, for people to read.
std::string to_string(const GradientCheck& check);

/// Compares gradients with central differences, in a float64 copy of the graph, under a random cotangent.
GradientCheck check_gradients(const Variable& y, const Variables& xs, const Feeds& feeds = {},
                              const GradientCheckOptions& options = {});

}  // namespace dodiff
