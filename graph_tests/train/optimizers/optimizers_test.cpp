#include <algorithm>
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "solvers/minimize/line_search.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff {
namespace {

using Reals = std::vector<double>;
using testing::says;

// Minimises the sum of w⁴ / 4 + w for five steps.
void expect_after_five_steps(const Optimizer& optimizer, const Reals& expected) {
  for (const DType dtype : {float64, float32}) {
    for (const bool optimize : {true, false}) {
      const Graph graph;
      const Variable w = graph.parameter("w", Tensor({3}, Reals{1, -2, 0.25}).cast(dtype));
      const Variable loss = sum(pow(w, 4) / 4 + w);
      const Function step = compile({}, {loss}, optimizer.minimize(loss), {.optimize = optimize});
      for (int count = 0; count < 5; ++count) step();
      const Reals values = w.value().to_vector<double>();
      for (std::size_t index = 0; index < values.size(); ++index) {
        CAPTURE(dtype, optimize, index);
        CHECK(std::abs(values[index] - expected[index]) < (dtype == float64 ? 1e-13 : 5e-7));
      }
    }
  }
}

}  // namespace

// The expected values are torch.optim's, in float64.
TEST_CASE("Adam takes PyTorch's steps", "[optimizers]") {
  expect_after_five_steps(Adam{.lr = 0.1}, {0.5090781114757201, -1.5151927181298888, -0.24975984527017112});
  expect_after_five_steps(Adam{.lr = 0.05, .beta1 = 0, .beta2 = 0.5, .epsilon = 0.1},
                          {0.7711317512315344, -1.7653513430265924, 0.02300341039999767});
}

TEST_CASE("SGD takes PyTorch's steps", "[optimizers]") {
  expect_after_five_steps(SGD{.lr = 0.05}, {0.6018284908245408, -1.2309386860619353, -0.0013951489928604789});
  expect_after_five_steps(SGD{.lr = 0.05, .momentum = 0.9},
                          {-0.05086380818215334, -0.0022045275944792054, -0.41146980688863416});
  expect_after_five_steps(SGD{.lr = 0.05, .momentum = 0.9, .nesterov = true},
                          {-0.22385077060208283, -0.30445570703796443, -0.5909189400502054});
}

TEST_CASE("the other optimisers, weight decay, clipping and schedules take PyTorch's steps", "[optimizers]") {
  expect_after_five_steps(AdamW{.lr = 0.1, .weight_decay = 0.3},
                          {0.3992480393543178, -1.2768179568982991, -0.25596679354717394});
  expect_after_five_steps(AdamW{}, {0.9949507615681936, -1.994900866774062, 0.24498767953505213});
  expect_after_five_steps(AdaMax{.lr = 0.1, .beta2 = 0.8},
                          {0.4270698304883165, -1.3830579116051174, -0.2521482059686988});
  expect_after_five_steps(Nadam{.lr = 0.1, .momentum_decay = 0.5},
                          {0.6308876018179724, -1.642987261580122, -0.14895049116341225});
  expect_after_five_steps(Nadam{.weight_decay = 0.5}, {0.9869526254713346, -1.9819765399768148, 0.24067327780650064});
  expect_after_five_steps(AMSGrad{.lr = 0.2, .beta2 = 0.5},
                          {0.0342733172346911, -1.1296436507201895, -0.7514264198637768});
  expect_after_five_steps(AdaGrad{.lr = 0.1, .initial_sum = 0.5},
                          {0.7118140199375289, -1.711217207681825, -0.03767738572033182});
  expect_after_five_steps(AdaDelta{.lr = 2, .epsilon = 1e-3},
                          {0.18833162319989746, -1.3344259854874616, -0.7414926415977027});
  expect_after_five_steps(RMSProp{}, {0.7006630929162331, -1.709186634664677, -0.07327116578886168});
  expect_after_five_steps(RMSProp{.alpha = 0.9, .momentum = 0.5, .centered = true},
                          {0.8042825737823983, -1.8062337144713503, 0.046922118144124836});
  expect_after_five_steps(Recipe{.optimizer = Adam{.lr = 0.1}, .l2 = 0.7},
                          {0.5087621218087338, -1.512333529904473, -0.24593310412912173});
  expect_after_five_steps(Recipe{.optimizer = SGD{.lr = 0.05}, .clip_value = 1.5},
                          {0.6344486233474317, -1.6250000000000002, -0.0013951489928604789});
  expect_after_five_steps(Adam{.lr = CosineDecay{.start = 0.1, .end = 0.01, .steps = 6}},
                          {0.6453144109251334, -1.6476324485876588, -0.10883769045028055});
  expect_after_five_steps(SGD{.lr = StepDecay{.start = 0.1, .factor = 0.5, .steps = 2}},
                          {0.49650694347126373, -1.112069619662734, -0.07689163614628547});
}

