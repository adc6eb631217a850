#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/tensors.hpp"
#include "train/optimizers/steps.hpp"

namespace dodiff::testing {
namespace {

Graph rising() {
  const Graph graph;
  (-graph.parameter("w", Tensor::scalar(0.0))).named("loss");
  return graph;
}

}  // namespace

TEST_CASE("an optimiser goes on from saved state", "[optimizers]") {
  const ExponentialDecay halving{.start = 1};
  const std::vector<Optimizer> optimizers{SGD{.lr = 1, .momentum = 0.5},
                                          SGD{.lr = halving},
                                          Adam{.lr = halving},
                                          Nadam{},
                                          AdaDelta{},
                                          Recipe{.optimizer = RMSProp{.momentum = 0.5}, .accumulate = 3}};
  for (const Optimizer& optimizer : optimizers) {
    const Graph whole = rising();
    take_steps(4, optimizer.minimize(whole["loss"]));
    const Graph first = rising();
    take_steps(2, optimizer.minimize(first["loss"]));
    const Graph second = from_json(to_json(first));
    take_steps(2, optimizer.minimize(second["loss"]));
    CHECK(number(second["w"]) == number(whole["w"]));
    CHECK(second.variables(VariableKind::state).size() == first.variables(VariableKind::state).size());
    if (&optimizer == optimizers.data()) CHECK(number(second["w"]) == 6.125);
  }
  const Graph released = load(source_path("graph_tests/train/samples/schedule_v1.json"));
  take_steps(2, SGD{.lr = halving}.minimize(released["loss"]));
  CHECK(number(released["w"]) == Approx(1.875));
}

TEST_CASE("a name scope gives separate state, and fit starts afresh", "[optimizers]") {
  const Graph graph = rising();
  const SGD sgd{.lr = 1, .momentum = 0.5};
  take_steps(2, sgd.minimize(graph["loss"]));
  {
    const NameScope scope = graph.scope("other");
    take_steps(1, sgd.minimize(graph["loss"]));
  }
  CHECK(number(graph["w"]) == 3.5);
  const Variable x = graph.placeholder("x", float64, {"batch"});
  fit({.inputs = {x}, .loss = graph["loss"] * mean(x)}, {reals({1})}, {.optimizer = sgd});
  CHECK(number(graph["w"]) == 4.5);
  take_steps(1, sgd.minimize(graph["loss"]));
  CHECK(number(graph["w"]) == 6.25);
}

TEST_CASE("each parameter keeps its own count of steps when calls train different subsets", "[optimizers]") {
  const Optimizer optimizer = GENERATE(Optimizer(Adam{.lr = 0.1}), Optimizer(SGD{.lr = InverseDecay{0.1, 1}}));
  const auto trained_alone = [&](int steps) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::scalar(1.0));
    take_steps(steps, optimizer.minimize(square(w)));
    return number(w);
  };
  const Graph graph;
  const Variable a = graph.parameter("a", Tensor::scalar(1.0));
  const Variable b = graph.parameter("b", Tensor::scalar(1.0));
  const Variable c = graph.parameter("c", Tensor::scalar(1.0));
  const Variable loss = square(a) + square(b) + square(c);
  take_steps(2, optimizer.minimize(loss, {a, b}));
  take_steps(3, optimizer.minimize(loss, {a}));
  take_steps(1, optimizer.minimize(loss, {b, c}));
  take_steps(2, optimizer.minimize(loss));
  CHECK(number(a) == Approx(trained_alone(7)).epsilon(1e-14));
  CHECK(number(b) == Approx(trained_alone(5)).epsilon(1e-14));
  CHECK(number(c) == Approx(trained_alone(3)).epsilon(1e-14));
}

