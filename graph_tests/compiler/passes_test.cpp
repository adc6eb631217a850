#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/model.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/lrn.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff::testing {
namespace {

using Ops = std::vector<std::string>;

// The first word of each step.
Ops ops_of(const std::string& plan) {
  Ops ops;
  for (std::size_t at = plan.find(" \""); at != std::string::npos; at = plan.find(" \"", at + 1)) {
    const std::size_t start = plan.rfind(' ', at - 1) + 1;
    ops.push_back(plan.substr(start, at - start));
  }
  return ops;
}

Variable dense(Model& model, const Variable& x, std::int64_t width) {
  const Variable weights = model.input({x.shape()[-1].size(), width});
  return matmul(x, weights * 0.5) + model.input({width});
}

Variable perceptron(Model& model, std::int64_t batch) {
  Variable hidden = model.input({batch * 15, 24});
  const Variable labels = argmax(slice(hidden, 0, 7, 1));
  for (int layer = 0; layer < 3; ++layer) hidden = tanh(dense(model, hidden, 33));
  return cross_entropy(dense(model, hidden, 7), labels);
}

Variable convolutional(Model& model, std::int64_t batch) {
  Variable image = model.input({batch, 3, 14, 12});
  for (const PoolType type : {PoolType::max, PoolType::avg}) {
    const Variable weights = model.input({8, image.shape()[1].size(), 3, 3});
    image = relu6(conv(image, weights, model.input({8}), {.pads = 1}));
    image = lrn(pool(image, type, {2, 2}, {.strides = 2}), {.radius = 2, .axis = 1});
  }
  return mean(square(dense(model, flatten(image), 5)));
}

Variable attending(Model& model, std::int64_t batch) {
  const Variable x = model.input({batch, 17, 16});
  const Variable scale = model.input({16});
  const Variable normal = layer_norm(x, scale, model.input({16}));
  const Variable heads = transpose(reshape(dense(model, normal, 48), {batch, 17, 3, 2, 8}), {2, 0, 3, 1, 4});
  // The whole batch shares the second one's keys, and the mask.
  const Variable own = attention(select(heads, 0, 0), select(heads, 0, 1), select(heads, 0, 2), {.causal = true});
  const Variable keys = model.input({9, 8});
  const Variable shared = attention(own, keys, keys, {.mask = model.input({2, 17, 9})});
  const Variable joined = reshape(transpose(shared, {0, 2, 1, 3}), {batch, 17, 16});
  return mean(square(x + gelu(dense(model, joined, 16))));
}

Variable physics(Model& model, std::int64_t batch) {
  const Variable x = model.input({batch * 15, 1});
  Variable u = concatenate({x, model.input({batch * 15, 1})}, 1);
  for (int layer = 0; layer < 2; ++layer) u = tanh(dense(model, u, 20));
  u = dense(model, u, 1);
  const Variable slope = grad(u, x);
  return mean(square(u * slope - 0.1 * grad(slope, x)));
}

// The rows meet in the middle, and each way of mixing them must end a shard.
Variable mixing(Model& model, std::int64_t batch) {
  Variable hidden = tanh(dense(model, model.input({batch * 15, 24}), 24));
  for (int way = 0; way < 8; ++way) {
    const std::array mixed{hidden - mean(hidden, 0),
                           softmax(hidden, 0),
                           cumsum(hidden, 0) * 0.01,
                           flip(hidden, 0),
                           reshape(transpose(hidden), hidden.shape()),
                           hidden * max(hidden, 0),
                           matmul(hidden, matmul(hidden, hidden, {.transpose_a = true})) * 0.001,
                           concatenate({slice(hidden, 1, batch * 15), slice(hidden, 0, 1)})};
    hidden = tanh(dense(model, tanh(dense(model, mixed.at(way), 24)), 24));
  }
  return mean(square(hidden));
}

}  // namespace

TEST_CASE("what is not needed, or is known, does not run", "[passes]") {
  Model model;
  const Variable x = model.input({3, 4});
  const Variable unused = cumsum(x);
  const Variable known = softmax(model.graph.constant(Tensor::uniform(float64, {4}, 1)));
  const Variable count = cast(element_count(unused), float64);
  CHECK(ops_of(model.plan({x * (known / count)})) == Ops{"multiply"});
  CHECK(ops_of(model.plan({exp(sum_to(identity(x) * 1 - 0, shape_of(x)) / 1)})) == Ops{"exp"});
}