TEST_CASE("AdaBelief takes its paper's steps", "[optimizers]") {
  Reals weights{1, -2, 0.25};
  for (double& w : weights) {
    double m = 0;
    double s = 0;
    for (int t = 1; t <= 5; ++t) {
      const double gradient = w * w * w + 1;
      m = 0.9 * m + 0.1 * gradient;
      s = 0.999 * s + 0.001 * std::pow(gradient - m, 2) + 1e-4;
      w -= 0.1 * m / (1 - std::pow(0.9, t)) / (std::sqrt(s / (1 - std::pow(0.999, t))) + 1e-4);
    }
  }
  expect_after_five_steps(AdaBelief{.lr = 0.1, .epsilon = 1e-4}, weights);
}

TEST_CASE("schedules give their formulas' rates", "[schedules]") {
  const auto expect = [](const Rate& rate, const Reals& expected) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::scalar(0.0));
    const Function step = compile({}, {}, SGD{.lr = rate}.minimize(-w));
    Reals rates;
    while (rates.size() < expected.size()) {
      w.set_value(Tensor::scalar(0.0));
      step();
      rates.push_back(w.value().item<double>());
    }
    CAPTURE(rates, expected);
    CHECK(std::ranges::equal(rates, expected, [](double a, double b) { return std::abs(a - b) < 1e-14; }));
  };
  expect(ExponentialDecay{.start = 8, .factor = 0.25, .steps = 2}, {8, 4, 2, 1});
  expect(StepDecay{.start = 8, .factor = 0.25, .steps = 2}, {8, 8, 2, 2, 0.5});
  expect(InverseDecay{.start = 36, .gamma = 1, .power = 2}, {36, 9, 4});
  expect(SigmoidDecay{.start = 4, .gamma = std::log(3), .midpoint = 1}, {3, 2, 1, 0.4});
  expect(PolynomialDecay{.start = 10, .end = 1, .steps = 3, .power = 2}, {10, 5, 2, 1, 1});
  expect(CosineDecay{.start = 5, .end = 1, .steps = 3}, {5, 4, 2, 1, 1});
  expect(CosineDecay{.start = 5, .end = 1, .steps = 3, .restart = true}, {5, 4, 2, 5, 4});
  expect(Piecewise{.rates = {3, 2, 1}, .boundaries = {1, 3}}, {3, 2, 2, 1, 1});
  expect(Cyclic{.low = 1, .high = 5, .period = 4, .factor = 0.5}, {1, 3, 5, 3, 1, 2, 3, 2, 1});
  expect(Warmup{.steps = 4, .then = ExponentialDecay{.start = 8}}, {2, 4, 6, 8, 8, 4, 2});
  expect([](const Variable& t) { return t * t; }, {0, 1, 4});
}

TEST_CASE("a recipe clips, penalises, groups and freezes", "[recipe]") {
  const Graph graph;
  const Variable a = graph.parameter("a", Tensor::scalar(1.0));
  const Variable b = graph.parameter("head/b", Tensor::scalar(-2.0F));
  const Variable c = graph.parameter("c", Tensor::scalar(1.0));
  const Recipe recipe{.optimizer = SGD{.lr = 1},
                      .clip_norm = 2.5,
                      .l2 = 0.25,
                      .groups = {{.parameters = {b}, .optimizer = SGD{.lr = 0.5}, .l1 = 1, .l2 = 0}},
                      .frozen = {c}};
  compile({}, {}, recipe.minimize(3 * a + cast(4 * b, float64) + 100 * c))();
  CHECK(a.value().item<double>() == 1 - (1.5 + 0.25));
  CHECK(b.value().item<double>() == -2 - 0.5 * (2 - 1));
  CHECK(c.value().item<double>() == 1);

  const std::size_t size = graph.variables().size();
  CHECK_THROWS_WITH(Recipe{.clip_norm = 0}.minimize(a), says("clip_norm"));
  CHECK_THROWS_WITH(Recipe{.frozen = {a}}.minimize(a), says("every parameter is frozen"));
  CHECK_THROWS_WITH((Recipe{.groups = {{.parameters = {a}}}, .frozen = {a}}.minimize(a)), says("twice"));
  CHECK_THROWS_WITH((Recipe{.optimizer = Adam{.lr = StepDecay{}}, .accumulate = 2}.minimize(a)),
                    says("StepDecay's steps"));
  CHECK(graph.variables().size() == size);
}

