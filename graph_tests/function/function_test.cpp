#include <atomic>
#include <cfenv>

#include "compiler/model.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/optimizers.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"
#include "support/threads.hpp"

namespace dodiff::testing {

TEST_CASE("the design's program trains, and saves what it has learnt", "[function]") {
  const Graph g;
  const auto x = g.placeholder("x", float32, {"batch", 2});
  const auto y = g.placeholder("y", float32, {"batch", 1});
  const auto w = g.parameter("w", Tensor({2, 1}, std::vector<float>{0.5f, 0.5f}));
  const auto loss = mean(squared_difference(relu6(matmul(x, w)), y)) + 1e-4 * norm2(w);
  CHECK(grad(loss, w).shape() == w.shape());
  const auto step = compile({x, y}, {loss}, Adam{.lr = 0.02}.minimize(loss));
  const Tensor xs({3, 2}, std::vector<float>{1, 0, 0, 1, 1, 1});
  const Tensor ys({3, 1}, std::vector<float>{1, 2, 3});
  CHECK(step(xs, ys)[0].item<float>() == Approx((6.5 / 3) + (1e-4 * std::sqrt(0.5))));
  for (int i = 0; i < 600; ++i) step(xs, ys);
  CHECK(close(w.value(), Tensor({2, 1}, std::vector<float>{1, 2}), 1e-2));

  const ScratchFolder folder;
  save(g, folder.path("model.json"));
  const Graph loaded = load(folder.path("model.json"));
  CHECK(same_bits(loaded["w"].value(), w.value()));
  CHECK(are_same(loaded.outputs(), {loaded[loss.name()]}));
}

TEST_CASE("threads lose no update, and see all of one or none", "[function][threads]") {
  constexpr int kCalls = 200;
  const CompileOptions options{.optimize = GENERATE(true, false), .threads = 1};
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Variable up = graph.parameter("up", Tensor::zeros(float64, {5000}));
  const Variable down = graph.state("down", Tensor::zeros(float64, {5000}));
  const Function step = compile({x}, {x * 2}, {{up, up + mean(x)}, {down, down - 1}}, options);
  const Function reversed = compile({}, {}, {{down, down - 1}, {up, up + 1}}, options);
  const Function imbalance = compile({}, {max(abs(up + down))}, {}, options);
  std::atomic<int> faults = 0;
  on_threads(6, [&](int thread) {
    for (int call = 0; call < kCalls; ++call) {
      const Sizes sizes{1 + ((call + thread) % 5)};
      if (thread < 3) {
        faults += identical(step(Tensor::full(float64, sizes, 1))[0], Tensor::full(float64, sizes, 2)) ? 0 : 1;
      } else if (thread == 3) {
        reversed();
      } else {
        faults += imbalance()[0].item<double>() == 0 ? 0 : 1;
      }
    }
  });
  CHECK(faults == 0);
  CHECK(same_bits(up.value(), Tensor::full(float64, {5000}, 4 * kCalls)));
}

TEST_CASE("a mistake in compiling or calling is named", "[function][errors]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 2});
  const Variable y = graph.placeholder("y", float64, {"batch"});
  const Variable w = graph.parameter("w", reals({1, 2}));
  const Variable z = (matmul(x, w) + y).named("z");
  CHECK_THROWS_WITH(compile({x}, {z}), says("\"y\" float64[batch] is needed"));
  CHECK_THROWS_WITH(compile({x, y, x}, {z}), says("\"x\""));
  CHECK_THROWS_WITH(compile({x}, {}), says("no output"));
  CHECK_THROWS_WITH(compile({x}, {}, {{x, x}}), says("only a parameter or state"));
  CHECK_THROWS_WITH(compile({x}, {}, {{w, x}}), says("cannot be updated"));
  CHECK_THROWS_WITH(compile({}, {}, {{w, w}, {w, w}}), says("\"w\""));
  CHECK_THROWS_WITH(compile({Graph().placeholder("other", float64, {})}, {w}), says("another graph"));
  CHECK_THROWS_WITH(compile({}, {w}, {}, {.threads = -1}), says("threads"));

  const Function function = compile({x, y}, {z}, {}, {.optimize = GENERATE(true, false)});
  CHECK_THROWS_WITH(function(drawn({3, 2})), says("takes 2 inputs (\"x\", \"y\"), but is given 1"));
  CHECK_THROWS_WITH(function(drawn({3, 2}), Tensor()), says("\"y\" is null"));
  CHECK_THROWS_WITH(function(drawn({3, 2}).cast(float32), drawn({3})), says("\"x\"") && says("float32[3, 2]"));
  CHECK_THROWS_WITH(function(drawn({3, 5}), drawn({3})), says("\"x\"") && says("[3, 5]"));
  CHECK_THROWS_WITH(function(drawn({3}), drawn({3})), says("\"x\""));
  CHECK_THROWS_WITH(function(drawn({3, 2}), drawn({1})), says("batch"));
  CHECK_THROWS_WITH(function(drawn({3, 2}), drawn({3}))[1], says("no result 1"));
}

TEST_CASE("run_into writes the caller's memory", "[function]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Variable w = graph.state("w", reals({1}));
  const Function function = compile({x}, {(x + w).named("y"), x, w}, {{w, w + 1}}, {.optimize = GENERATE(true, false)});
  const Tensor memory = reals({1, 2, 0, 0, 0, 0, 0, 9});
  const Tensors inputs{memory.rows(0, 2)};
  function.run_into(inputs, Tensors{memory.rows(2, 4), memory.rows(4, 6), memory.rows(6, 7)});
  CHECK(same_bits(memory, reals({1, 2, 2, 3, 1, 2, 1, 9})));

  const auto into = [&](const Tensor& y) { function.run_into(inputs, Tensors{y, memory.rows(4, 6), reals({0})}); };
  CHECK_THROWS_WITH(into(memory.rows(1, 3)), says("overlaps"));
  CHECK_THROWS_WITH(into(memory.rows(3, 5)), says("overlaps"));
  CHECK_THROWS_WITH(into(reals({0})), says("\"y\" is float64[2], but the tensor for it is float64[1]"));
  CHECK_THROWS_WITH(into(integers({0, 0})), says("int64[2]"));
  CHECK_THROWS_WITH(into(Tensor()), says("null"));
  CHECK_THROWS_WITH(function.run_into(inputs, {}), says("3 outputs"));
  CHECK(w.value().item<double>() == 2);
}

TEST_CASE("a function keeps its meaning after edits", "[function]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Variable w = graph.parameter("w", reals({3}));
  const Variable c = graph.constant(reals({10}));
  const Variable product = x * w;
  const Variable y = product + c;
  const Function function = compile({x}, {y}, {{w, w + 1}}, {.optimize = GENERATE(true, false)});
  replace_all_uses(product, -x);
  rename(x, "other");
  prune(graph, {x});
  CHECK(same_bits(function(reals({1, 2}))[0], reals({13, 16})));
  CHECK(same_bits(function(reals({1}))[0], reals({14})));
}

TEST_CASE("any variable can be an input", "[function]") {
  const Graph graph;
  const Variable hidden = exp(graph.placeholder("unfed", float64, {1}));
  const Variable w = graph.parameter("w", reals({3}));
  const Variable c = graph.constant(reals({1}));
  const Function function = compile({hidden, w, c}, {hidden * w * c}, {{w, w + 1}});
  CHECK(function(reals({2}), reals({5}), reals({7}))[0].item<double>() == 70);
  CHECK(w.value().item<double>() == 6);
}

TEST_CASE("subnormals are flushed only where parameters are updated", "[function][mode]") {
  const bool optimize = GENERATE(true, false);
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {400'000});
  const Variable w = graph.parameter("w", reals({0}));
  const Variable count = graph.state("count", reals({0}));
  const Tensor tiny = Tensor::full(float32, {400'000}, 1e-39);
  const Tensor doubled = Tensor::full(float32, {400'000}, 2 * double{1e-39f});
  const auto run = [&](const Updates& updates, bool flush) {
    return compile({x}, {x * 2}, updates, {.optimize = optimize, .threads = 3, .flush_subnormals = flush})(tiny)[0];
  };
  CHECK(same_bits(run({{w, w + 1}}, true), Tensor::zeros(float32, {400'000})));
  CHECK(same_bits(run({{w, w + 1}}, false), doubled));
  CHECK(same_bits(run({{count, count + 1}}, true), doubled));
  CHECK(same_bits(run({}, true), doubled));
}

TEST_CASE("the caller's floating-point mode changes nothing, and is not changed", "[function][mode]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Variable index = graph.placeholder("index", int64, {});
  const Variable w = graph.parameter("w", reals({0}));
  const Variables outputs{x / 3 + graph.constant(reals({1})) / 7, gather(x, index)};
  const CompileOptions options{.optimize = GENERATE(true, false), .threads = 2};
  const Tensor values = drawn({200'000});
  const Tensors nearest = compile({x, index}, outputs, {{w, w + 1}}, options)(values, Tensor::scalar<std::int64_t>(0));

  const Function step = compile({x, index}, outputs, {{w, w + 1}}, options);
  std::fesetround(FE_UPWARD);
  const Tensors upward = step(values, Tensor::scalar<std::int64_t>(0));
  CHECK_THROWS(step(values, Tensor::scalar<std::int64_t>(200'000)));
  const int mode = std::fegetround();
  const volatile double one = 1;
  const volatile double least = std::numeric_limits<double>::denorm_min();
  const volatile double rounded = one + least;
  std::fesetround(FE_TONEAREST);
  CHECK(same_bits(upward, nearest));
  CHECK(mode == FE_UPWARD);
  CHECK(rounded > 1);
}

}  // namespace dodiff::testing
