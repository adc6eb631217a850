#include <algorithm>
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;
using Layer = std::function<Variable(const Variable&)>;

double number(const Variable& stored) { return stored.value().item<double>(); }

Variable ones(const Graph& graph, const Sizes& shape = {256}) {
  return graph.parameter("w", Tensor::full(float64, shape, 1));
}

bool is_half_dropped(const Tensor& tensor) {
  const Reals values = tensor.to_vector<double>();
  const auto kept = std::ranges::count(values, 2);
  return kept + std::ranges::count(values, 0) == std::ssize(values) && std::abs(2 * kept - std::ssize(values)) < 100;
}

// `layer(x)`, run once inside each kind of subgraph.
Variable inside(const std::string& kind, const Layer& layer, const Variable& x) {
  const Graph graph = x.graph();
  const GraphFunction block = [&](const Variables& in) { return Variables{layer(in[0])}; };
  if (kind == "checkpoint") return checkpoint(block, {x})[0];
  if (kind == "cond") {
    return cond(graph.state("taken", Tensor::scalar(true)), [&] { return layer(x); }, [&] { return x; });
  }
  if (kind == "scan" || kind == "segments") {
    const auto body = [&](const Variables& carries, const Variables& /*none*/) { return ScanResult{block(carries)}; };
    return scan(ScanBody(body), {x}, {}, {.length = 1, .checkpoint = kind == "segments"}).carries[0];
  }
  if (kind == "while") {
    const auto step = [&](const Variables& carries) { return Variables{layer(carries[0]), carries[1] + 1}; };
    return while_loop([](const Variables& carries) { return carries[1] < 1; }, step,
                      {x, graph.constant(Tensor::scalar(0))})[0];
  }
  if (kind == "nested") return inside("scan", [&](const Variable& in) { return inside("checkpoint", layer, in); }, x);
  return layer(x);
}

std::string any_kind() { return GENERATE("none", "checkpoint", "cond", "scan", "segments", "while", "nested"); }

struct Normed {
  Graph graph;
  Variable x = graph.placeholder("x", float64, {"batch", 1});
  Tensor xs{{2, 1}, Reals{9, 11}};
  Variable normed = layers::batch_norm(x, "norm", {.epsilon = 0});
  Variable loss = mean(square(layers::dense(normed, "head", 1) - 1));
};

}  // namespace

TEST_CASE("a step's outputs and gradients share one dropout mask, wherever the layer is", "[modes]") {
  const std::string kind = any_kind();
  const int way = GENERATE(0, 1, 2, 3);
  CAPTURE(kind, way);
  const Graph graph;
  const Variable w = ones(graph);
  const Variable plain = inside(kind, [](const Variable& x) { return layers::dropout(x, 0.5); }, w);
  const Variable loss = way == 3 ? training_mode(sum(plain)) : sum(plain);
  const Updates updates = way == 1   ? SGD{.lr = 1}.apply({w}, {grad(loss, w)})
                          : way == 2 ? Updates{{.target = w, .value = w - grad(loss, w)}}
                                     : SGD{.lr = 1}.minimize(loss);
  const std::size_t size = graph.variables().size();
  const Function step = compile({}, {plain}, updates, {.optimize = GENERATE(false, true)});
  CHECK(graph.variables().size() == size);
  CHECK(close(compile({}, {plain})()[0], w.value(), 0));

  const Tensor mask = step()[0];
  CHECK(is_half_dropped(mask));
  CHECK(close(eval(1 - w), mask, 0));
  w.set_value(Tensor::full(float64, {256}, 1));
  CHECK(!identical(step()[0], mask));
}

TEST_CASE("a step trains a batch norm and updates its statistics once, wherever the layer is", "[modes]") {
  const std::string kind = any_kind();
  const bool asks = GENERATE(false, true);
  CAPTURE(kind, asks);
  const Graph built;
  const Variable input = built.placeholder("x", float64, {"batch", 1});
  const Layer norm = [](const Variable& x) { return layers::batch_norm(x, "norm", {.epsilon = 0}); };
  mean(square(inside(kind, norm, input).named("y") - 1)).named("loss");
  const Graph graph = from_json(to_json(built));
  const Variable loss = asks ? training_mode(graph["loss"]) : graph["loss"];
  const Tensor xs({2, 1}, Reals{9, 11});
  const Function step = compile({graph["x"]}, {graph["y"]}, SGD{.lr = 0.25}.minimize(loss));
  CHECK(close(step(xs)[0], Tensor({2, 1}, Reals{-1, 1}), 1e-14));
  CHECK(number(graph["norm/mean"]) == Approx(1));
  CHECK(number(graph["norm/variance"]) == Approx(1.1));
  CHECK(number(graph["norm/scale"]) == Approx(0.5));
  CHECK(number(graph["norm/bias"]) == Approx(0.5));
}

