#include <cmath>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// Counting by ones stops at 256 in bfloat16, and at 2048 in float16.
constexpr std::int64_t kTerms = 4096;

Variable ones(const Graph& graph, DType dtype, const Sizes& shape) {
  return stored(graph, Tensor::full(dtype, shape, 1));
}

TEST_CASE("a plain number beside a half type stays float32", "[half]") {
  const Graph graph;
  const Variable large = stored(graph, float16, {}, {60000});
  const Variable small = stored(graph, float16, {}, {0x1p-10});
  CHECK((large / 100000).dtype() == float16);
  CHECK(comes_to(large / 100000, {0.6}, 1e-3));
  CHECK(comes_to(100000 - large, {40000}));
  CHECK(comes_to(large * 1e-8 * 1000, {0.6}, 2e-3));
  CHECK(comes_to(mod(large, 2049), {579}));
  CHECK(comes_to(grad(small * 1e5 * 0.001, small), {100}, 1e-3));
  CHECK(comes_to(subscript_update(expand_dims(small, 0), {0}, 1e5, ScatterMode::multiply), {97.66}, 1e-3));

  const Variable whole = stored(graph, bfloat16, {}, {256});
  CHECK(comes_to(whole < 257, {1}));
  CHECK(comes_to(equal(whole, 257), {0}));
  CHECK(comes_to(match_condition(whole, "less", 256.5), {1}));
  CHECK(comes_to(grad(clip(whole, 0, 256.5), whole), {1}));
  CHECK(comes_to(pow(stored(graph, bfloat16, {}, {-1}), 257), {-1}));
  CHECK(comes_to(select(range(graph, bfloat16, 0, 600, 1.003), 0, 500), {502}));
  CHECK_THROWS_WITH(clip(whole, large, 0.1), says("must have the same type"));
}

TEST_CASE("derivative rules compute in float32", "[half]") {
  const Graph graph;
  const Variable x = stored(graph, float16, {}, {300});
  CHECK(comes_to(grad(atan(x) * 32768, x), {32768.0 / 90001}, 1e-3));
  const Variable many = ones(graph, float16, {1 << 17});
  const Variable w = stored(graph, float16, {}, {1});
  CHECK(comes_to(grad(mean(many * w * 0x1p-10) * 3, w) * 1024, {3}));
}

TEST_CASE("gradients are summed in float32 over many uses", "[half]") {
  const Graph graph;
  const Variable w = ones(graph, bfloat16, {1});
  Variable total = w;
  Variables states;
  for (int use = 1; use < 600; ++use) total = states.emplace_back(reshape(total, 1) + w);
  CHECK(grad(total, w).dtype() == bfloat16);
  CHECK(comes_to(grad(total, w), {600}));
  CHECK(comes_to(jvp({total}, {w}, {Variable()})[0], {600}));
  CHECK(comes_to(grad(concatenate(states), states.front()), {600}));
}

TEST_CASE("gradients are summed in float32 over a loop", "[half]") {
  const DType dtype = GENERATE(float16, bfloat16);
  const bool segments = GENERATE(false, true);
  const Graph graph;
  const Variable w = ones(graph, dtype, {});
  const Variable xs = ones(graph, dtype, {kTerms});
  const ScanBody scaled = [&](const Variables&, const Variables& x) -> ScanResult { return {{}, {x[0] * w}}; };
  CHECK(comes_to(grad(scan(scaled, {}, {xs}, {.checkpoint = segments}).outputs[0], w), {kTerms}));

  const ScanBody carried = [&](const Variables& carry, const Variables& x) -> ScanResult {
    const Variables next = cond(x[0] > 0, [&] { return Variables{carry[0] * x[0]}; }, [&] { return carry; });
    return {next, next};
  };
  CHECK(comes_to(grad(scan(carried, {w}, {xs}, {.checkpoint = segments}).outputs[0], w), {kTerms}));

  const Variables last = while_loop([](const Variables& c) { return c[0] < kTerms; },
                                    [&](const Variables& c) { return Variables{c[0] + 1, c[1] + w}; },
                                    {graph.constant(Tensor::scalar(0)), zeros_like(w)}, {.checkpoint = segments});
  CHECK(comes_to(grad(last[1], w), {kTerms}));
  CHECK(comes_to(jvp({last[1]}, {w}, {Variable()})[0], {kTerms}));
}

TEST_CASE("a half-precision cotangent can be differentiated by", "[half]") {
  const Graph graph;
  const Variable x = stored(graph, float16, {}, {3});
  const Variable cotangent = cast(ones(graph, float32, {}), float16);
  CHECK(comes_to(grad(grad(square(x), x, cotangent), cotangent), {6}));
}

TEST_CASE("ops that add up many terms do so in float32", "[half]") {
  const DType dtype = GENERATE(float16, bfloat16);
  const Graph graph;
  const Variable x = ones(graph, dtype, {kTerms});
  const Variable table = stored(graph, Tensor::zeros(dtype, {1}));
  const Variable ids = graph.constant(Tensor::zeros(int64, {kTerms}));
  CHECK(comes_to(scatter_add(table, ids, x), {kTerms}));
  CHECK(comes_to(grad(gather(table, ids), table), {kTerms}));
  CHECK(comes_to(segment_sum(x, ids, 1), {kTerms}));
  CHECK(comes_to(segment_mean(x * 64, ids, 1), {64}));
  CHECK(comes_to(select(cumsum(x), 0, -1), {kTerms}));
  CHECK(comes_to(add_n(Variables(512, select(x, 0, 0))), {512}));
  CHECK(comes_to(normalize_moments(stored(graph, float32, {}, {131072}), sum(x), sum(x)).mean, {1.0 / 32}));

  const RecurrentWeights weights{.input = ones(graph, dtype, {1, 1}), .hidden = ones(graph, dtype, {1, 1})};
  const Variable last = rnn(reshape(x, {kTerms, 1, 1}), weights, {.activations = {{.name = "relu"}}}).hidden;
  CHECK(comes_to(last, {kTerms}));
  CHECK(comes_to(grad(last, weights.input), {kTerms}));
}

TEST_CASE("batch norm takes float32 statistics beside a half type", "[half]") {
  const Graph graph;
  const Variable x = stored(graph, float16, {2, 1}, {-300, 300});
  const DType affine = GENERATE(float16, float32);
  const Variable scale = ones(graph, affine, {1});
  const Variable bias = zeros_like(scale);
  const Variable mean = stored(graph, float32, {1}, {0});
  const Variable variance = stored(graph, float32, {1}, {9e4});
  const Variable y = batch_norm(x, scale, bias, mean, variance);
  CHECK(y.dtype() == float16);
  CHECK(comes_to(y, {-1, 1}));
  CHECK(comes_to(grad(square(y), scale), {4}, 1e-3));

  const BatchNormResult trained = batch_norm_training(x, scale, bias, mean, variance);
  CHECK(trained.output.dtype() == float16);
  CHECK(trained.running_variance.dtype() == float32);
  CHECK(comes_to(trained.output, {-1, 1}));
  CHECK(comes_to(trained.running_variance, {99000}, 1e-6));
  CHECK_THROWS_WITH(batch_norm(x, scale, bias, cast(mean, bfloat16), variance), says("must have the same type"));
}

}  // namespace
}  // namespace dodiff::testing
