#include <atomic>
#include <cfenv>
#include <thread>

#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/io.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/optimizers.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Tensors = std::vector<Tensor>;

Tensor reals(const std::vector<double>& values) { return {{std::ssize(values)}, values}; }
Tensor integers(const Sizes& values) { return {{std::ssize(values)}, values}; }
Tensor drawn(const Sizes& sizes, std::uint64_t seed = 0) { return Tensor::uniform(float64, sizes, seed, -1, 1); }

int times_planned = 0;

// A copy of x, whose op counts how often it is bound to shapes.
Variable counted(const Variable& x) {
  static const OpDef& record = register_op({
      .name = "counts_plans",
      .infer = same_as_input,
      .kernel =
          [](const KernelContext& op) {
            ++times_planned;
            return tensor_kernel([](const TensorCall& call) {
              std::ranges::copy(call.inputs[0].values<double>(), call.outputs[0].data<double>());
            })(op);
          },
  });
  return apply_op(record.name, {x});
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int thread = 0; thread < count; ++thread) threads.emplace_back(work, thread);
}

// Checks the outputs, and the gradients by the first input, against the interpreter for each of some calls.
void check_calls(const Variables& inputs, const Variable& output, const std::vector<Tensors>& calls) {
  const Variable slope = grad(sum(sin(output)), inputs[0]);
  const Variables outputs{output, slope, grad(sum(square(slope)), inputs[0])};
  const Function planned = compile(inputs, outputs);
  const Function plain = compile(inputs, outputs, {}, {.optimize = false});
  for (int round = 0; round < 2; ++round) {
    for (const Tensors& call : calls) CHECK(close(planned(call), plain(call), 1e-12));
  }
}

}  // namespace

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
  CHECK(loaded.outputs() == Variables{loaded[loss.name()]});
}

TEST_CASE("a call reads the values from before its updates", "[function][updates]") {
  const CompileOptions options{.optimize = GENERATE(true, false)};
  const std::int64_t size = GENERATE(3, 300);
  const Graph graph;
  const Tensor first = drawn({size, size}, 1);
  const Tensor second = drawn({size, size}, 2);
  const Variable a = graph.parameter("a", first);
  const Variable b = graph.state("b", second);
  const Variable row = select(a, 0, 1);
  // Among them are updates that may be written in place, and ones that only seem so.
  const std::vector<Variables> new_values{{b, a},
                                          {a + b, a - b},
                                          {a * 2, a * 2},
                                          {a, a + 1},
                                          {transpose(a), flip(b, 0) + 1},
                                          {a + transpose(a), b * sum(b)},
                                          {a - row, b + row},
                                          {matmul(a, b) + a, matmul(a, a) + b},
                                          {tanh(matmul(a, a)), b + tanh(a + 1)},
                                          {a + 1, (a + 1) * a + b}};
  for (const Variables& values : new_values) {
    INFO(&values - new_values.data());
    a.set_value(first);
    b.set_value(second);
    const Variables outputs{a, b, values[0], sum(a * values[1])};
    const Function with_outputs = compile({}, outputs, {{a, values[0]}, {b, values[1]}}, options);
    const Function alone = compile({}, {}, {{a, values[0]}, {b, values[1]}}, options);
    const Tensors expected = eval(outputs);
    Tensors next = eval(values);
    const Results results = with_outputs();
    CHECK(close({a.value(), b.value()}, next, 1e-9));
    next = eval(values);
    alone();
    CHECK(close({a.value(), b.value()}, next, 1e-9));
    CHECK(close(results, expected, 1e-9));
  }
}

TEST_CASE("a stored value shares no memory with inputs or results", "[function][updates]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2});
  const Variable w = graph.state("w", reals({0, 0}));
  const Function store = compile({x}, {x, x, w}, {{w, x}}, {.optimize = GENERATE(true, false)});
  const Tensor given = reals({1, 2});
  const Results results = store(given);
  given.data<double>()[0] = 7;
  results[0].data<double>()[1] = 8;
  CHECK(same_bits(w.value(), reals({1, 2})));
  CHECK(same_bits(results, {reals({1, 8}), reals({1, 2}), reals({0, 0})}));

  // A result that is kept is never used again, however many calls follow.
  const Tensor kept = store(reals({3, 4}))[0].rows(0, 1);
  for (int call = 0; call < 10; ++call) store(reals({5, 6}));
  CHECK(same_bits(kept, reals({3})));
}

TEST_CASE("a call that throws updates nothing", "[function][updates]") {
  const Graph graph;
  const Variable index = graph.placeholder("index", int64, {"n"});
  const Variable a = graph.parameter("a", reals({1, 2}));
  const Variable b = graph.parameter("b", reals({3, 4}));
  const Variable early = a + 1;
  const Variable late = gather(b, index).named("late");
  const Function step = compile({index}, {}, {{a, early}, {b, late}}, {.optimize = GENERATE(true, false)});
  CHECK_THROWS_WITH(step(integers({0, 5})), says("late") && says("5"));
  CHECK_THROWS_WITH(step(integers({0})), says("\"b\" float64[2] cannot be updated to float64[1]"));
  CHECK(same_bits({a.value(), b.value()}, {reals({1, 2}), reals({3, 4})}));
  step(integers({1, 0}));
  CHECK(same_bits({a.value(), b.value()}, {reals({2, 3}), reals({4, 3})}));
}

