#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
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
#include "dodiff/optimizers.hpp"
#include "function/allocations.hpp"

namespace dodiff::testing {
namespace {

Variable weights(const Variable& like, const Sizes& sizes) {
  const Graph graph = like.graph();
  return graph.parameter("", Tensor::uniform(float32, sizes, graph.parameters().size(), -0.2, 0.2));
}

Variable classes(const Variable& logits) { return cross_entropy(logits, argmax(logits * logits)); }

// Each takes [batch, 4, 8, 8].
Variable perceptron(const Variable& x) {
  const Variable hidden = relu(matmul(flatten(x), weights(x, {256, 96})) + weights(x, {96}));
  return classes(matmul(dropout(hidden, 0.1), weights(x, {96, 10})));
}

Variable convolutional(const Variable& x) {
  const Variable hidden = relu6(conv(x, weights(x, {16, 4, 3, 3}), weights(x, {16}), {.pads = 1}));
  const Variable pooled = lrn(max_pool(hidden, {2, 2}, {.strides = 2}), {.axis = 1});
  return classes(matmul(flatten(pooled), weights(x, {256, 10}))) + norm2(avg_pool(hidden, {2, 2}));
}

Variable attending(const Variable& x) {
  const Variable embedded = gather(weights(x, {8, 8}), argmax(x));
  const Variable normal = layer_norm(x + embedded, weights(x, {8}), weights(x, {8}));
  return mean(gelu(attention(matmul(normal, weights(x, {8, 8})), normal, normal, {.causal = true})));
}

Variable recurrent(const Variable& x) {
  const Variable steps = transpose(reshape(x, {-1, 8, 32}), {1, 0, 2});
  const Variable w = weights(x, {32, 32});
  const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
    return {.carries = {tanh(matmul(carries[0], w) + slices[0])}};
  };
  const Variable start = select(steps, 0, 0);
  return mean(scan(body, {start}, {steps}).carries[0] * scan(body, {start}, {steps}, {.checkpoint = true}).carries[0]);
}

Variable branching(const Variable& x) {
  const Variable scaled = x * weights(x, {8});
  const Variable limit =
      while_loop([](const Variables& carries) { return carries[0] < 100; },
                 [](const Variables& carries) { return Variables{carries[0] * 2}; }, {mean(square(x)) + 1})[0];
  const std::function<Variable()> waves = [&] { return mean(sin(scaled)); };
  return cond(limit > 120, waves, [&] { return mean(square(scaled)); });
}

}  // namespace

TEST_CASE("a steady step allocates nothing", "[memory]") {
  using Network = Variable (*)(const Variable&);
  const std::array<Network, 5> networks{perceptron, convolutional, attending, recurrent, branching};
  const int network = GENERATE(0, 1, 2, 3, 4);
  const int threads = GENERATE(1, 2);
  INFO("network " << network << " on " << threads << " threads");
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 4, 8, 8});
  const Variable loss = networks.at(network)(x);
  const Function step = compile({x}, {loss}, Adam{}.minimize(loss), {.threads = threads});
  const std::vector small{Tensor::uniform(float32, {3, 4, 8, 8}, 1)};
  const std::vector large{Tensor::uniform(float32, {131, 4, 8, 8}, 2)};
  const std::vector into{Tensor::scalar(0.0f)};
  Results held = step(small);
  const auto allocations_of_a_round = [&] {
    const std::size_t before = allocations().count;
    step(small[0]);
    held = step(large);
    step.run_into(large, into);
    return allocations().count - before;
  };
  CHECK(allocations_of_a_round() > 0);
  allocations_of_a_round();
  CHECK(allocations_of_a_round() + allocations_of_a_round() == 0);
}

TEST_CASE("memory stays flat from step to step", "[memory]") {
  const int way = GENERATE(0, 1, 2);
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 4, 8, 8});
  const Variable loss = mean(dropout(x, 0.1) * weights(x, {8}));
  const Function step = compile({x}, {loss}, Adam{}.minimize(loss), {.optimize = way == 0});
  const auto bytes_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      const Tensor batch = Tensor::full(float32, {1, 4, 8, 8}, i);
      if (way == 2) eval(loss, {{x, batch}});
      step(batch);
    }
    return allocations().live_bytes;
  };
  // A queue in libc++ takes a second block when it has passed through its first 1,024 items, and then alternates.
  const std::int64_t early = bytes_after(1100);
  CHECK(bytes_after(2000) - early < 1000);
}

