#include <algorithm>
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

Tensor product_of(const Tensor& a, const Tensor& b) { return run_op("matmul", {a, b})[0]; }

}  // namespace

TEST_CASE("variance scaling has the variance of its preset", "[initializers]") {
  const Initializer truncated =
      init::variance_scaling({.scale = 3, .fan = init::Fan::out, .distribution = init::Distribution::truncated_normal});
  const std::vector<std::pair<Initializer, double>> presets{{init::xavier_uniform(), 2.0 / 500},
                                                            {init::xavier_normal(), 2.0 / 500},
                                                            {init::he_uniform(), 2.0 / 400},
                                                            {init::he_normal(), 2.0 / 400},
                                                            {init::lecun_uniform(), 1.0 / 400},
                                                            {init::lecun_normal(), 1.0 / 400},
                                                            {truncated, 3.0 / 100}};
  for (const auto& [initializer, expected] : presets) {
    // Both have a fan-in of 400 and a fan-out of 100.
    for (const Sizes& shape : {Sizes{400, 100}, Sizes{50, 200, 2}}) {
      const Tensor values = initializer({.shape = shape, .dtype = float64, .seed = 1});
      CHECK(eval(mean(square(Graph().constant(values)))).item<double>() == Approx(expected).epsilon(0.04));
      CHECK(identical(values, initializer({.shape = shape, .dtype = float64, .seed = 1})));
      CHECK(!identical(values, initializer({.shape = shape, .dtype = float64, .seed = 2})));
    }
  }
  CHECK(std::ranges::max(truncated({.shape = {400, 3}}).to_vector<double>()) < 2 / 0.8796);
}

TEST_CASE("orthogonal and identity initialisers", "[initializers]") {
  const Tensor four = init::identity(4)({.shape = {3, 3}, .dtype = float64});
  CHECK(four.to_vector<double>() == Reals{4, 0, 0, 0, 4, 0, 0, 0, 4});
  const Tensor tall = init::orthogonal(2)({.shape = {7, 3}, .dtype = float64});
  CHECK(close(product_of(run_op("transpose", {tall})[0], tall), four, 1e-14));
  const Tensor wide = init::orthogonal(2)({.shape = {3, 2, 4}, .dtype = float64}).reshaped({3, 8});
  CHECK(close(product_of(wide, run_op("transpose", {wide})[0]), four, 1e-14));
  CHECK_THROWS_WITH(init::orthogonal()({.shape = {3}}), says("2 axes"));

  const Variable image = Graph().constant(Tensor::normal(float32, {1, 2, 4, 5}, 1));
  CHECK(close(eval(layers::conv(image, "same", 2, {3, 2}, {.same = true}, {.init = init::identity()})), image.value(),
              0));
}

TEST_CASE("layers name, seed, share and freeze their parameters", "[layers]") {
  const auto first_weights = [](std::uint64_t seed, const char* name) {
    const Graph graph;
    graph.set_seed(seed);
    layers::dense(graph.placeholder("x", float32, {"batch", 3}), name, 4);
    return graph.parameters()[0].value();
  };
  CHECK(identical(first_weights(1, "a"), first_weights(1, "a")));
  CHECK(!identical(first_weights(1, "a"), first_weights(2, "a")));
  CHECK(!identical(first_weights(1, "a"), first_weights(1, "b")));

  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 2});
  const Variable once = layers::dense(x, "twice", 2, {.init = init::identity(3)});
  const Variable twice = layers::dense(once, "twice", 2, {.share = true});
  const Variable y = layers::dense(twice, "fixed", 1, {.init = init::constant(1), .bias = false, .frozen = true});
  CHECK(are_same(graph.parameters(), {graph["twice/weights"], graph["twice/bias"]}));
  CHECK(are_same(parameters_in(graph, "twice"), graph.parameters()));
  CHECK(eval(y, {{x, Tensor({1, 2}, Reals{1, 2})}}).item<double>() == 27);

  const Variable vague = graph.placeholder("vague", float64, {"batch", "width"});
  const std::size_t size = graph.variables().size();
  CHECK_THROWS_WITH(layers::dense(x, "twice", 2), says("set `share`"));
  CHECK_THROWS_WITH(layers::dense(x, "twice", 3, {.share = true}), says("cannot share"));
  CHECK_THROWS_WITH(layers::dense(vague, "new", 3), says("must be a number"));
  CHECK_THROWS_WITH(layers::conv(x, "new", 3, {3}), says("each spatial axis"));
  CHECK_THROWS_WITH(layers::batch_norm(x, "new", {.epsilon = -1}), says("epsilon"));
  CHECK_THROWS_WITH(layers::dropout(x, 2), says("from 0 to 1"));
  CHECK_THROWS_WITH(parameters_in(graph, "tw"), says("\"tw/\""));
  CHECK(graph.variables().size() == size);
}

