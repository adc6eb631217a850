// A linear system that is solved by conjugate gradients, with no matrix, and differentiated by the implicit function
// theorem. It fails unless the solution is right, and its first and second derivatives match finite differences.
#include <dodiff/dodiff.hpp>
#include <iostream>

namespace dd = dodiff;

int main() {
  // A chain of springs hangs from a wall. How do its joints move as the springs stiffen?
  constexpr int kSprings = 8;
  const dd::Graph g;
  const auto stiffness = g.parameter("stiffness", dd::Tensor::uniform(dd::float64, {kSprings}, 1, 1, 2));
  const auto load = g.parameter("load", dd::Tensor::uniform(dd::float64, {kSprings}, 2));
  const auto forces = [&](const dd::Variable& shift) {
    const auto tension = stiffness * (shift - pad(slice(shift, 0, -1), {1, 0}));
    return tension - pad(slice(tension, 1, kSprings), {0, 1});
  };
  const auto jacobi = [&](const dd::Variable& residual) { return residual / stiffness; };
  const auto shift = dd::conjugate_gradient(forces, load, {.preconditioner = jacobi});
  const auto sensitivities = dd::jacobian(shift, stiffness);

  // Each spring bears the load beyond it.
  const auto by_hand = cumsum(cumsum(load, 0, {.reverse = true}) / stiffness);
  const auto error = max(abs(shift - by_hand)) + max(abs(sensitivities - dd::jacobian(by_hand, stiffness)));
  const auto worst = dd::eval(error).item<double>();
  const dd::GradientCheck check = dd::check_gradients(shift, {stiffness, load}, {}, {.order = 2, .max_elements = 2});
  std::cout << "error in the solution and its Jacobian: " << worst << '\n' << to_string(check) << '\n';
  return check.passed && worst < 1e-10 ? 0 : 1;
}