TEST_CASE("memory stays flat over many shapes", "[memory]") {
  const bool optimize = GENERATE(true, false);
  const Graph graph;
  // Knowing "rows" tells only a part of this size.
  const Variable x = graph.placeholder("x", float32, {"rows", Dim("rows") + Dim("more")});
  const Variable loss = sum(x * weights(x, {1}));
  const Function step = compile({x}, {loss}, SGD{}.minimize(loss), {.optimize = optimize});
  std::int64_t rows = 0;
  const auto bytes_after = [&](int shapes) {
    for (int i = 0; i < shapes; ++i) step(Tensor::zeros(float32, {++rows, 0}));
    return allocations().live_bytes;
  };
  const std::int64_t early = bytes_after(1100);
  CHECK(bytes_after(1100) - early < 10'000);
}

// The policy is built as docs/examples/controller.cpp finds one in a file: normalised inputs, swish layers, and half of
// the last layer squashed into the action.
TEST_CASE("a controller's tick allocates nothing", "[memory]") {
  const Graph graph;
  const Variable observation = graph.placeholder("observation", float32, {1, 48});
  Variable hidden = (observation - weights(observation, {48})) * weights(observation, {48});
  for (const std::int64_t width : {512, 256, 128, 24}) {
    hidden = matmul(hidden, weights(hidden, {hidden.shape()[1].size(), width})) + weights(hidden, {width});
    if (width > 24) hidden = hidden * sigmoid(hidden);
  }
  const Variable action = tanh(split(hidden, 2, 1)[0]);
  for (const Variable& weight : graph.parameters()) freeze(weight);
  const Function tick =
      compile({observation}, {action, reshape(jacobian(action, observation), {12, 48})}, {}, {.threads = 1});
  const std::vector inputs{Tensor::uniform(float32, {1, 48}, 1)};
  const std::vector outputs{Tensor::zeros(float32, {1, 12}), Tensor::zeros(float32, {12, 48})};
  const auto unplanned = allocations().count;
  tick.run_into(inputs, outputs);
  const auto planned = allocations().count;
  for (int count = 0; count < 10; ++count) tick.run_into(inputs, outputs);
  const auto ticked = allocations().count;
  CHECK(planned > unplanned);
  CHECK(ticked == planned);
}

TEST_CASE("peak_memory tells what a first call takes", "[memory]") {
  constexpr std::size_t kTensorBytes = std::size_t{2048} * 256 * sizeof(float);
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"rows", 256});
  Variable y = x;
  for (int layer = 0; layer < 12; ++layer) y = cumsum(softmax(y), layer % 2);
  const Function function = compile({x}, {y}, {}, {.threads = 2});
  const Tensor value = Tensor::zeros(float32, {2048, 256});
  const std::size_t expected = function.peak_memory({value.type()});
  // Two intermediates take turns, beside the result.
  CHECK(expected < kTensorBytes * 7 / 2);
  CHECK(function.peak_memory({{float32, {2, 256}}}) < kTensorBytes / 10);
  CHECK_THROWS_WITH(function.peak_memory({{float32, {2, 3}}}), says("\"x\""));
  CHECK_THROWS_WITH(function.peak_memory({{float32, {-1, 256}}}), says("the type for \"x\" has a negative size"));
  const Variable any = graph.placeholder("any", float32, Shape::unknown_rank());
  CHECK_THROWS_WITH(compile({any}, {sum(any)}).peak_memory({{float32, Sizes(33, 1)}}), says("\"any\" has 33 axes"));
  CHECK_THROWS_WITH(function.peak_memory({x.type()}), says("\"x\"") && says("rows"));
  CHECK_THROWS_WITH(function.describe_plan({x.type()}), says("\"x\"") && says("rows"));

  const std::size_t before = allocations().bytes;
  function(value);
  const std::size_t taken = allocations().bytes - before;
  CHECK(taken >= expected);
  // The rest went into planning.
  CHECK(taken < expected + (kTensorBytes / 2));
}

TEST_CASE("an update is written in place where nothing reads the old value later", "[memory]") {
  constexpr std::size_t kTensorBytes = std::size_t{512} * 512 * sizeof(float);
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {512, 512}));
  CHECK(compile({}, {}, {{w, w * 0.9 + 1}}).peak_memory({}) < kTensorBytes / 10);
  CHECK(compile({}, {}, {{w, w + transpose(w)}}).peak_memory({}) >= kTensorBytes);
  // Only the gradient is held, and neither moment twice.
  CHECK(compile({}, {}, Adam{}.minimize(sum(sin(w)))).peak_memory({}) < kTensorBytes * 3 / 2);
}

}  // namespace dodiff::testing