TEST_CASE("accumulated gradients take the steps of larger batches", "[recipe]") {
  const Tensor xs = Tensor::normal(float64, {24, 3}, 1);
  const auto train = [&](std::int64_t calls) {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {"batch", 3});
    const Variable w = graph.parameter("w", Tensor::normal(float64, {3}, 2));
    const Recipe recipe{
        .optimizer = AdamW{.lr = ExponentialDecay{.start = 0.1}}, .accumulate = calls, .clip_norm = 0.5};
    const Function step = compile({x}, {}, recipe.minimize(mean(square(x * w - 1))));
    for (std::int64_t row = 0; row < 24; row += 6 / calls) step(xs.rows(row, row + 6 / calls));
    return w.value();
  };
  CHECK(testing::close(train(3), train(1), 1e-14));
}

TEST_CASE("L-BFGS follows Rosenbrock's valley", "[lbfgs]") {
  const Graph graph;
  Reals start;
  while (start.size() < 20) start.insert(start.end(), {-1.2, 1});
  const Variable w = graph.parameter("w", Tensor({20}, start));
  const Variable head = slice(w, 0, -1);
  const Variable loss = sum(100 * square(slice(w, 1, 20) - square(head)) + square(1 - head));
  const std::size_t size = graph.variables().size();
  const LBFGSResult result = LBFGS{.iterations = 1000}.minimize(loss);
  CHECK(result.converged);
  CHECK(testing::close(w.value(), Tensor::full(float64, {20}, 1), 1e-9));
  // torch.optim.LBFGS takes 154 with the same history and tolerance.
  CHECK(result.evaluations < 180);
  CHECK(graph.variables().size() == size);
}

TEST_CASE("the line search meets the strong Wolfe conditions from any first step", "[lbfgs]") {
  // Its value is NaN from 3 on.
  const auto along = [](double step) -> solvers::LinePoint {
    return {.step = step, .value = -2 * step - std::log(3 - step), .slope = -2 + 1 / (3 - step)};
  };
  const solvers::LinePoint start = along(0);
  for (const double first : {1e-9, 0.01, 1.0, 2.999, 50.0, 1e12}) {
    CAPTURE(first);
    const solvers::LinePoint found = solvers::search_line(along, start, first).value();
    CHECK(found.value <= start.value + 1e-4 * found.step * start.slope);
    CHECK(std::abs(found.slope) <= -0.9 * start.slope);
  }
}

TEST_CASE("an objective is flat, repeatable, and leaves the parameters alone", "[lbfgs]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2});
  const Variable a = graph.parameter("a", Tensor::zeros(float32, {2}));
  const Variable b = graph.parameter("b", Tensor::scalar(7.0));
  const Variable loss = cast(sum(a * x), float64) * b + random_uniform(graph, float64, {});
  const Objective objective(loss, {{x, Tensor({2}, std::vector<float>{2, 3})}}, {a, b});
  Reals gradient(3);
  const double value = objective(Reals{1, -1, 4}, gradient);
  CHECK(std::floor(value) == -4);
  CHECK(gradient == Reals{8, 12, -1});
  CHECK(objective(Reals{1, -1, 4}, gradient) == value);
  CHECK(objective.point() == Reals{0, 0, 7});
  objective.set_point(Reals{1, 2, 3});
  CHECK(b.value().item<double>() == 3);
  CHECK_THROWS_WITH(objective(Reals{1}, gradient), says("3 elements"));
  CHECK_THROWS_WITH(Objective(a * x), says("one real number"));
  CHECK_THROWS_WITH(LBFGS{}.minimize(log(-b)), says("not finite at the start"));
}

TEST_CASE("Adam's first step has the size of the rate, even with a decay that float32 rounds to 1", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {}));
  compile({}, {}, Adam{.lr = 1, .beta2 = 1 - 1e-9}.minimize(w * 3))();
  CHECK(w.value().item<float>() == Approx(-1).epsilon(1e-6));
}

