// An op that wraps an iterative solver, differentiated by the implicit function theorem rather than through its
// iterations. It fails unless the solution is right, and its first and second derivatives match finite differences.
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <numeric>
#include <span>
#include <vector>

namespace dd = dodiff;

namespace {

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Ordinary code that knows nothing of graphs.
void conjugate_gradients(std::span<const double> a, std::span<const double> b, std::span<double> x) {
  const std::size_t n = b.size();
  std::vector<double> residual(b.begin(), b.end());
  std::vector<double> direction = residual;
  std::vector<double> image(n);
  for (double& element : x) element = 0;
  for (std::size_t iteration = 0; iteration <= 10 * n; ++iteration) {
    const double error = dot(residual, residual);
    if (error <= 1e-28 * dot(b, b)) return;
    for (std::size_t i = 0; i < n; ++i) image[i] = dot(a.subspan(i * n, n), direction);
    const double length = error / dot(direction, image);
    for (std::size_t i = 0; i < n; ++i) {
      x[i] += length * direction[i];
      residual[i] -= length * image[i];
    }
    const double turn = dot(residual, residual) / error;
    for (std::size_t i = 0; i < n; ++i) direction[i] = residual[i] + turn * direction[i];
  }
  throw dd::Error("conjugate gradients did not converge");
}

dd::TensorTypes infer_solution(const dd::InferContext& op) {
  const dd::Dim n = op.shape(1).element_count();
  if (op.dtype(0) != dd::float64 || op.dtype(1) != dd::float64 || provably_different(op.shape(0), {n, n}) ||
      provably_different(op.shape(1), {n})) {
    throw dd::Error(op.describe(0) + " and " + op.describe(1) + " must be float64[n, n] and float64[n]");
  }
  return {op.type(1)};
}

// A x = b holds whatever A and b are, so A dx = db - dA x. The rule uses the op itself, which gives every order.
dd::Gradients differentiate_solution(const dd::DiffContext& op) {
  const auto adjoint = dd::apply_op("conjugate_gradients", {op.input(0), op.gradient()});
  return {-expand_dims(adjoint, 1) * op.output(), adjoint};
}

}  // namespace

int main() {
  dd::register_op({
      .name = "conjugate_gradients",
      .summary = "The x for which A x = b, where A is symmetric and positive definite.",
      .inputs = 2,
      .infer = infer_solution,
      .doDiff = differentiate_solution,
      .kernel = dd::tensor_kernel([](const dd::TensorCall& call) {
        conjugate_gradients(call.inputs[0].values<double>(), call.inputs[1].values<double>(),
                            call.outputs[0].values<double>());
      }),
  });

  // A chain of springs that hangs from a wall: how do its joints move as the springs stiffen?
  constexpr int kSprings = 8;
  const dd::Graph g;
  const auto stiffness = g.parameter("stiffness", dd::Tensor::uniform(dd::float64, {kSprings}, 1, 1, 2));
  const auto load = g.parameter("load", dd::Tensor::uniform(dd::float64, {kSprings}, 2));
  const auto joints = one_hot(arange(g, kSprings), kSprings, dd::float64);
  const auto stretch = joints - pad(slice(joints, 0, -1), {1, 0, 0, 0});
  const auto shift = dd::apply_op("conjugate_gradients", {matmul(transpose(stretch) * stiffness, stretch), load});

  // Each spring bears the load beyond it.
  const auto by_hand = cumsum(cumsum(load, 0, {.reverse = true}) / stiffness);
  const auto error =
      max(abs(shift - by_hand)) + max(abs(dd::jacobian(shift, stiffness) - dd::jacobian(by_hand, stiffness)));
  const auto worst = dd::eval(error).item<double>();
  const dd::GradientCheck check = dd::check_gradients(shift, {stiffness, load}, {}, {.order = 2});
  std::cout << "error in the solution and its Jacobian: " << worst << '\n' << to_string(check) << '\n';
  return check.passed && worst < 1e-10 ? 0 : 1;
}