TEST_CASE("a constant that cannot be computed is an error only when it is run", "[passes]") {
  const Graph graph;
  const Variable index = graph.constant(Tensor::scalar<std::int64_t>(9));
  const Function function = compile({}, {gather(graph.constant(Tensor::zeros(float64, {2})), index).named("far")});
  CHECK(ops_of(function.describe_plan({})) == Ops{"gather"});
  CHECK_THROWS_WITH(function(), says("\"far\"") && says("9"));
}

TEST_CASE("equal nodes run once, but draws and signed zeros differ", "[passes]") {
  Model model;
  const Variable x = model.input({3, 4});
  CHECK(ops_of(model.plan({softmax(x * 2) + softmax(x * 2)})) == Ops{"multiply", "softmax", "add"});
  CHECK(occurrences(model.plan({softmax(x, 0) + softmax(x, 1)}), " softmax \"") == 2);
  model.plan({1 / (abs(x) * 0.0), 1 / (abs(x) * -0.0), 1 / (abs(x) * -0.0 + 0.0)});

  const Function draws =
      compile({}, {random_uniform(model.graph, float64, 8), random_uniform(model.graph, float64, 8)});
  const Results first = draws();
  CHECK_FALSE(identical(first[0], first[1]));
  CHECK_FALSE(identical(first[0], draws()[0]));
}

TEST_CASE("no rewrite holds only for real numbers", "[passes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {});
  const Function function = compile({x}, {(x + 1e20) - 1e20, x * 0, x - x});
  CHECK(function(Tensor::scalar(0.5))[0].item<double>() == 0);
  const Results infinite = function(Tensor::scalar(std::numeric_limits<double>::infinity()));
  CHECK(std::isnan(infinite[1].item<double>()));
  CHECK(std::isnan(infinite[2].item<double>()));
}

TEST_CASE("elementwise ops join each other, a product before them and a sum after them", "[passes]") {
  Model model;
  const std::int64_t rows = GENERATE(5, 700);
  const Variable x = model.input({rows, 37});
  const Variable bias = model.input({37});
  const Variable w = model.input({37, 37});
  CHECK(ops_of(model.plan({tanh(x * x + bias)})) == Ops{"multiply+add+tanh"});
  CHECK(ops_of(model.plan({relu(matmul(x, w) + bias)})) == Ops{"matmul+add+relu"});
  CHECK(ops_of(model.plan({sum(exp(x) * x, 0)})) == Ops{"exp+multiply+sum"});
  const Variable product = matmul(x, w);
  CHECK(ops_of(model.plan({product, where(product > 0, x, bias)})).size() == 1);
  // A step between two ops keeps them apart.
  const Variable inner = exp(x);
  CHECK(ops_of(model.plan({inner + softmax(inner)})) == Ops{"exp", "softmax", "add"});
  CHECK(ops_of(model.plan({inner + flip(inner, 0)})).size() == 2);
  model.plan({inner / sum(inner, 1, true), cast(cast(inner * 9, int8), float64) + inner});

  Variable chain = x;
  for (int link = 0; link < 150; ++link) chain = sin(chain) + model.input({37});
  CHECK(ops_of(model.plan({chain})).size() < 20);
}

TEST_CASE("views cost no step", "[passes]") {
  Model model;
  const Variable x = model.input({6, 4});
  const Variable y = model.input({6, 5});
  CHECK(ops_of(model.plan({matmul(transpose(x), y)})) == Ops{"matmul"});
  CHECK(ops_of(model.plan({transpose(matmul(transpose(x), y))})) == Ops{"matmul"});
  CHECK(ops_of(model.plan({reshape(exp(slice(y, 1, 5, 1)) * broadcast_to(select(x, 0, 2), {6, 4}), -1)})) ==
        Ops{"exp+multiply"});
  const Variable sines = sin(x);
  CHECK(ops_of(model.plan({sines, sines, select(sines, 0, 0), x})) == Ops{"copy", "sin", "copy", "copy"});
}

TEST_CASE("the gradients of a tensor's parts are joined, not added", "[passes]") {
  Model model;
  const Variable x = model.input({4, 12});
  const Variables parts = split(x, 4, 1);
  const std::string plan = model.plan({grad(sin(parts[0]) * parts[1] + exp(parts[3]), x)});
  CHECK(std::ranges::count(ops_of(plan), "concatenate") == 1);
  CHECK(std::ranges::count(ops_of(plan), "slice_bp") == 0);
  model.plan({grad(sin(slice(x, 0, 7, 1)) * slice(x, 5, 12, 1), x)});
}

