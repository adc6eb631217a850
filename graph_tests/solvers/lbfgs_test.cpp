#include "dodiff/lbfgs.hpp"

#include <cmath>
#include <stdexcept>

#include "dodiff/control_flow.hpp"
#include "dodiff/error.hpp"
#include "dodiff/fit.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("the line search backs off from a failed factorisation", "[lbfgs]") {
  const CompileOptions options{.optimize = GENERATE(true, false), .check_finite = GENERATE(false, true)};
  const int spelling = GENERATE(0, 1, 2, 3);
  const Graph graph;
  const Variable v = graph.parameter("v", Tensor::full(float64, {1, 1}, 0.5));
  const std::function<Variable()> factorised = [&] { return 2 * log(cholesky(v)); };
  const Variables logarithms{factorised(), cond(sum(v) < 9, factorised, [&] { return identity(v); }), symmetric_log(v),
                             -log(inverse(maximum(v, 0)))};
  const LBFGSResult result = LBFGS{}.minimize(Objective(sum(100 * v - logarithms[spelling]), {}, {}, options));
  CHECK(result.converged);
  CHECK(v.value().item<double>() == Approx(0.01).epsilon(1e-6));
}

TEST_CASE("a failure leaves the parameters at the last good point", "[lbfgs]") {
  const Graph graph;
  const Variable v = graph.parameter("v", Tensor::full(float64, {1, 1}, -1));
  CHECK_THROWS_WITH(LBFGS{}.minimize(sum(cholesky(v))), says("not positive definite"));
  CHECK(v.value().item<double>() == -1);

  const Variable w = graph.parameter("w", reals({3, -2}));
  const Variable loss = sum(square(square(w))).named("loss");
  const auto start = eval(loss).item<double>();
  int calls = 0;
  const NodeListener fail_late = [&](const Node& node, const auto&, const auto&) {
    if (node.name() == "loss" && ++calls == 6) throw std::range_error("enough");
  };
  CHECK_THROWS_AS(LBFGS{}.minimize(Objective(loss, {}, {}, {.listener = fail_late})), std::range_error);
  CHECK(eval(loss).item<double>() < start / 10);
}

TEST_CASE("L-BFGS claims convergence only at a minimum", "[lbfgs]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(float64, {1, 1}, 1));
  const Variable narrow = graph.parameter("narrow", Tensor::full(float32, {3}, 0));
  const Variable target = graph.constant(reals({0.3, -1.7, 2.9}).cast(float32));
  SECTION("the edge of the domain") {
    CHECK_FALSE(LBFGS{.iterations = 1000}.minimize(sum(square(cholesky(w)))).converged);
  }
  SECTION("no lower bound") { CHECK_FALSE(LBFGS{.iterations = 1000}.minimize(sum(w)).converged); }
  SECTION("a wrong gradient") { CHECK_FALSE(LBFGS{}.minimize(sum(w - 2 * stop_gradient(w))).converged); }
  SECTION("a loss that rounds its changes away") {
    CHECK_FALSE(LBFGS{}.minimize(1e12 + sum(square(narrow - target))).converged);
  }
  SECTION("a minimum in float32") {
    CHECK(LBFGS{}.minimize(sum(cosh(narrow - target))).converged);
    CHECK(close(narrow.value(), target.value(), 1e-2));
  }
  SECTION("a minimum that the last iteration reaches") {
    CHECK(LBFGS{.iterations = 1}.minimize(sum(square(w))).converged);
  }
}

TEST_CASE("fit tells a minimum from a stall", "[lbfgs]") {
  const bool has_minimum = GENERATE(true, false);
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch"});
  const Variable root = sum(cholesky(graph.parameter("v", Tensor::full(float64, {1, 1}, 0.5))));
  const Variable loss = mean(x * square(root) - (has_minimum ? 2 : 0) * log(root));
  const History history =
      fit({.inputs = {x}, .loss = loss}, {reals({50, 150})}, {.optimizer = LBFGS{}, .epochs = 1000});
  CHECK(history.ending == (has_minimum ? Ending::converged : Ending::stalled));
}

TEST_CASE("L-BFGS finds the nearest half-precision parameters", "[lbfgs]") {
  const DType dtype = GENERATE(float16, bfloat16);
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::full(dtype, {}, -1.25));
  const Variable y = graph.parameter("y", Tensor::full(dtype, {}, 1));
  const Variable best = graph.state("best", Tensor::full(dtype, {}, 1));
  const Objective valley(100 * square(y - square(x)) + square(best - x));
  for (const double expected : {1.0, 1.5}) {
    best.set_value(Tensor::full(dtype, {}, expected));
    const LBFGSResult result = LBFGS{}.minimize(valley);
    CHECK((result.converged && result.loss == 0));
    CHECK(valley.point() == std::vector{expected, expected * expected});
  }
  const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
  CHECK_FALSE(LBFGS{}.minimize(-w).converged);
  CHECK(std::isfinite(w.value().item<double>()));
}

}  // namespace dodiff::testing