TEST_CASE("Adam updates a large parameter to the same bits on any number of threads", "[optimizers]") {
  const auto train = [](int threads) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::normal(float32, {100003}, 1));
    const Function step = compile({}, {}, Adam{.lr = 0.25}.apply({w}, {w}), {.threads = threads});
    step();
    return w.value();
  };
  const Tensor result = train(1);
  CHECK(identical(result, train(3)));
  const Reals before = Tensor::normal(float32, {100003}, 1).to_vector<double>();
  const Reals after = result.to_vector<double>();
  CHECK(std::ranges::equal(before, after, [](double w, double next) {
    return std::abs(w - (0.25 * w / (std::abs(w) + 1e-8)) - next) < 1e-6;
  }));
}

TEST_CASE("a rate may be fed", "[optimizers]") {
  const Graph graph;
  const Variable rate = graph.placeholder("rate", float32, {});
  const Variable a = graph.parameter("a", Tensor::scalar(0.0));
  const Variable b = graph.parameter("b", Tensor::scalar(0.0F));
  const Function sgd = compile({rate}, {}, SGD{.lr = rate}.minimize(a * 2));
  const Function adam = compile({rate}, {}, Adam{.lr = rate}.minimize(b * 2));
  for (const float value : {0.5F, 0.25F}) {
    sgd(Tensor::scalar(value));
    adam(Tensor::scalar(value));
  }
  CHECK(a.value().item<double>() == -1.5);
  CHECK(b.value().item<double>() == Approx(-0.75));
}

TEST_CASE("minimize trains the floating parameters that the loss depends on", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::scalar(1.0F));
  const Variable count = graph.parameter("count", Tensor::scalar(2));
  const Variable other = graph.parameter("other", Tensor::scalar(1.0F));
  const Variable loss = square(w) * cast(count, float32);
  const Updates first = Adam{}.minimize(loss);
  const Updates second = Adam{}.minimize(loss + other, {w});
  CHECK(first.size() == 4);
  CHECK(second.size() == 4);
  compile({}, {}, first)();
  CHECK(graph["adam/step"].value().item<int>() == 1);
  CHECK(graph["adam/w/m"].value().item<double>() == Approx(0.4));
  CHECK(graph["adam/w/v"].value().item<double>() == Approx(0.016));
  CHECK(second[0].target.is_same(first[0].target));

  const NameScope scope(graph, "outer");
  CHECK(SGD{.momentum = 0.5}.minimize(loss)[0].target.name() == "outer/sgd/w/velocity");
  CHECK(SGD{.momentum = 0.5}.minimize(loss)[0].target.name() == "outer/sgd/w/velocity");
}

TEST_CASE("a half-precision parameter has float32 state", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
  compile({}, {}, Adam{.lr = 0.25}.minimize(w * 1e-4))();
  CHECK(graph["adam/w/v"].dtype() == float32);
  CHECK(w.value().item<double>() == 0.75);
}

TEST_CASE("optimisers reject bad settings and gradients, and leave the graph as it was", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {2}));
  const Variable x = graph.placeholder("x", float32, {3});
  const Variable wide = cast(w, float64);
  const Variable loss = sum(w);
  const std::size_t size = graph.variables().size();
  CHECK_THROWS_WITH(Adam{.lr = -1}.minimize(loss), says("lr"));
  CHECK_THROWS_WITH(Adam{.lr = x}.minimize(loss), says("floating scalar"));
  CHECK_THROWS_WITH(Adam{.beta1 = 1}.minimize(loss), says("below 1"));
  CHECK_THROWS_WITH(Adam{.epsilon = NAN}.minimize(loss), says("epsilon"));
  CHECK_THROWS_WITH(SGD{.momentum = -0.5}.minimize(loss), says("momentum"));
  CHECK_THROWS_WITH(SGD{.nesterov = true}.minimize(loss), says("needs a momentum"));
  CHECK_THROWS_WITH(SGD{}.minimize(x), says("no floating parameter"));
  CHECK_THROWS_WITH(SGD{}.minimize(loss, {x}), says("cannot be trained"));
  CHECK_THROWS_WITH(SGD{}.minimize(loss, {w, w}), says("twice"));
  CHECK_THROWS_WITH(Adam{}.apply({w}, {}), says("0 gradients"));
  CHECK_THROWS_WITH(Adam{}.apply({w}, {x}), says("type and shape"));
  CHECK_THROWS_WITH(SGD{}.apply({w}, {wide}), says("type and shape"));
  CHECK(graph.variables().size() == size);
}

}  // namespace dodiff