TEST_CASE("an image changes its layout only on the way in and out", "[passes]") {
  Model model;
  Variable image = model.input({1, 3, 8, 8});
  const auto copies_with_another_layer = [&] {
    const Variable weights = model.input({3, 3, 3, 3});
    image = max_pool(relu(conv(image, weights, model.input({3}), {.pads = 1})), {2, 2}, {.same = true});
    return std::ranges::count(ops_of(model.plan({image})), "copy");
  };
  CHECK(copies_with_another_layer() <= 2);
  copies_with_another_layer();
  CHECK(copies_with_another_layer() <= 2);
}

TEST_CASE("a spelled-out op is replaced, unless its parts are wanted too", "[passes]") {
  Model model;
  const Variable x = model.input({3, 8});
  CHECK(ops_of(model.plan({x * (erf(x / std::numbers::sqrt2) + 1) * 0.5})) == Ops{"gelu"});
  const Variable distance = x - mean(x, -1, true);
  const Variable normal = distance / sqrt(mean(square(distance), -1, true) + 1e-5);
  CHECK(std::ranges::count(ops_of(model.plan({normal})), "layer_norm") == 1);
  CHECK(std::ranges::count(ops_of(model.plan({normal, distance})), "layer_norm") == 0);
}

TEST_CASE("a batch runs in shards, however it divides, with the same bits on any number of threads", "[shards]") {
  using Network = Variable (*)(Model&, std::int64_t);
  const std::array<Network, 5> networks{perceptron, convolutional, attending, physics, mixing};
  const int network = GENERATE(0, 1, 2, 3, 4);
  const std::int64_t batch = GENERATE(32, 45, 67);
  INFO("network " << network << ", batch " << batch);
  Model model;
  const Variable loss = networks.at(network)(model, batch);
  Variables outputs = grad(loss, model.inputs);
  outputs.push_back(loss);
  CHECK_THAT(model.plan(outputs), says(" shards \""));

  for (Tensor& value : model.values) value = value.cast(float32);
  model.graph.set_outputs(outputs);
  const Graph single = with_floating_type(model.graph, float32);
  const auto on = [&](int threads) {
    return compile(single.placeholders(), single.outputs(), {}, {.threads = threads})(model.values);
  };
  const Results alone = on(1);
  for (const int threads : {2, 3, 8}) CHECK(same_bits(on(threads), alone));
}

TEST_CASE("transposed constant weights are packed when the plan is made") {
  Model model;
  const Variable weights = model.graph.constant(Tensor::uniform(float64, {70, 90}, 9));
  CHECK(ops_of(model.plan({matmul(model.input({3, 90}), weights, {.transpose_b = true})})) == Ops{"packed_matmul"});
}

TEST_CASE("an error inside a shard names the user's op", "[shards]") {
  Model model;
  Variable hidden = model.input({1001, 32});
  for (int layer = 0; layer < 4; ++layer) hidden = tanh(dense(model, hidden, 32));
  const Variable labels = model.graph.placeholder("labels", int64, {1001});
  const Variable losses = cross_entropy(hidden, labels, {.reduction = Reduction::none}).named("losses");
  model.inputs.push_back(labels);
  const Tensor classes = model.values.emplace_back(Tensor::zeros(int64, {1001}));
  REQUIRE_THAT(model.plan({losses}), says(" shards \""));
  const Function function = compile(model.inputs, {losses}, {}, {.threads = 2});
  classes.data<std::int64_t>()[1000] = 77;
  CHECK_THROWS_WITH(function(model.values), says("cross_entropy \"losses\"") && says("77") && !says("shards"));
  classes.data<std::int64_t>()[1000] = 0;
  CHECK_NOTHROW(function(model.values));
}

TEST_CASE("a user's op may have the name of one that only plans have", "[passes]") {
  const std::string name = GENERATE("packed_matmul", "split_scan", "shards");
  const auto copy_unless_nan = [](const TensorCall& call) {
    if (std::isnan(*call.inputs[0].data<double>())) throw Error("it is given nan");
    std::ranges::copy(call.inputs[0].values<double>(), call.outputs[0].data<double>());
  };
  register_op({.name = name, .infer = same_as_input, .kernel = tensor_kernel(copy_unless_nan)});
  Model model;
  const Variable y = apply_op(name, {model.input({3, 4})}).named("own");
  CHECK(ops_of(model.plan({y})) == Ops{name});
  CHECK_THROWS_WITH(compile(model.inputs, {y})(Tensor::full(float64, {3, 4}, std::nan(""))), says(name + " \"own\""));
}

}  // namespace dodiff::testing
