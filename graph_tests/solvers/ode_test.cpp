#include <limits>

#include "solvers/closed_forms.hpp"

namespace dodiff::testing {

TEST_CASE("an ODE's solution has derivatives by its start, its times and its parameters", "[ode]") {
  const Graph graph;
  const Variable rate = number(graph, 1.3);
  const Variable start = number(graph, 0.2);
  // The times rise, repeat and fall.
  const Variable times = numbers(graph, {0.5, 1.5, 1.5, 0});
  const Variable y = solve_ode([&](const auto& t, const auto& x) { return rate * x * (1 - x) * cos(t); }, start, times);
  const Variable odds = start / (1 - start) * exp(rate * (sin(times) - sin(select(times, 0, 0))));
  check_derivatives(y, odds / (1 + odds), {rate, start, times}, 2, 1e-7);
}

TEST_CASE("an ODE's derivatives are right where its solution is at rest", "[ode]") {
  const Graph graph;
  const Variable a = number(graph, 0);
  SECTION("a stable equilibrium") {
    const Variable y = solve_ode([](const auto& /*t*/, const auto& x) { return -x - square(x); }, a, {0, 5});
    const Variable decay = exp(-graph.constant(reals({0, 5})));
    check_derivatives(y, a * decay / (1 + (a * (1 - decay))), {a}, 3, 1e-7);
  }
  SECTION("a force that only the second derivative feels") {
    const Variable y =
        solve_ode([&](const auto& t, const auto& /*x*/) { return square(a) * cos(20 * t); }, number(graph, 1), {0, 3});
    check_derivatives(y, 1 + (square(a) * sin(20 * graph.constant(reals({0, 3}))) / 20), {a}, 2, 1e-7);
  }
}

TEST_CASE("an ODE's state may be several tensors of different types", "[ode]") {
  const Graph graph;
  const Variable frequencies = numbers(graph, {1, 2, 5});
  const Variable warmth = graph.parameter("warmth", Tensor::scalar(2.0F));
  const auto slopes = [&](const Variable& /*t*/, const Variables& y) {
    return Variables{y[1], -square(frequencies) * y[0], -y[2]};
  };
  const Variables y = solve_ode(slopes, {ones_like(frequencies), zeros_like(frequencies), warmth}, {0, 1, 3});
  const Variable times = graph.constant(reals({0, 1, 3}));
  const Variable exact = cos(expand_dims(times, 1) * frequencies);
  const Variable cooled = warmth * exp(-cast(times, float32));
  CHECK(close(computed({y[0], y[2], jacobian(y[0], frequencies, JacobianMode::reverse), grad(y[2], warmth)}),
              eval({exact, cooled, jacobian(exact, frequencies), grad(cooled, warmth)}), 3e-4));
}

TEST_CASE("an ODE's error follows the tolerance, at the cost of a fifth-order method", "[ode]") {
  const Graph graph;
  const auto run = [&](const OdeOptions& options) {
    const auto solution =
        try_solve_ode([](const auto& t, const auto& y) { return y * cos(t); }, number(graph, 1), {0, 20}, options);
    const Tensors results = computed({select(solution.value, 0, 1), solution.iterations});
    return std::pair(std::abs(results[0].item<double>() - std::exp(std::sin(20))), results[1].item<std::int64_t>());
  };
  const auto [loose_error, loose_steps] = run({.relative_tolerance = 1e-6});
  const auto [tight_error, tight_steps] = run({.relative_tolerance = 1e-11});
  CHECK(loose_error < 2e-5);
  CHECK(tight_error < 2e-10);
  CHECK(loose_steps < 120);
  CHECK(tight_steps < 10 * loose_steps);
  CHECK(run({.relative_tolerance = 1e-3, .first_step = 20, .max_step = 0.1}).second >= 199);
}

TEST_CASE("an ODE is solved for named sizes, and only inside its interval", "[ode]") {
  const Graph graph;
  const Variable start = graph.placeholder("start", float32, {"n"});
  const Variable times = graph.placeholder("times", float32, {"count"});
  const Variable y = solve_ode([](const auto& t, const auto& x) { return x * sqrt(0.7 - t); }, start, times);
  const Variable exact =
      start * expand_dims(exp((pow(0.7 - select(times, 0, 0), 1.5) - pow(0.7 - times, 1.5)) / 1.5), 1);
  const Function function = compile({start, times}, {y, grad(y, start)});
  for (const std::vector<double>& at : {std::vector{0.1, 0.3, 0.7}, std::vector{0.2}}) {
    const Feeds feeds{{start, reals(at).cast(float32)}, {times, reals(at).cast(float32)}};
    CHECK(close(function(feeds[0].value, feeds[1].value), eval({exact, grad(exact, start)}, feeds), 2e-4));
  }
}

TEST_CASE("each sample of a batch of ODEs takes its own steps", "[ode]") {
  const Graph graph;
  const Variable rates = numbers(graph, {0, 0.5, 30});
  const Variable start = number(graph, 2);
  const auto sample = [&](const Variables& k) {
    const auto solution = try_solve_ode([&](const auto& /*t*/, const auto& y) { return -k[0] * y; }, start, {0, 1});
    const Variable last = select(solution.value, 0, 1);
    return Variables{last, grad(last, k[0]), solution.iterations};
  };
  const Variables all = vmap(sample, {rates});
  const Variable exact = start * exp(-rates);
  check_derivatives(all[0], exact, {rates, start}, 1, 1e-8);
  const Tensors results = computed(all);
  CHECK(close(results[1], eval(-exact), 1e-8));
  const Tensors alone = computed(sample({select(rates, 0, 1)}));
  CHECK(results[1].to_vector<double>()[1] == Approx(alone[1].item<double>()).epsilon(1e-13));
  CHECK(results[2].to_vector<std::int64_t>()[1] == alone[2].item<std::int64_t>());
}

TEST_CASE("a failed ODE is an error that names the cause", "[ode]") {
  const Graph graph;
  const Variable one = number(graph, 1);
  const Variable explodes = solve_ode([](const auto& /*t*/, const auto& y) { return square(y); }, one, {0, 2});
  CHECK_THROWS_WITH(computed({explodes}), says("grow without bound"));
  CHECK_THROWS_WITH(computed({grad(explodes, one)}), says("grow without bound"));
  CHECK_THROWS_WITH(computed({solve_ode([](const auto& t, const auto& y) { return y * sqrt(1 - t); }, one, {0, 2})}),
                    says("NaN"));
  const auto stiff = [](const auto& /*t*/, const auto& y) { return 1e6 * (1 - y); };
  CHECK_THROWS_WITH(computed({solve_ode(stiff, 2 * one, {0, 1}, {.max_steps = 50})}), says("may be stiff"));
  const Variable at_rest = solve_ode(stiff, one, {0, 1}, {.max_steps = 50});
  CHECK(close(computed({at_rest})[0], reals({1, 1})));
  CHECK_THROWS_WITH(computed({grad(at_rest, one)}), says("the derivative of an ODE's solution needs more steps"));
}

TEST_CASE("a failed sample reports its status, and can be masked out of a gradient", "[ode]") {
  const Graph graph;
  const Variable rate = number(graph, 1);
  const Variable starts = numbers(graph, {0.25, 0.8, std::numeric_limits<double>::quiet_NaN()});
  const Variables all = vmap(
      [&](const Variables& y0) {
        const auto solution = try_solve_ode([&](const auto& /*t*/, const auto& y) { return rate * square(y); }, y0[0],
                                            {0, 1, 2, 3}, {.relative_tolerance = 1e-7});
        return Variables{solution.value, solution.status, where(solution.converged, select(solution.value, 0, 3), 0)};
      },
      {starts});
  const Tensors results = computed({all[0], all[1], grad(all[2], rate), grad(select(all[0], 1, 2), starts)});
  const double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(close(results[0].rows(0, 2), Tensor({2, 4}, std::vector{0.25, 1.0 / 3, 0.5, 1.0, 0.8, 4.0, nan, nan}), 1e-5));
  CHECK(same_bits(results[1], statuses({SolverStatus::success, SolverStatus::stalled, SolverStatus::not_finite})));
  CHECK(results[2].item<double>() == Approx(3).epsilon(1e-5));
  CHECK(close(results[3], reals({4, nan, nan}), 1e-5));
}

TEST_CASE("a derivative may need more steps than its loop records", "[ode]") {
  const Graph graph;
  const Variable rate = number(graph, 0.7);
  const auto decay = [&](const auto& /*t*/, const auto& y) { return -rate * y; };
  const Variable y = solve_ode(decay, number(graph, 1), {0, 1}, {.max_step = 1.0 / 600});
  CHECK(close(computed({grad(y, rate)}), eval({-exp(-rate)}), 1e-12));
}

TEST_CASE("a dropout layer inside a solver has one mask for the solution and its gradient", "[ode][roots]") {
  const Graph graph;
  const Variable push = graph.parameter("push", Tensor::full(float64, {20}, 1));
  const Variable start = zeros_like(push);
  const bool is_ode = GENERATE(true, false);
  const Variable y =
      is_ode ? select(solve_ode([&](const auto& /*t*/, const auto& /*y*/) { return layers::dropout(push, 0.5); }, start,
                                {0, 1}),
                      0, 1)
             : find_root_between([&](const auto& x) { return x - layers::dropout(push, 0.5); }, start - 1, 3);
  const Tensor solution = compile({}, {y}, SGD{.lr = 1}.minimize(sum(y)))()[0];
  CHECK(close(solution, eval(1 - push), 1e-12));
  CHECK(close(eval({min(push), max(push)}), {Tensor::scalar(-1.0), Tensor::scalar(1.0)}, 1e-12));
}

TEST_CASE("an ODE is saved with its gradient", "[ode]") {
  const Graph graph;
  const Variable rate = number(graph, 0.7);
  check_saved(solve_ode([&](const auto& /*t*/, const auto& y) { return -rate * y; }, number(graph, 1), {0, 1}, {1e-3}),
              rate);
}

TEST_CASE("solve_ode refuses bad arguments, and leaves the graph as it was", "[ode]") {
  const Graph graph;
  const Variable y0 = numbers(graph, {1, 2});
  const Variable whole = graph.constant(integers({0, 1}));
  const auto decay = [](const auto& /*t*/, const auto& y) { return -y; };
  CHECK_THROWS_WITH(solve_ode([](const auto& /*t*/, const auto& y) { return sum(y); }, y0, {0, 1}),
                    says("gives float64[]"));
  CHECK_THROWS_WITH(solve_ode(decay, whole, {0, 1}), says("must be float32 or float64"));
  CHECK_THROWS_WITH(solve_ode(decay, y0, OdeTimes(whole)), says("floating-point vector"));
  CHECK_THROWS_WITH(solve_ode(decay, y0, std::vector<double>()), says("starts with the initial time"));
  CHECK_THROWS_WITH(solve_ode(decay, y0, {0, 1}, {.relative_tolerance = -1}), says("relative_tolerance"));
  CHECK_THROWS_WITH(solve_ode(decay, y0, {0, 1}, {.max_steps = 0}), says("max_steps"));
  CHECK(graph.nodes().empty());
}

}  // namespace dodiff::testing
