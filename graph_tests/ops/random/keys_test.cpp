#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

// Every kind of draw: plain ops, a composite, a layer, and some inside loops and under vmap. It is linear in x.
Variable noisy(const Variable& x) {
  const Graph graph = x.graph();
  const auto step = [&](const Variables& carries, const Variables&) -> ScanResult {
    return {.carries = {carries[0] * random_normal(graph, float64, {8})}};
  };
  const auto sample = [&](const Variables& one) { return Variables{one[0] * random_uniform(graph, float64, {})}; };
  const Variable looped = scan(step, {x}, {}, {.length = 3, .checkpoint = true}).carries[0];
  return vmap(sample, {looped})[0] + dropout(x, 0.5) + training_mode(layers::dropout(x, 0.5));
}

bool differ(const Tensor& a, const Tensor& b) { return !identical(a, b); }

TEST_CASE("a key repeats its draws in calls, gradients and other graphs, and leaves the random state alone", "[keys]") {
  const Graph graph;
  const Variable key = graph.placeholder("key", int64, {2});
  const Variable x = stored(graph, Tensor::full(float64, {8}, 1));
  const Variable unkeyed = random_uniform(graph, float64, {8});
  const Variable y = with_key(key, [&] { return noisy(x); });
  const Variable again = with_key(key, [&] { return noisy(x); });
  const Function function = compile({key}, {y, again, grad(sum(y), x)});
  const Tensor state = graph["random_state"].value();
  const Results first = function(random_key(7));
  CHECK(same_bits(function(random_key(7))[0], first[0]));
  CHECK(same_bits(first[1], first[0]));
  CHECK(close(first[2], first[0], 1e-14));
  CHECK(differ(function(random_key(8))[0], first[0]));
  CHECK(close(eval(y, {{key, random_key(7)}}), first[0], 1e-14));
  CHECK(same_bits(graph["random_state"].value(), state));

  const Graph other;
  const Variable seeded = random_key(other.constant(Tensor::scalar(std::int32_t{7})));
  CHECK(close(eval(with_key(seeded, [&] { return noisy(stored(other, x.value())); })), first[0], 1e-14));
  CHECK_FALSE(other.contains("random_state"));

  // The key has the same words as the graph's state.
  const Variable keyed = with_key(key, [&] { return random_uniform(graph, float64, {8}); });
  const std::vector<Tensor> both = eval({keyed, unkeyed}, {{key, state}});
  CHECK(differ(both[0], both[1]));
}

TEST_CASE("ops, iterations and derived keys draw independently", "[keys]") {
  const Graph graph;
  const Variable key = graph.constant(random_key(1));
  const auto draw = [&] { return random_normal(graph, float64, {1, 4000}); };
  const auto step = [&](const Variables&, const Variables&) -> ScanResult { return {.outputs = {squeeze(draw(), 0)}}; };
  Variables rows =
      with_key(key, [&] { return Variables{draw(), draw(), scan(step, {}, {arange(graph, 2)}).outputs[0]}; });
  for (const int index : {0, 1, -1}) rows.push_back(with_key(fold_key(key, index), draw));
  const Variable all = concatenate(rows);
  const Variable correlations = matmul(all, all, {.transpose_b = true}) / 4000;
  CHECK(eval(max(abs(correlations - eye(graph, float64, 7)))).item<double>() < 0.08);
}

TEST_CASE("under vmap and in a loop, only the key decides the draws", "[keys]") {
  const Graph graph;
  const Variable key = graph.constant(random_key(3));
  const Variable x = stored(graph, Tensor::full(float64, {8}, 1));
  const auto run = [&](const Variables& one) { return Variables{with_key(one[0], [&] { return noisy(x); })}; };
  const Variable keys = split_key(key, 3);
  const Tensor expected =
      eval(stack({run({fold_key(key, 0)})[0], run({fold_key(key, 1)})[0], run({fold_key(key, 2)})[0]}));
  CHECK(close(computed(vmap(run, {keys})[0], true), expected, 1e-14));
  const auto step = [&](const Variables&, const Variables& slices) -> ScanResult { return {.outputs = run(slices)}; };
  CHECK(close(computed(scan(step, {}, {keys}).outputs[0], true), expected, 1e-14));
  CHECK_THROWS_WITH(run({keys}), says("must be an int64[2]"));
  CHECK_THROWS_WITH(fold_key(key, x), says("integer type"));
}

TEST_CASE("a loaded model takes a key, and a training step's dropout follows it", "[keys]") {
  const ScratchFolder scratch;
  const Graph original;
  const Variable w = original.parameter("w", Tensor::full(float64, {8}, 1));
  original.set_outputs({sum(noisy(w) + layers::dropout(w, 0.5))});
  save(original, scratch.path() + "/model.json");

  const Graph graph = load(scratch.path() + "/model.json");
  const Variable key = graph.placeholder("key", int64, {2});
  const Variable loss = rekeyed(key, graph.outputs())[0];
  const Function step = compile({key}, {loss}, SGD{.lr = 0}.minimize(loss));
  const Tensor state = graph["random_state"].value();
  CHECK(same_bits(step(random_key(1))[0], step(random_key(1))[0]));
  CHECK(differ(step(random_key(1))[0], step(random_key(2))[0]));
  CHECK(differ(step(random_key(1))[0], eval(loss, {{key, random_key(1)}})));
  CHECK(same_bits(graph["random_state"].value(), state));

  graph.set_outputs({loss});
  save(graph, scratch.path() + "/keyed.json");
  const Graph loaded = load(scratch.path() + "/keyed.json");
  CHECK(same_bits(eval(loaded.outputs()[0], {{loaded["key"], random_key(1)}}), eval(loss, {{key, random_key(1)}})));
  CHECK_THROWS_WITH(save_onnx(graph, scratch.path() + "/keyed.onnx"), says("ONNX cannot draw from a random key"));
}

}  // namespace
}  // namespace dodiff::testing
