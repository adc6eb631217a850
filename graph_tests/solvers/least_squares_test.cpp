#include <stdexcept>

#include "solvers/closed_forms.hpp"

namespace dodiff::testing {
namespace {

double value_of(const Variable& parameter) { return parameter.value().cast(float64).item<double>(); }

}  // namespace

TEST_CASE("Levenberg-Marquardt solves Rosenbrock's problem, in any units", "[least squares]") {
  const DType dtype = GENERATE(float64, float32, float16);
  const double unit = dtype == float64 ? GENERATE(1.0, 0x1p-70) : 1;
  const Graph graph;
  const Variable p = graph.parameter("p", Tensor::full(dtype, {}, -1.2 * unit));
  const Variable q = graph.parameter("q", Tensor::full(dtype, {}, 1 / unit));
  const Variables residuals{10 * ((q * unit) - square(p / unit)), 1 - (p / unit)};
  const std::size_t nodes = graph.nodes().size();
  const LeastSquaresResult result = LevenbergMarquardt{}.minimize(residuals);
  CHECK(result.converged);
  CHECK(result.evaluations < 30);
  CHECK(result.rank == 2);
  CHECK(result.loss < 1e-11);
  CHECK(value_of(p) / unit == Approx(1).epsilon(dtype == float64 ? 1e-14 : 1e-6));
  CHECK(value_of(q) * unit == Approx(1).epsilon(dtype == float64 ? 1e-14 : 1e-6));
  CHECK(graph.nodes().size() == nodes);
}

TEST_CASE("Levenberg-Marquardt fits exponentials to noisy data", "[least squares]") {
  const DType dtype = GENERATE(float64, float32);
  const Graph graph;
  const Variable t = graph.placeholder("t", dtype, {"rows", 1});
  const Variable noise = graph.placeholder("noise", dtype, {"rows"});
  // With no amplitude, the rates have no effect at the start.
  const Variable amplitudes = graph.parameter("amplitudes", Tensor::zeros(dtype, {2}));
  const Variable rates = graph.parameter("rates", reals({0.1, 10}).cast(dtype));
  const Variable data = squeeze((3 * exp(-0.5 * t)) - (2 * exp(-4 * t)), 1) + (1e-3 * noise);
  const Variable residuals = matmul(exp(-t * rates), amplitudes) - data;
  const Feeds feeds{{t, Tensor::uniform(dtype, {200, 1}, 1, 0, 5)}, {noise, Tensor::normal(dtype, {200}, 2)}};
  const LeastSquaresResult result = LevenbergMarquardt{}.minimize(residuals, feeds);
  CHECK(result.converged);
  CHECK(close(amplitudes.value().cast(float64), reals({3, -2}), 5e-3));
  CHECK(close(rates.value().cast(float64), reals({0.5, 4}), 5e-3));
  const Variable loss = sum(square(residuals));
  CHECK(result.loss == Approx(eval(loss, feeds).cast(float64).item<double>()).epsilon(1e-3));
  CHECK(eval(norm2(grad(loss, rates)), feeds).cast(float64).item<double>() < (dtype == float64 ? 1e-7 : 2e-3));
}

TEST_CASE("Levenberg-Marquardt handles Jacobians of low rank", "[least squares]") {
  const Graph graph;
  SECTION("two parameters that act only as their sum, and one with no effect") {
    const Variable a = number(graph, 1);
    const Variable b = number(graph, 1);
    const Variable idle = number(graph, 7);
    const Variable t = graph.constant(reals({1, 2, 3}));
    const LeastSquaresResult result = LevenbergMarquardt{}.minimize(((a + b) * t) - square(t), {}, {a, b, idle});
    CHECK((result.ending == LeastSquaresEnding::tolerance && result.rank == 1));
    CHECK(value_of(a) == Approx(9.0 / 7).epsilon(1e-13));
    CHECK(value_of(b) == Approx(9.0 / 7).epsilon(1e-13));
    CHECK(value_of(idle) == 7);
  }
  SECTION("fewer residuals than unknowns") {
    const Variable x = numbers(graph, {1, 2, 3});
    CHECK(LevenbergMarquardt{}.minimize(sum(square(x)) - 2).converged);
    CHECK(eval(sum(square(x))).item<double>() == Approx(2).epsilon(1e-14));
  }
  SECTION("Powell's function, which is singular at its solution") {
    const Variables x{number(graph, 3), number(graph, -1), number(graph, 0), number(graph, 1)};
    const LeastSquaresResult result =
        LevenbergMarquardt{}.minimize({x[0] + (10 * x[1]), std::sqrt(5) * (x[2] - x[3]), square(x[1] - (2 * x[2])),
                                       std::sqrt(10) * square(x[0] - x[3])});
    CHECK((result.converged && result.loss < 1e-40));
  }
  SECTION("minima at which the Jacobian is singular and the residuals are not zero") {
    const Variable x = number(graph, 0.5);
    const Variable y = number(graph, -2);
    const LeastSquaresResult result =
        LevenbergMarquardt{}.minimize({x - 13 + ((((5 - y) * y) - 2) * y), x - 29 + ((((1 + y) * y) - 14) * y)});
    CHECK(result.converged);
    CHECK(result.loss == Approx(48.98425368).epsilon(1e-9));
    CHECK(LevenbergMarquardt{}.minimize(square(x - 0.3) + 1).converged);
    CHECK(value_of(x) == Approx(0.3).epsilon(1e-6));
  }
}

TEST_CASE("Levenberg-Marquardt solves badly scaled problems", "[least squares]") {
  const Graph graph;
  const Variable x = number(graph, 1);
  const Variable y = number(graph, 1);
  SECTION("Brown's") {
    CHECK(LevenbergMarquardt{}.minimize({x - 1e6, y - 2e-6, (x * y) - 2}).converged);
    CHECK(value_of(x) == Approx(1e6).epsilon(1e-13));
    CHECK(value_of(y) / 2e-6 == Approx(1).epsilon(1e-10));
  }
  SECTION("Powell's") {
    x.set_value(Tensor::scalar(0.0));
    const LeastSquaresResult result = LevenbergMarquardt{}.minimize({(1e4 * x * y) - 1, exp(-x) + exp(-y) - 1.0001});
    CHECK((result.converged && result.loss < 1e-28));
  }
  SECTION("a column that fades by forty orders of magnitude") {
    x.set_value(Tensor::scalar(100.0));
    CHECK(LevenbergMarquardt{}.minimize({exp(x) - 2, y - x}).converged);
    CHECK(value_of(x) == Approx(std::log(2)).epsilon(1e-13));
  }
}

TEST_CASE("Levenberg-Marquardt claims convergence only at a minimum", "[least squares]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(float64, {1, 1}, 4));
  const auto ending = [](const Variable& residuals) { return LevenbergMarquardt{}.minimize(residuals).ending; };
  SECTION("the edge of the domain") { CHECK(ending(square(cholesky(w)) + 1) == LeastSquaresEnding::stalled); }
  SECTION("a wrong Jacobian") { CHECK(ending(w - (2 * stop_gradient(w))) == LeastSquaresEnding::stalled); }
  SECTION("too few iterations") {
    const LeastSquaresResult result = LevenbergMarquardt{.iterations = 2}.minimize(exp(w) - 1);
    CHECK((result.ending == LeastSquaresEnding::iteration_limit && !result.converged && result.iterations == 2));
    CHECK(result.loss == Approx(std::pow(std::expm1(value_of(w)), 2)));
  }
  SECTION("a failed factorisation on the way") {
    CHECK(LevenbergMarquardt{}.minimize(log(cholesky(w)) + 3).converged);
    CHECK(value_of(w) == Approx(std::exp(-6)).epsilon(1e-12));
  }
  SECTION("a start at the solution") {
    const LeastSquaresResult result = LevenbergMarquardt{}.minimize(sqrt(w - 4));
    CHECK((result.converged && result.iterations == 0 && value_of(w) == 4));
  }
}

TEST_CASE("an error leaves the parameters at the best point so far", "[least squares]") {
  const Graph graph;
  const Variable w = number(graph, 3);
  CHECK_THROWS_WITH(LevenbergMarquardt{}.minimize(log(-w)), says("residuals are not finite at the start"));
  CHECK_THROWS_WITH(LevenbergMarquardt{}.minimize(sqrt(w - 3) + 1), says("Jacobian is not finite at the start"));
  CHECK_THROWS_WITH(LevenbergMarquardt{}.minimize(w > 0), says("floating type"));
  CHECK_THROWS_WITH(LevenbergMarquardt{}.minimize(Variables()), says("no residuals"));
  CHECK_THROWS_WITH(LevenbergMarquardt{.iterations = 0}.minimize(w), says("iterations"));
  CHECK(value_of(w) == 3);

  const Variable residual = square(w).named("residual");
  int calls = 0;
  const NodeListener fail_late = [&](const Node& node, const auto&, const auto&) {
    if (node.name() == "residual" && ++calls == 9) throw std::range_error("enough");
  };
  CHECK_THROWS_AS(LevenbergMarquardt{.compile = {.listener = fail_late}}.minimize(residual), std::range_error);
  CHECK(std::abs(value_of(w)) < 1);
}

TEST_CASE("Levenberg-Marquardt fits the parameters of an ODE", "[least squares][ode]") {
  const Graph graph;
  const Variable rate = number(graph, 3);
  const Variable start = number(graph, 0);
  const Variable times = graph.constant(reals({0, 0.5, 1, 2}));
  const Variable y = solve_ode([&](const auto& /*t*/, const auto& x) { return -rate * x; }, start, times);
  CHECK(LevenbergMarquardt{}.minimize(y - (2 * exp(-0.7 * times))).converged);
  CHECK(value_of(rate) == Approx(0.7).epsilon(1e-7));
  CHECK(value_of(start) == Approx(2).epsilon(1e-7));
}

}  // namespace dodiff::testing