TEST_CASE("repeating a call of minimize or fit does not grow the graph", "[optimizers]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 3, 2});
  const Variable h = layers::gru(layers::dropout(layers::batch_norm(x, "norm"), 0.1), "gru", 2).hidden;
  const Variable loss = mean(square(h));
  const Optimizer optimizer =
      GENERATE(Optimizer(SGD{}), Optimizer(Recipe{.optimizer = Adam{.lr = Warmup{.steps = 3}}, .accumulate = 2}));
  const auto repeat = [&] {
    compile({x}, {loss}, optimizer.minimize(loss));
    fit({.inputs = {x}, .loss = loss}, {drawn({4, 3, 2})}, {.optimizer = optimizer});
    return identity(x).id();
  };
  const std::uint32_t next_id = repeat();
  CHECK(repeat() == next_id + 1);
  CHECK(repeat() == next_id + 2);
  graph.verify();

  const Variable w = graph["norm/scale"];
  CHECK(!SGD{.lr = 1}.minimize(loss, {w})[0].value.is_same(SGD{.lr = 2}.minimize(loss, {w})[0].value));
}

TEST_CASE("a variable that fit has removed is not taken for a later one", "[optimizers]") {
  const Graph graph = rising();
  const Variable x = graph.placeholder("x", float64, {"batch"});
  Variable kept;
  const Rate rate = [&](const Variable& t) { return kept = t + 1; };
  fit({.inputs = {x}, .loss = graph["loss"] * mean(x)}, {reals({1})}, {.optimizer = SGD{.lr = rate}});
  while (identity(x).id() <= kept.id()) continue;
  CHECK_THROWS_WITH(kept.name(), says("removed"));
}

TEST_CASE("a parameter that no gradient reaches does not decay", "[optimizers]") {
  const Graph graph;
  const Variable online = graph.parameter("online", Tensor::scalar(1.0));
  const Variable target = graph.parameter("target", Tensor::scalar(2.0));
  const auto error = [&] { return square(online - stop_gradient(target)); };
  const auto body = [&](const Variables& carries, const Variables&) { return ScanResult{{carries[0] + error()}}; };
  const int place = GENERATE(0, 1, 2, 3);
  CAPTURE(place);
  const Variable loss = place == 0   ? error()
                        : place == 1 ? checkpoint([&](const Variables&) { return Variables{error()}; }, {online})[0]
                        : place == 2 ? cond(online > 0, error, error)
                                     : scan(ScanBody(body), {online}, {}, {.length = 2}).carries[0];
  const AdamW decaying{.lr = 0.1, .weight_decay = 0.5};
  take_steps(1, decaying.minimize(loss));
  take_steps(1, decaying.apply({online, target}, grad(loss, {online, target})));
  take_steps(1, Recipe{.optimizer = SGD{}, .l2 = 1}.minimize(loss));
  CHECK(number(target) == 2);
  CHECK(number(online) != 1);
  CHECK_THROWS_WITH(decaying.minimize(loss, {target}), says("no gradient reaches \"target\""));

  take_steps(1, decaying.apply({target}, {zeros_like(target)}));
  CHECK(number(target) == Approx(1.9));
}

TEST_CASE("a gradient stays absent in front of a branch, and when it is scaled or clipped", "[optimizers]") {
  const Graph graph;
  const Variable online = graph.parameter("online", Tensor::scalar(1.0));
  const Variable target = graph.parameter("target", Tensor::scalar(2.0));
  const Variable goal = exp(target);
  const auto error = [&] { return square(online - stop_gradient(goal)); };
  const AdamW decaying{.lr = 0.1, .weight_decay = 0.5};
  take_steps(1, decaying.minimize(cond(online > 0, error, error)));
  CHECK(number(target) == 2);
  Variables gradients = grad(error(), {online, target});
  for (Variable& gradient : gradients) gradient = -clip(0.5 * gradient, -1, 1) / 2;
  take_steps(1, decaying.apply({online, target}, gradients));
  CHECK(number(target) == 2);
  CHECK(number(online) != 1);
}