TEST_CASE("each iteration of a loop has its own mask and its own turn at the statistics", "[modes]") {
  const Graph graph;
  const Variable xs = graph.constant(Tensor({2, 2, 1}, Reals{9, 11, 19, 21}));
  const Variable w = ones(graph);
  const auto body = [&](const Variables& /*none*/, const Variables& slices) {
    return ScanResult{.outputs = {layers::batch_norm(slices[0], "norm"), layers::dropout(w, 0.5)}};
  };
  const Variables outputs = scan(ScanBody(body), {}, {xs}).outputs;
  const Tensor masks = compile({}, {outputs[1]}, SGD{.lr = 1}.minimize(sum(outputs[0]) + sum(outputs[1])))()[0];
  CHECK(!identical(masks.rows(0, 1), masks.rows(1, 2)));
  CHECK(close(eval(1 - w), eval(sum(graph.constant(masks), 0)), 0));
  CHECK(number(graph["norm/mean"]) == Approx((0.9 * 1) + 2));
}

TEST_CASE("a custom gradient's function follows the mode", "[modes]") {
  const Graph graph;
  const Variable w = ones(graph);
  const Variable y =
      custom_gradient([](const Variables& in) { return Variables{layers::dropout(in[0], 0.5)}; },
                      [](const Variables&, const Variables& out, const Variables&) { return out; }, {w})[0];
  const Tensor mask = compile({}, {y}, SGD{.lr = 1}.minimize(y))()[0];
  CHECK(is_half_dropped(mask));
  CHECK(close(eval(1 - w), mask, 0));
}

TEST_CASE("derivatives that were built before the mode was set follow it", "[modes]") {
  const Graph graph;
  const Variable x = graph.parameter("x", drawn({4, 3}));
  const Variable y = sin(layers::batch_norm(layers::dropout(x, 0.3), "norm"));
  const Variable first = grad(y, x);
  const Variable forward = jvp({y}, {x}, {cos(x)})[0];
  const Variables early = training_mode({y, first, grad(square(first), x), jacobian(y, x), forward});
  const Variable late = grad(early[0], x);
  const Tensors values = eval({early[1], early[2], early[3], early[4], late, grad(square(late), x),
                               jacobian(early[0], x), jvp({early[0]}, {x}, {cos(x)})[0]});
  CHECK(close(Tensors(values.begin(), values.begin() + 4), Tensors(values.begin() + 4, values.end()), 1e-10));
  CHECK(!close(values[0], eval(first), 1e-3));
  CHECK(check_gradients(early[0], {x}, {}, {.order = 2}).passed);
}

TEST_CASE("under vmap each sample has its own mask, and a batch norm cannot be trained", "[modes]") {
  const Graph graph;
  const Variable w = ones(graph, {2, 128});
  const Variable y = vmap([](const Variables& in) { return Variables{layers::dropout(in[0], 0.5)}; }, {w})[0];
  const Tensor masks = compile({}, {y}, SGD{}.minimize(y))()[0];
  CHECK(is_half_dropped(masks));
  CHECK(!identical(masks.rows(0, 1), masks.rows(1, 2)));

  const Variable xs = graph.constant(drawn({2, 3, 1}));
  const Variable normed =
      vmap([](const Variables& in) { return Variables{layers::batch_norm(in[0], "norm")}; }, {xs})[0];
  CHECK(close(eval(normed), xs.value(), 1e-5));
  CHECK_THROWS_WITH(compile({}, {}, SGD{}.minimize(square(normed))), says("\"norm/mean\" is trained under vmap"));
}

