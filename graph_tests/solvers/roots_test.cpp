#include <limits>
#include <numbers>

#include "solvers/closed_forms.hpp"

namespace dodiff::testing {

TEST_CASE("a root has derivatives of every order, even if the guess is the root", "[roots]") {
  const Graph graph;
  const Variable a = numbers(graph, {4, 9});
  const auto residual = [&](const auto& x) { return square(x) - a; };
  const bool starts_at_root = GENERATE(false, true);
  const Variable guess = graph.constant(starts_at_root ? reals({2, 3}) : reals({1, 50}));
  check_derivatives(find_root(residual, guess), sqrt(a), {a}, 3, 1e-13);
  check_derivatives(find_root_between(residual, 0, guess + (starts_at_root ? 0 : 5)), sqrt(a), {a}, 3, 1e-13);
}

TEST_CASE("the unknowns of a system may be several tensors", "[roots]") {
  const Graph graph;
  const Variable p = numbers(graph, {2, 3});
  const Variable q = number(graph, 0.5);
  // The Jacobian is not symmetric, and the guess is a variable that the function reads too.
  const auto system = [&](const Variables& x) { return Variables{exp(x[1]) - (q * sum(x[0])), (x[0] * q) - p}; };
  const Variables roots = find_root(system, {p, q});
  check_derivatives(roots[0] * roots[1], p / q * log(sum(p)), {p, q}, 2, 1e-12);
}

TEST_CASE("Newton's method is safe far from the root, and at any scale", "[roots]") {
  const Graph graph;
  const auto root = [&](const UnaryFunction& function, double guess) {
    return computed({find_root(function, number(graph, guess))})[0].item<double>();
  };
  CHECK(root([](const auto& x) { return atan(x - 1); }, 100) == Approx(1).epsilon(1e-14));
  CHECK(root([](const auto& x) { return exp(x) - 2; }, -30) == Approx(std::numbers::ln2).epsilon(1e-14));
  CHECK(root([](const auto& x) { return log(x) + 50; }, 1) / std::exp(-50) == Approx(1).epsilon(1e-12));
  CHECK(root([](const auto& x) { return 1e-200 * (square(x) - 2); }, 1) == Approx(std::numbers::sqrt2).epsilon(1e-14));
  CHECK(std::abs(root([](const auto& x) { return x * square(x); }, 1)) < 1e-13);
  // Newton's first step is tiny in these two, although the root is far away.
  CHECK(root([](const auto& x) { return sqrt(x) - 1; }, 1e-30) == Approx(1).epsilon(1e-14));
  CHECK(root([](const auto& x) { return (1 / (x - 1)) - 2; }, 1 + 1e-12) == Approx(1.5).epsilon(1e-14));

  const auto powell = [](const Variables& x) {
    return Variables{(1e4 * x[0] * x[1]) - 1, exp(-x[0]) + exp(-x[1]) - 1.0001};
  };
  const Variables scaled = find_root(powell, {number(graph, 0), number(graph, 1)});
  CHECK(close(computed({stack(powell(scaled))})[0], reals({0, 0}), 1e-14));
  const auto singular_at_first = [](const Variables& x) { return Variables{(x[0] * x[1]) - 1, x[0] - 2}; };
  CHECK(
      close(computed({stack(find_root(singular_at_first, {number(graph, 0), number(graph, 0)}))})[0], reals({2, 0.5})));
}

TEST_CASE("roots are found in float32, for named sizes", "[roots]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float32, {"n"});
  const auto residual = [&](const auto& x) { return exp(x) - a; };
  const Variable by_newton = find_root(residual, zeros_like(a));
  const Variable bracketed = find_root_between(residual, -20, graph.constant(Tensor::scalar(20.0F)));
  const Function function = compile({a}, {by_newton, grad(by_newton, a), bracketed, grad(bracketed, a)});
  for (const Tensor& values : {reals({0.01, 1, 700}).cast(float32), reals({3}).cast(float32)}) {
    CHECK(close(function(values), eval({log(a), 1 / a, log(a), 1 / a}, {{a, values}}), 2e-6));
  }
}

TEST_CASE("a search that finds no root is an error that names the cause", "[roots]") {
  const Graph graph;
  const Variable one = number(graph, 1);
  const auto newton = [&](const UnaryFunction& function, const RootOptions& options = {}) {
    return computed({find_root(function, one, options)});
  };
  CHECK_THROWS_WITH(newton([](const auto& x) { return square(x) + 1; }), says("singular"));
  CHECK_THROWS_WITH(newton([](const auto& x) { return square(x - 0.3) + 1; }), says("no root near the guess"));
  CHECK_THROWS_WITH(newton([](const auto& x) { return exp(-x); }), says("max_iterations"));
  CHECK_THROWS_WITH(newton([](const auto& x) { return square(x) - 8; }, {.max_iterations = 2}), says("max_iterations"));
  CHECK_THROWS_WITH(newton([](const auto& x) { return log(-x); }), says("NaN"));
  CHECK_THROWS_WITH(newton([](const auto& x) { return stack({x, x}); }), says("2 residuals for 1 unknowns"));

  const auto between = [&](const UnaryFunction& function) { return computed({find_root_between(function, one, 2)}); };
  CHECK_THROWS_WITH(between([](const auto& x) { return x; }), says("opposite signs"));
  CHECK_THROWS_WITH(between([](const auto& x) { return tan(x); }), says("a jump or a pole"));
  CHECK_THROWS_WITH(between([](const auto& x) { return floor(x + 0.3) - 1.5; }), says("a jump or a pole"));
  CHECK_THROWS_WITH(between([](const auto& x) { return log(1.5 - x); }), says("NaN"));

  const Variable a = number(graph, 0);
  const auto touches = [&](const auto& x) { return square(x - 1) - a; };
  CHECK_THROWS_WITH(computed({grad(find_root(touches, one), a)}), says("no derivative"));
  CHECK_THROWS_WITH(computed({grad(find_root_between(touches, one, 2), a)}), says("no derivative"));
}

TEST_CASE("a bracket narrows quickly, and survives hard functions", "[roots]") {
  const Graph graph;
  const auto solve = [&](const UnaryFunction& function, double low, double high, const RootOptions& options = {}) {
    const auto solution = try_find_root_between(function, number(graph, low), high, options);
    const Tensors results = computed({solution.value, solution.converged, solution.iterations});
    CHECK(results[1].item<bool>());
    return std::pair(results[0].item<double>(), results[2].item<std::int64_t>());
  };
  const auto [root, iterations] = solve([](const auto& x) { return square(x) - 2; }, 10, 0);
  CHECK(root == Approx(std::numbers::sqrt2).epsilon(5e-16));
  CHECK(iterations < 15);
  CHECK(solve([](const auto& x) { return log(x) + 50; }, 0, 1).first / std::exp(-50) == Approx(1).epsilon(1e-13));
  CHECK(solve([](const auto& x) { return atan(x - 0.1); }, -1e308, 1.7e308).first == Approx(0.1).epsilon(1e-15));
  CHECK(solve([](const auto& x) { return (square(x) - 2) * exp(-square(x)); }, 1e-3, 20).first ==
        Approx(std::numbers::sqrt2));
  const auto cube_root = [](const auto& x) { return sign(square(x) - 2) * pow(abs(square(x) - 2), 1.0 / 3); };
  CHECK(solve(cube_root, 0, 3).first == Approx(std::numbers::sqrt2).epsilon(5e-16));
  const auto steep = [](const auto& x) { return tanh(1e9 * (x - 0.3)); };
  CHECK(solve(steep, 0, 1, {.absolute_tolerance = 1e-4}).first == Approx(0.3).margin(1e-4));
}

TEST_CASE("samples without a root report their status, and can be masked out of a gradient", "[roots]") {
  const Graph graph;
  const Variable scale = number(graph, 1);
  const Variable a = numbers(graph, {4, -1, 9});
  const Variable one = number(graph, 1);
  const bool brackets = GENERATE(false, true);
  const auto sample = [&](const Variables& c) {
    const auto residual = [&](const auto& x) { return square(x) - (scale * c[0]); };
    const auto solution = brackets ? try_find_root_between(residual, one, 5) : try_find_root(residual, one);
    return Variables{solution.value, solution.status, where(solution.converged, solution.value, 0)};
  };
  const Variables all = brackets ? sample({a}) : vmap(sample, {a});
  const Variable slope = grad(all[2], scale);
  const Tensors results = computed({all[1], all[2], slope, grad(slope, scale), grad(all[0], a)});
  const SolverStatus cause = brackets ? SolverStatus::not_bracketed : SolverStatus::singular;
  CHECK(same_bits(results[0], statuses({SolverStatus::success, cause, SolverStatus::success})));
  CHECK(close(results[1], reals({2, 0, 3})));
  CHECK(results[2].item<double>() == Approx(2.5));
  CHECK(results[3].item<double>() == Approx(-1.25));
  CHECK(close(results[4], reals({0.25, std::numeric_limits<double>::quiet_NaN(), 1.0 / 6})));
}

TEST_CASE("roots are saved with their gradients", "[roots]") {
  const Graph graph;
  const Variable a = numbers(graph, {2, 3});
  const auto residual = [&](const auto& x) { return (x * exp(x)) - a; };
  check_saved(find_root(residual, a) * find_root_between(residual, 0, a), a);
}

TEST_CASE("solvers nest: a shooting method finds a boundary value", "[roots][ode]") {
  const Graph graph;
  const Variable target = number(graph, 3);
  const auto miss = [&](const Variable& rate) {
    return select(solve_ode([&](const auto& /*t*/, const auto& y) { return rate * y; }, ones_like(rate), {0, 2}), 0,
                  1) -
           target;
  };
  const Variable rate = find_root(miss, number(graph, 0));
  CHECK(close(computed({rate, grad(rate, target)}), eval({log(target) / 2, 0.5 / target}), 1e-7));
}

}  // namespace dodiff::testing