TEST_CASE("training mode drops and uses batch statistics, also after a save", "[layers]") {
  const Graph built;
  const Variable input = built.placeholder("x", float64, {"batch", 1});
  layers::batch_norm(input, "norm", {.epsilon = 0}).named("normal");
  layers::batch_norm(input + 10, "norm", {.epsilon = 0}, {.share = true}).named("again");
  layers::batch_norm(input, "frozen", {.epsilon = 0}, {.frozen = true}).named("kept");
  layers::dropout(input, 0.75).named("thinned");
  const Graph graph = from_json(to_json(built));
  const Variable x = graph["x"];
  const Tensor xs({2, 1}, Reals{1, 5});
  const Tensor ones = Tensor::full(float64, {4000, 1}, 1);
  CHECK(close(eval({graph["normal"], graph["thinned"]}, {{x, xs}}), {xs, xs}, 1e-15));
  CHECK(training_mode(graph["kept"]).is_same(graph["kept"]));
  const Reals thinned = eval(training_mode(graph["thinned"]), {{x, ones}}).to_vector<double>();
  CHECK(std::ranges::count(thinned, 0) + std::ranges::count(thinned, 4) == 4000);
  CHECK(std::abs(std::ranges::count(thinned, 4) - 1000) < 100);

  const Variable both = training_mode(graph["normal"] + graph["again"]);
  CHECK(close(compile({x}, {both}, SGD{}.minimize(both))(xs)[0], Tensor({2, 1}, Reals{-2, 2}), 1e-15));
  CHECK(graph["norm/mean"].value().item<double>() == Approx(0.9 * 0.3 + 1.3));
  CHECK(graph["norm/variance"].value().item<double>() == Approx(0.9 * 1.7 + 0.8));
}

TEST_CASE("a model of every layer learns to recall its first token", "[layers]") {
  const Graph graph;
  const Variable tokens = graph.placeholder("tokens", int64, {"batch", 4});
  Variable h = layers::embedding(tokens, "embedding", 3, 8);
  h = layers::layer_norm(h + layers::multi_head_attention(h, h, "attention", {.heads = 2, .key_heads = 1}),
                         "layer_norm");
  h = layers::conv(h, "conv", 8, {3}, {.same = true, .groups = 2, .channels_last = true});
  h = layers::group_norm(h, "group_norm", 2, {.channels_last = true});
  h = layers::gru(h, "gru", 8, {.batch_first = true}).outputs;
  h = layers::lstm(h, "lstm", 6, {.batch_first = true}).hidden;
  const Variable logits = layers::dense(layers::dropout(layers::batch_norm(h, "batch_norm"), 0.1), "dense", 3);
  CHECK(graph["lstm/bias"].value().rows(5, 13).to_vector<double>() == Reals{0, 1, 1, 1, 1, 1, 1, 0});

  const Variable first = select(tokens, 1, 0);
  const Task task{.inputs = {tokens}, .loss = cross_entropy(logits, first), .prediction = logits, .target = first};
  const Graph before = copy(graph);
  fit(task, {Tensor::uniform(int64, {257, 4}, 1, 0, 3)}, {.optimizer = Adam{.lr = 0.02}, .epochs = 15});
  CHECK(evaluate(task, {Tensor::uniform(int64, {100, 4}, 2, 0, 3)}).classification->accuracy > 0.95);
  for (const Variable& parameter : graph.parameters()) {
    CAPTURE(parameter.name());
    CHECK(!identical(parameter.value(), before[parameter.name()].value()));
  }
}

}  // namespace dodiff::testing