TEST_CASE("a batch norm that is not trained keeps its statistics and normalises by them", "[modes]") {
  const Normed model;
  const Variables norm = parameters_in(model.graph, "norm");
  Updates updates;
  Variable shown = model.normed;
  SECTION("frozen by a recipe") { updates = Recipe{.frozen = norm}.minimize(model.loss); }
  SECTION("frozen by a recipe, in training mode") {
    updates = Recipe{.frozen = norm}.minimize(training_mode(model.loss));
  }
  SECTION("left out") { updates = Adam{}.minimize(model.loss, parameters_in(model.graph, "head")); }
  SECTION("made constant") {
    std::ranges::for_each(norm, freeze);
    updates = Adam{}.minimize(training_mode(model.loss));
  }
  SECTION("in inference mode") {
    updates = Adam{}.minimize(inference_mode(training_mode(model.loss)));
    shown = inference_mode(shown);
  }
  CHECK(close(compile({model.x}, {shown}, updates)(model.xs)[0], model.xs, 0));
  CHECK(number(model.graph["norm/mean"]) == 0);
  CHECK(number(model.graph["norm/variance"]) == 1);
}

TEST_CASE("statistics are updated though no gradient reads the layer's result", "[modes]") {
  const Normed model;
  compile({model.x}, {}, SGD{}.minimize(sum(model.normed)))(model.xs);
  CHECK(number(model.graph["norm/mean"]) == Approx(1));
}

TEST_CASE("statistics that the caller lists are updated once", "[modes]") {
  const Normed model;
  const Variable loss = training_mode(model.loss);
  Updates updates = running_statistics(loss);
  if (GENERATE(false, true)) {
    const Variables all = model.graph.parameters();
    for (const Update& update : Adam{}.apply(all, grad(loss, all))) updates.push_back(update);
  }
  compile({model.x}, {loss}, updates)(model.xs);
  CHECK(number(model.graph["norm/mean"]) == Approx(1));
}

TEST_CASE("a function that only keeps a total or an average is no training step", "[modes]") {
  const Normed model;
  const Variable total = model.graph.state("total", Tensor::scalar(0.0));
  const Variable bias = model.graph["head/bias"];
  const Updates updates{{.target = total, .value = total + sum(model.normed)}, {.target = bias, .value = bias / 2}};
  CHECK(close(compile({model.x}, {model.normed}, updates)(model.xs)[0], model.xs, 0));
  CHECK(number(total) == 20);
}

TEST_CASE("each call of training_mode has its own masks, and reset_modes undoes it", "[modes]") {
  const Graph graph;
  const Variable y = inside(any_kind(), [](const Variable& x) { return layers::dropout(x, 0.5); }, ones(graph));
  const Variables both{training_mode(y), training_mode(y)};
  const Tensors masks = eval(both);
  CHECK(is_half_dropped(masks[1]));
  CHECK(!identical(masks[0], masks[1]));
  reset_modes(graph);
  graph.verify();
  CHECK(close(eval(both[0]), graph["w"].value(), 0));
}

TEST_CASE("inference leaves the random state alone, and exports without it", "[modes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3});
  const Variable y = square(layers::batch_norm(layers::dropout(x, 0.5), "norm"));
  graph.set_outputs({y, grad(y, x)});
  const Tensor xs = Tensor::uniform(float32, {2, 3}, 1);
  const Tensor state = graph["random_state"].value();
  const Tensors expected = compile({x}, graph.outputs())(xs);
  CHECK(identical(graph["random_state"].value(), state));

  const ScratchFolder folder;
  save(graph, folder.path("model.onnx"));
  const Graph exported = load(folder.path("model.onnx"));
  CHECK(!exported.contains("random_state"));
  CHECK(close(eval(exported.outputs(), {{exported["x"], xs}}), expected, 1e-6));
}

TEST_CASE("a dropout layer of a version 1 file is trained", "[modes]") {
  const Graph graph = load(source_path("graph_tests/train/samples/dropout_v1.json"));
  graph.verify();
  const Feeds feeds{{graph["x"], Tensor::full(float64, {4, 64}, 1)}};
  CHECK(close(eval(graph["thinned"], feeds), feeds[0].value, 0));
  CHECK(is_half_dropped(eval(training_mode(graph["thinned"]), feeds)));
}

}  // namespace dodiff::testing