TEST_CASE("an absent gradient that is clipped away from zero is applied", "[optimizers]") {
  const Graph graph;
  const Variable online = graph.parameter("online", Tensor::scalar(1.0));
  const Variable target = graph.parameter("target", Tensor::scalar(2.0));
  const Variable bound = graph.state("bound", Tensor::scalar(0.25));
  const Variables gradients = grad(square(online), {online, target});
  const auto step = [&](const Variable& at_target) {
    take_steps(1, SGD{.lr = 1}.apply({online, target}, {gradients[0], at_target}));
    return number(target);
  };
  CHECK(step(clip(gradients[1], 0.5, 1)) == 1.5);
  CHECK(step(clip(gradients[1], -2, -1)) == 2.5);
  CHECK(step(clip(gradients[1], bound, 1)) == 2.25);
  take_steps(1, AdamW{.weight_decay = 0.5}.apply({online, target}, {gradients[0], clip(gradients[1], -bound, bound)}));
  CHECK(number(target) == 2.25);
}

TEST_CASE("a renamed parameter keeps its optimiser's state", "[optimizers]") {
  const Graph graph = rising();
  const SGD sgd{.lr = 1, .momentum = 0.5};
  take_steps(2, sgd.minimize(graph["loss"]));
  rename(graph["w"], "head/weights");
  take_steps(2, sgd.minimize(graph["loss"]));
  CHECK(number(graph["head/weights"]) == 6.125);
}

TEST_CASE("a thawed batch norm follows its batches again", "[optimizers]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 1});
  const Variable loss = mean(square(layers::batch_norm(x, "norm", {}, {.frozen = true}) - 1));
  for (const char* name : {"norm/scale", "norm/bias", "norm/mean", "norm/variance"}) thaw(graph[name]);
  CHECK(graph.parameters().size() == 2);
  compile({x}, {}, SGD{}.minimize(loss))(Tensor({2, 1}, std::vector<double>{9, 11}));
  CHECK(number(graph["norm/mean"]) == Approx(1));
}

TEST_CASE("small updates of a half-precision parameter add up", "[optimizers]") {
  const DType dtype = GENERATE(bfloat16, float16);
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(dtype, {}, 1));
  const SGD sgd{.lr = 0.0002};
  const Function step = compile({}, {}, sgd.minimize(w * 1));
  for (int i = 0; i < 500; ++i) step();
  CHECK(number(w) == Approx(0.9).margin(0.002));
  w.set_value(Tensor::full(dtype, {}, 2));
  step();
  CHECK(number(w) == 2);

  const Variable x = graph.placeholder("x", dtype, {"batch"});
  const Task task{.inputs = {x}, .loss = mean(w * x)};
  for (int i = 0; i < 50; ++i) fit(task, {Tensor::full(dtype, {1}, 1)}, {.optimizer = SGD{.lr = 0.0004}});
  CHECK(number(w) == Approx(1.98).margin(0.004));
}

TEST_CASE("a function follows a parameter that is frozen and thawed, or throws", "[optimizers]") {
  const Graph graph = rising();
  const Variable w = graph["w"];
  const Function read = compile({}, {graph["loss"]});
  const Function step = compile({}, {}, SGD{.lr = 1}.minimize(graph["loss"]));
  step();
  freeze(w);
  CHECK_THROWS_WITH(step(), says("updates \"w\", which has been frozen"));
  CHECK(read()[0].item<double>() == -1);
  const Function folded = compile({}, {graph["loss"]});
  const Function other = compile({}, {graph.constant(Tensor::scalar(1.0)) + 1});
  CHECK(folded()[0].item<double>() == -1);

  thaw(w);
  step();
  CHECK(number(w) == 2);
  CHECK(read()[0].item<double>() == -2);
  CHECK(other()[0].item<double>() == 2);
  CHECK_THROWS_WITH(folded(), says("\"w\" was a constant when this function was compiled"));
}

}  // namespace dodiff::testing
