#include <cmath>
#include <limits>

#include "compiler/model.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "support/instruction_sets.hpp"

// The passes for convolutions and batch norms.
namespace dodiff::testing {
namespace {

BatchNormResult trained_norm(Model& model, const Variable& x, std::int64_t axis = 1) {
  const Sizes channels{x.shape()[axis].size()};
  const Variable scale = model.input(channels) * 8;
  const Variable bias = model.input(channels) * 8;
  const Variable mean = model.input(channels);
  return batch_norm_training(x, scale, bias, mean, model.input(channels), {.axis = axis});
}

std::vector<Tensor> interpreted(const Variables& inputs, const Variables& outputs, const std::vector<Tensor>& values) {
  return compile(inputs, outputs, {}, {.optimize = false})(values);
}

TEST_CASE("batch norm in training runs as kernels that take in its rectifier", "[convolutions]") {
  const std::int64_t batch = GENERATE(2, 8);
  Model model;
  const auto layer = [&](const Variable& x, std::int64_t channels) {
    return trained_norm(model, conv(x, model.input({channels, x.shape()[1].size(), 3, 3}), {.pads = 1}));
  };
  const BatchNormResult first = layer(model.input({batch, 3, 12, 13}), 9);
  const Variable hidden = relu6(first.output);
  const Variable branch = layer(silu(layer(relu(layer(hidden, 20).output), 8).output), 9).output;
  Variables outputs = model.with_gradients({relu(branch + hidden)});
  outputs.insert(outputs.end(), {first.running_mean, first.running_variance});
  model.plan(outputs);
  const std::string graph = compile(model.inputs, outputs).describe_graph(model.types(), "pack_convolutions");
  CHECK(occurrences(graph, "sample_moments(") == 4);
  CHECK(occurrences(graph, "batch_normalize_bp(") == 4);
  CHECK(occurrences(graph, "relu_bp(") == 1);
  CHECK(occurrences(graph, "relu6(") + occurrences(graph, "relu6_bp(") == 0);
}

TEST_CASE("batch norm with no convolution keeps the layout of its images", "[convolutions]") {
  Model model;
  const Variables outputs = model.with_gradients({trained_norm(model, model.input({4, 16, 5, 6})).output});
  CHECK(occurrences(compile(model.inputs, outputs).describe_graph(model.types(), "shard"), "transpose(") == 0);
}

TEST_CASE("batch norm takes any axis and size, and gives second derivatives", "[convolutions]") {
  const auto [sizes, axis] = GENERATE(std::pair{Sizes{5, 8}, 1}, std::pair{Sizes{3, 1300, 19}, 2},
                                      std::pair{Sizes{2, 33, 7}, 1}, std::pair{Sizes{10, 6}, 0});
  Model model;
  const BatchNormResult result = trained_norm(model, model.input(sizes), axis);
  const Variables gradients = model.with_gradients({relu(result.output)});
  for_each_instruction_set([&] { model.plan_with_programs(gradients); });
  model.plan_with_programs(model.with_gradients({gradients[1]}));
  model.plan_with_programs(model.with_gradients({result.output, result.running_variance}));
}

TEST_CASE("batch norm's kernels are accurate over the whole range", "[convolutions]") {
  const auto [dtype, factor, offset] =
      GENERATE(std::tuple{float32, 1.0, 3e4}, std::tuple{float32, 1e30, 0.0}, std::tuple{float32, 1e-30, 0.0},
               std::tuple{float32, 5e37, 0.0}, std::tuple{float32, 0.0, 1e38}, std::tuple{float64, 1e200, 0.0},
               std::tuple{float64, 1e-200, 0.0}, std::tuple{float64, 1.0, 1e14});
  CAPTURE(dtype, factor, offset);
  const Sizes sizes{2, 1500, 10};
  std::vector<double> elements = Tensor::normal(float64, sizes, 1).to_vector<double>();
  // The first position is far from the mean.
  if (factor < 1e35) std::fill_n(elements.begin(), 10, 300.0);
  for (double& element : elements) element = element * factor + offset;
  const Tensor values = Tensor(sizes, elements).cast(dtype);
  const auto results = [&](DType type, bool optimize) {
    const Graph graph;
    const Variable x = graph.placeholder("x", type, sizes);
    const Variable one = graph.constant(Tensor::full(type, {10}, 1));
    const Variable y =
        batch_norm_training(x, one, one, one, one, {.axis = 2, .epsilon = factor == 0 ? 1e-5 : 0}).output;
    const Variable gradient = grad(y, x, graph.constant(Tensor::normal(float32, sizes, 2).cast(type)));
    std::vector<Tensor> all = compile({x}, {y, gradient * factor}, {}, {.optimize = optimize})(values.cast(type));
    for (Tensor& result : all) result = result.cast(float64);
    return all;
  };
  const std::vector<Tensor> expected = results(float64, false);
  for_each_instruction_set([&] { CHECK(close(results(dtype, true), expected, dtype == float32 ? 1e-5 : 1e-12)); });
}

TEST_CASE("a NaN stays in its channel of batch norm, and a zero gradient there gives zero", "[convolutions]") {
  Model model;
  const Variable x = model.input({40, 9});
  const Variable y = trained_norm(model, x).output;
  const Variable cotangent = model.input({40, 9});
  std::vector<double> elements = model.values.front().to_vector<double>();
  std::vector<double> slopes = model.values.back().to_vector<double>();
  elements[30] = GENERATE(std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity());
  for (std::size_t i = 3; i < slopes.size(); i += 9) slopes[i] = 0;
  model.values.front() = Tensor({40, 9}, elements);
  model.values.back() = Tensor({40, 9}, slopes);
  const Variables outputs{y, grad(y, x, cotangent), grad(y, model.inputs[1], cotangent)};
  model.plan_with_programs(outputs);
  const std::vector<Tensor> results = compile(model.inputs, outputs)(model.values);
  CHECK(std::isnan(results[0].to_vector<double>()[3]));
  CHECK(results[1].to_vector<double>()[3] == 0);
  CHECK(results[2].to_vector<double>()[3] == 0);
}

// Two convolutions with constant weights and statistics, and a shortcut.
Variable frozen_block(const Variable& x, double mean) {
  const Graph graph = x.graph();
  std::uint64_t seed = 0;
  const auto constant = [&](const Sizes& sizes, double low, double high) {
    return graph.constant(Tensor::uniform(float32, sizes, ++seed, low, high));
  };
  const auto norm = [&](const Variable& image) {
    const Variables in{constant({32}, -2, 2), constant({32}, -1, 1), constant({32}, mean, mean + 1),
                       constant({32}, 1, 2)};
    return batch_norm(image, in[0], in[1], in[2], in[3]);
  };
  const Variables weights{constant({32, 32, 3, 3}, -0.1, 0.1), constant({32}, -1, 1), constant({32, 1, 3, 3}, -1, 1)};
  const Variable hidden = relu(norm(conv(x, weights[0], weights[1], {.pads = 1})));
  return relu(norm(conv(hidden, weights[2], {.pads = 1, .groups = 32})) + x);
}

TEST_CASE("a frozen batch norm is folded into its convolution, whose weights are packed in advance", "[convolutions]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 32, "height", "width"});
  const Variable y = frozen_block(x, 0);
  const Function function = compile({x}, {y});
  for (const Sizes& sizes : {Sizes{1, 32, 5, 4}, Sizes{1, 32, 30, 21}, Sizes{3, 32, 17, 19}, Sizes{3, 32, 18, 23}}) {
    const Tensor image = Tensor::normal(float32, sizes, 1);
    CHECK(close(function(image), interpreted({x}, {y}, {image}), 1e-4));
  }
  const std::string plan = function.describe_plan({{float32, {1, 32, 30, 21}}});
  CHECK(occurrences(plan, "packed_conv ") == 1);
  CHECK(occurrences(plan, "packed_conv+add+relu ") == 1);
  CHECK(occurrences(plan, "pack_filters") == 0);

  // A mean that is far from zero is subtracted as it was written.
  CHECK(occurrences(compile({x}, {frozen_block(x, 1e4)}).describe_plan({{float32, {1, 32, 5, 4}}}), "subtract") == 2);
}

TEST_CASE("a convolution takes in its bias and its rectifier, unless their operands have other readers",
          "[convolutions]") {
  const std::int64_t groups = GENERATE(1, 2, 10);
  Model model;
  const Variable x = model.input({2, 10, 9, 11}) * 20;
  const Variable weights = model.input({10, 10 / groups, 3, 3});
  const Variable bias = model.input({10});
  const Variable sums = conv(x, weights, bias, {.groups = groups});
  for (const Variable& y :
       {relu(sums), relu6(sums), relu6(conv_transpose(x, weights, bias, {.strides = 4, .groups = groups}))}) {
    for_each_instruction_set([&] { CHECK(occurrences(model.plan_with_programs({y}), "+") == 0); });
    model.plan_with_programs(model.with_gradients({y}));
  }
  CHECK(occurrences(model.plan_with_programs({relu(sums), sums}), "packed_conv+relu ") == 1);
  CHECK(occurrences(model.plan_with_programs({relu6(sums, 1)}), "packed_conv+relu6 ") == 1);
}

TEST_CASE("a network with batch norm trains on named sizes, with the same bits on any threads", "[convolutions]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 16, "height", 20});
  Variables inputs{x};
  std::vector<Tensor> values{Tensor()};
  const auto input = [&](const Sizes& sizes) {
    values.push_back(Tensor::uniform(float32, sizes, values.size(), -0.3, 0.3));
    return inputs.emplace_back(graph.placeholder("", float32, sizes));
  };
  Variable image = x;
  for (const std::int64_t groups : {1, 8, 1}) {
    image = conv(image, input({32, image.shape()[1].size() / groups, 3, 3}), {.pads = 1, .groups = groups});
    const Variable scale = input({32}) + 1;
    image = silu(batch_norm_training(image, scale, scale, scale, scale).output);
  }
  const Variables gradients = grad(mean(square(image)), inputs);
  const Function function = compile(inputs, gradients, {}, {.threads = 3});
  for (const Sizes& sizes : {Sizes{1, 16, 3, 20}, Sizes{8, 16, 15, 20}, Sizes{9, 16, 14, 20}}) {
    values.front() = Tensor::normal(float32, sizes, 1);
    const std::vector<Tensor> results = function(values);
    CHECK(close(results, interpreted(inputs, gradients, values), 1e-5));
    CHECK(same_bits(results, compile(inputs, gradients, {}, {.threads = 1})(values)));
  }
}

}  // namespace
}  // namespace dodiff::testing