TEST_CASE("a call that throws uses up no random draw", "[function][updates]") {
  const Graph graph;
  const Variable index = graph.placeholder("index", int64, {1});
  const Function draw =
      compile({index}, {gather(random_uniform(graph, float64, 2), index)}, {}, {.optimize = GENERATE(true, false)});
  const Tensors expected{draw(integers({0}))[0], draw(integers({0}))[0], draw(integers({0}))[0]};
  graph.set_seed(0);
  for (const Tensor& value : expected) {
    CHECK_THROWS(draw(integers({2})));
    CHECK_THROWS(draw(reals({0})));
    CHECK(same_bits(draw(integers({0}))[0], value));
  }
}

TEST_CASE("a graph and its functions share their cells", "[function][updates]") {
  std::optional<Graph> graph = Graph();
  std::optional<Variable> w = graph->parameter("w", reals({1}));
  const Function read = compile({}, {*w * 10});
  const Function step = compile({}, {}, {{*w, *w + 1}});
  CHECK(eval(*w * 10).item<double>() == 10);
  step();
  CHECK(read()[0].item<double>() == 20);
  CHECK(eval(*w * 10).item<double>() == 20);
  w->set_value(reals({5}));
  w.reset();
  graph.reset();
  step();
  CHECK(read()[0].item<double>() == 60);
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

TEST_CASE("a function plans once for each batch size, and forgets past its bound", "[function][cache]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 2});
  const auto plans_made = [&](const CompileOptions& options, const Sizes& batches) {
    const Function function = compile({x}, {counted(x)}, {}, options);
    times_planned = 0;
    for (const std::int64_t batch : batches) CHECK(same_bits(function(drawn({batch, 2}))[0], drawn({batch, 2})));
    return times_planned;
  };
  CHECK(plans_made({}, {3, 1, 3, 0, 7, 1, 3}) == 3);
  CHECK(plans_made({.cache_bytes = 0}, {3, 3, 1, 1, 3}) == 3);
  // The size that keeps coming back stays while those between are dropped.
  Sizes batches;
  for (std::int64_t batch = 2; batch < 42; ++batch) batches.insert(batches.end(), {1, batch});
  batches.push_back(2);
  CHECK(plans_made({.cache_bytes = 20'000}, batches) == 42);
}

TEST_CASE("a function keeps many large plans only once their shapes have come back", "[function][cache]") {
  constexpr int kShapes = 40;
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  // Each plan holds a folded constant of 1 MB.
  const Variable table = graph.constant(Tensor::zeros(float64, {1 << 17})) + 1;
  const Function function = compile({x}, {counted(x), table});
  const auto plans_made = [&] {
    times_planned = 0;
    for (std::int64_t size = 1; size <= kShapes; ++size) function(drawn({size}));
    return times_planned;
  };
  CHECK(plans_made() == kShapes);
  CHECK(plans_made() > kShapes / 2);
  CHECK(plans_made() + plans_made() == 0);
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
  CHECK_THROWS_WITH(function(drawn({3, 2}).astype(float32), drawn({3})), says("\"x\"") && says("float32[3, 2]"));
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
  thaw(c);
  c.set_value(reals({0}));
  freeze(w);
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

TEST_CASE("sizes may depend on data", "[function][dynamic]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const std::vector<Tensors> calls{{reals({1, -2, 3, 3})}, {reals({-1, -2, -3, -4})}, {reals({2, 2, 2, -1})},
                                   {reals({1, 2, 3, 4})},  {reals({5, 1})},           {reals({})}};
  const auto positives = [](const Variable& values) { return boolean_mask(values, values > 0); };
  SECTION("masks") {
    check_calls({x}, positives(x) * sum(x), calls);
    check_calls({x}, positives(positives(x) - 2), calls);
    const Function function = compile({x}, {square(positives(exp(x) * 2 - 2))});
    CHECK(close(function(reals({0, std::log(2), -1}))[0], reals({4})));
    CHECK_THAT(function.describe_plan({{float64, {3}}}), says("exp+multiply+subtract") && says("planned once"));
  }
  SECTION("nonzero") { check_calls({x}, gather(x, reshape(nonzero(x > 1), -1)), calls); }
  SECTION("unique") {
    const Unique found = unique(x);
    check_calls({x}, found.values * cast(found.counts, float64), calls);
  }
  SECTION("a computed shape") {
    const Variable rows = cast(sum(x) > 5, int64) + 1;
    check_calls({x}, sum(reshape(x, stack({rows, floor_divide(size_at(x, 0), rows)})), 0), calls);
  }
  SECTION("a fed shape") {
    const Variable shape = graph.placeholder("shape", int64, {"rank"});
    const Variable y = sum(reshape(x, shape), -1);
    const Tensor six = drawn({6});
    check_calls({x, shape}, y, {{six, integers({2, 3})}, {six, integers({3, 2})}, {six, integers({1, -1, 3})}});
    CHECK_THROWS_WITH(compile({x, shape}, {y})(six, integers({4, 2})), says("reshape"));
  }
  SECTION("in a loop and a branch") {
    const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
      return {.carries = {sin(carries[0]) + 0.02 * sum(square(positives(x - slices[0] + carries[0])))}};
    };
    check_calls({x}, scan(body, {sum(x) * 0.1}, {x}).carries[0], calls);
    const std::function<Variable()> masked = [&] { return sum(square(positives(x))); };
    check_calls({x}, cond(sum(x) > 0, masked, [&] { return sum(x); }), calls);
    const auto goes_on = [&](const Variables& carries) { return size_at(positives(carries[0]), 0) > 1; };
    const auto lowers = [&](const Variables& carries) { return Variables{carries[0] - mean(positives(carries[0]))}; };
    check_calls({x}, while_loop(goes_on, lowers, {x})[0], calls);
  }
  SECTION("with updates and draws") {
    const Variable total = graph.state("total", Tensor::scalar(0.0));
    const Variable kept = positives(x);
    const Variable noise = random_uniform(graph, float64, {});
    const Function step = compile({x}, {noise, sum(kept * 0) + noise}, {{total, total + sum(kept)}});
    for (const Tensors& call : calls) {
      const Results results = step(call);
      CHECK(same_bits(results[0], results[1]));
    }
    CHECK(total.value().item<double>() == 29);
  }
}

TEST_CASE("sizes that come again are not planned again, nor is a new offset", "[function][dynamic]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const Variable start = graph.placeholder("start", int64, {});
  const Function masked = compile({x}, {counted(x), counted(boolean_mask(x, x > 0))});
  times_planned = 0;
  for (const Tensor& value : {reals({1, 1, 0}), reals({1, 0, 0}), reals({0, 2, 2}), reals({0, 0, 3})}) masked(value);
  CHECK(times_planned == 3);

  const Function window = compile({x, start}, {counted(dynamic_slice(x, start, 2))});
  times_planned = 0;
  CHECK(same_bits(window(reals({1, 2, 3}), Tensor::scalar<std::int64_t>(0))[0], reals({1, 2})));
  CHECK(same_bits(window(reals({1, 2, 3}), Tensor::scalar<std::int64_t>(1))[0], reals({2, 3})));
  CHECK(times_planned == 1);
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

TEST_CASE("a profile has each step of each call, and names stay text", "[function][profile]") {
  const bool optimize = GENERATE(true, false);
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {4, 5});
  const Variable count = graph.state("count", reals({0}));
  const Variable y = matmul(x, graph.parameter("w", drawn({5, 6}))).named("a \"b\"\\{}\n\xff");
  const Function step = compile({x}, {y}, {{count, count + 1}}, {.optimize = optimize});
  const Profile profile = step.profile(Tensors{drawn({4, 5})}, 3);
  CHECK(count.value().item<double>() == 3);
  REQUIRE(profile.events.size() == 6);
  CHECK(profile.events[0].op == "matmul");
  CHECK(profile.events[0].name == y.name());
  CHECK(std::ranges::is_sorted(profile.events, {}, &ProfileEvent::start_seconds));
  if (optimize) {
    CHECK(profile.events[0].flops == 2 * 4 * 5 * 6);
    CHECK(profile.events[0].bytes == 8 * (20 + 30 + 24));
  }
  CHECK(occurrences(profile.table_by_step(), "\n") == 4);
  CHECK_THAT(profile.chrome_trace(), says(R"("name":"a \"b\"\\{}\n)"));
  CHECK(occurrences(profile.chrome_trace(), R"("ph":"X")") == 6);
  CHECK_THROWS_WITH(step.profile(Tensors{drawn({4, 5})}, 0), says("at least 1"));
  if (optimize) CHECK(occurrences(step.describe_plan({x.type()}), "\n") == 3);
}

TEST_CASE("a profile's tables add up the events", "[function][profile]") {
  const ProfileEvent fast{.op = "add", .name = "a", .signature = "()", .seconds = 1e-6, .flops = 0, .bytes = 3000};
  const ProfileEvent slow{.op = "matmul", .name = "m", .signature = "()", .seconds = 3e-6, .flops = 6000, .bytes = 0};
  const Profile profile{.calls = 2, .events = {fast, slow, fast, slow}};
  CHECK(profile.table_by_op() ==
        " us a call      %  steps  GFLOP/s    GB/s  op\n"
        "       3.0   75.0      1      2.0     0.0  matmul\n"
        "       1.0   25.0      1      0.0     3.0  add\n"
        "       4.0  100.0      2      1.5     0.8  total\n");
  CHECK(profile.table_by_step().find("add \"a\"") < profile.table_by_step().find("matmul \"m\""));
}

}  // namespace dodiff::testing
