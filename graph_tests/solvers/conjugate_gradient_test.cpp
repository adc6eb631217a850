#include <limits>

#include "solvers/closed_forms.hpp"

namespace dodiff::testing {
namespace {

Variable positive_definite(const Variable& factor) {
  return matmul(factor, factor, {.transpose_b = true}) + eye(factor.graph(), factor.dtype(), factor.shape());
}

// The second difference of a vector whose ends are held at zero.
Variable laplacian(const Variable& x) {
  return (2 * x) - pad(slice(x, 0, -1), {1, 0}) - pad(slice(x, 1, 1 << 30), {0, 1});
}

}  // namespace

TEST_CASE("conjugate gradients have derivatives of every order, even with nothing to do", "[cg]") {
  const Graph graph;
  const Variable factor = graph.parameter("factor", drawn({4, 4}, 1));
  const int start = GENERATE(0, 1, 2);
  const Variable b = graph.parameter("b", start == 1 ? Tensor::zeros(float64, {4}) : drawn({4}, 2));
  const Variable a = positive_definite(factor);
  const Variable x = conjugate_gradient(a, b, {.guess = start == 2 ? solve(a, b) : Variable()});
  check_derivatives(x, solve(a, b), {factor, b}, 3, 1e-10);
}

TEST_CASE("an operator may capture variables, and a preconditioner saves iterations", "[cg]") {
  const Graph graph;
  const Variable weights = exp(graph.parameter("logs", Tensor::uniform(float64, {30}, 1, 0, 9)));
  const Variable b = graph.parameter("b", drawn({30}, 2));
  const auto multiply = [&](const auto& x) { return (weights * x) + laplacian(x); };
  const auto plain = try_conjugate_gradient(multiply, b);
  const auto helped =
      try_conjugate_gradient(multiply, b, {.preconditioner = [&](const auto& r) { return r / (weights + 2); }});
  check_derivatives(helped.value, solve(jacobian(multiply(b), b), b), {graph["logs"]}, 2, 1e-10);
  const Tensors results = computed({plain.value - helped.value, plain.iterations, helped.iterations});
  CHECK(close(results[0], Tensor::zeros(float64, {30}), 1e-11));
  CHECK(2 * results[2].item<std::int64_t>() < results[1].item<std::int64_t>());
}

TEST_CASE("conjugate gradients get as near as float32 allows, at any scale", "[cg]") {
  const Graph graph;
  const Variable b = graph.placeholder("b", float32, {"n"});
  const Variable x = conjugate_gradient(laplacian, b);
  const Function function = compile({b}, {x / max(b), grad(x, b)});
  for (const auto& [n, scale] : {std::pair(100, 0.1), std::pair(7, 1e-30), std::pair(7, 1e30)}) {
    std::vector<double> parabola(static_cast<std::size_t>(n));
    for (int i = 0; i < n; ++i) parabola[i] = 0.5 * (i + 1) * (n - i);
    const Tensor exact = reals(parabola).cast(float32);
    CHECK(close(function(Tensor::full(float32, {n}, scale)), Tensors{exact, exact}, 1e-4));
  }
  CHECK_THROWS_WITH(eval(conjugate_gradient(laplacian, b, {.tolerance = 1e-12}), {{b, drawn({20}).cast(float32)}}),
                    says("cannot reach the tolerance"));
}

TEST_CASE("a failed linear solve is an error that names the cause", "[cg]") {
  const Graph graph;
  const Variable b = numbers(graph, {1, 2, 3});
  const auto diagonal_solve = [&](const std::vector<double>& values, const ConjugateGradientOptions& options = {}) {
    return computed({conjugate_gradient(diag(numbers(graph, values)), b, options)});
  };
  CHECK_THROWS_WITH(diagonal_solve({1, 1, -5}), says("positive definite"));
  CHECK_THROWS_AS(diagonal_solve({1, 0, 1}), Error);
  CHECK_THROWS_WITH(diagonal_solve({1, std::numeric_limits<double>::quiet_NaN(), 1}), says("NaN"));
  CHECK_THROWS_WITH(diagonal_solve({1, 2, 3}, {.max_iterations = 2}), says("max_iterations"));
  CHECK_THROWS_WITH(diagonal_solve({1, 2, 3}, {.preconditioner = [](const auto& r) { return -r; }}),
                    says("preconditioner"));
  CHECK_THROWS_WITH(diagonal_solve({1, 2}), says("a square matrix and a vector"));
  CHECK_THROWS_WITH(conjugate_gradient([](const auto& x) { return sum(x); }, b),
                    says("the operator must give float64[3]"));

  // The solution is right, but its gradient would need the transpose.
  const Variable skewed = eye(graph, float64, 3) + (0.01 * eye(graph, float64, 3, 1));
  const Variable x = conjugate_gradient(skewed, b);
  CHECK(close(computed({x})[0], eval(solve(skewed, b)), 1e-11));
  CHECK_THROWS_WITH(computed({grad(x, b)}), says("needs a symmetric matrix"));
}

TEST_CASE("linear solves are batched, and each sample has its status", "[cg]") {
  const Graph graph;
  const Variable shifts = numbers(graph, {1, -9, 0});
  const Variable b = numbers(graph, {1, 2, 3});
  const auto sample = [&](const Variables& shift) {
    const auto multiply = [&](const auto& x) { return laplacian(x) + (shift[0] * x); };
    const auto solution = try_conjugate_gradient(multiply, b);
    const Variable exact = solve(jacobian(multiply(b), b), b);
    return Variables{where(solution.converged, solution.value, 0), where(shift[0] >= 0, exact, 0), solution.status};
  };
  const Variables all = vmap(sample, {shifts});
  check_derivatives(all[0], all[1], {b}, 1, 1e-11);
  CHECK(close(computed({grad(all[0], shifts)}), eval({grad(all[1], shifts)}), 1e-11));
  CHECK(same_bits(computed({all[2]})[0],
                  statuses({SolverStatus::success, SolverStatus::not_positive_definite, SolverStatus::success})));
}

TEST_CASE("a linear solve is saved with its gradient", "[cg]") {
  const Graph graph;
  const Variable factor = graph.parameter("factor", drawn({3, 3}, 1));
  check_saved(conjugate_gradient(positive_definite(factor), numbers(graph, {1, 2, 3})), factor);
}

}  // namespace dodiff::testing
