#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "train/optimizers/steps.hpp"

namespace dodiff::testing {
namespace {

// A user's optimiser, which computes in its parameters' type.
struct Descent {
  double lr;

  Updates apply(const Variables& parameters, const Variables& gradients) const {
    Updates updates;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      updates.push_back({parameters[i], parameters[i] - lr * gradients[i]});
    return updates;
  }
};

// It keeps the sum of one parameter's gradients, in that parameter's type.
struct Summing {
  static Updates apply(const Variables& parameters, const Variables& gradients) {
    const Variable total = parameters[0].graph().state("total", Tensor::zeros(parameters[0].dtype(), {}));
    return {{total, total + gradients[0]}};
  }
};

Tensor halves(double first, double second) { return Tensor({2, 1}, std::vector{first, second}).cast(float16); }

}  // namespace

TEST_CASE("a user's optimiser has master weights and float32 state", "[optimizers]") {
  const DType dtype = GENERATE(bfloat16, float16);
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(dtype, {}, 1));
  const Variable loss = w * 1;
  const Optimizer descent = Descent{0.0002};
  take_steps(500, descent.minimize(loss));
  CHECK(number(w) == Approx(0.9).margin(0.002));
  const std::size_t size = graph.variables().size();
  descent.minimize(loss);
  CHECK(graph.variables().size() == size);
  take_steps(1000, Recipe{.optimizer = descent, .accumulate = 2, .clip_norm = 5}.minimize(loss));
  CHECK(number(w) == Approx(0.8).margin(0.002));

  const Variable x = graph.placeholder("x", dtype, {"batch"});
  fit({.inputs = {x}, .loss = mean(w * x)}, {Tensor::full(dtype, {500}, 1)}, {.optimizer = descent, .batch = 1});
  CHECK(number(w) == Approx(0.7).margin(0.002));

  take_steps(4096, Optimizer(Summing{}).minimize(loss));
  CHECK(number(graph["total"]) == 4096);
}

TEST_CASE("minimize uses a gradient that float16 cannot hold", "[optimizers]") {
  const double slope = GENERATE(1e-9, 1e5);
  for (const Optimizer& optimizer : {Optimizer(SGD{.lr = 0.25 / slope}), Optimizer(Descent{0.25 / slope}),
                                     Optimizer(Recipe{.optimizer = SGD{.lr = 0.25 / slope}})}) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
    take_steps(1, optimizer.minimize(cast(w, float32) * slope));
    CHECK(number(w) == 0.75);
  }
}

TEST_CASE("a half-precision gradient that is given to apply may be fed", "[optimizers]") {
  for (const Optimizer& optimizer : {Optimizer(SGD{.lr = 1}), Optimizer(Descent{1})}) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
    const Variable gradient = grad(square(w), w);
    compile({gradient}, {}, optimizer.apply({w}, {gradient}))(Tensor::full(float16, {}, 0.25));
    CHECK(number(w) == 0.75);
  }
}

TEST_CASE("a change to a half type keeps running statistics in float32", "[optimizers][edit]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 1});
  layers::batch_norm(x, "wide").named("y");
  graph["wide/variance"].set_value(Tensor::full(float32, {1}, 9e4));
  (x - graph["wide/mean"]).named("centred");
  const auto block = [](const Variables& in) {
    return Variables{layers::batch_norm(in[0], "inner", {.momentum = 1e-4})};
  };
  mean(square(checkpoint(block, {x})[0] - 1)).named("loss");
  graph["inner/mean"].set_value(Tensor::full(float32, {1}, 1));

  const Graph half = with_floating_type(graph, float16);
  half.verify();
  CHECK(eval(half["y"], {{half["x"], halves(-300, 300)}}).to_vector<double>() == std::vector{-1.0, 1.0});
  CHECK(half["centred"].dtype() == float16);
  const Function step = compile({half["x"]}, {}, SGD{}.minimize(half["loss"]));
  for (int i = 0; i < 100; ++i) step(halves(1, 3));
  CHECK(number(half["inner/mean"]) == Approx(1.01).margin(1e-4));
}

TEST_CASE("an optimiser goes on from its state after a change to a half type", "[optimizers][edit]") {
  const Graph graph;
  (-graph.parameter("w", Tensor::scalar(0.0F))).named("loss");
  graph.state("cache", Tensor::scalar(0.0F));
  const SGD sgd{.lr = 1, .momentum = 0.5};
  take_steps(2, sgd.minimize(graph["loss"]));
  Nadam{}.minimize(graph["loss"]);
  const Graph half = with_floating_type(graph, bfloat16);
  take_steps(2, sgd.minimize(half["loss"]));
  CHECK(number(half["w"]) == 6.125);
  CHECK(half["nadam/momentum_product"].dtype() == float32);
  CHECK(half["cache"].dtype() == bfloat16);
}

}  // namespace dodiff::testing
