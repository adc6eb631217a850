#include "dodiff/eval.hpp"

#include <map>
#include <utility>

#include "dodiff/compile.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/error.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

std::string labels_run;

// The labels of the `noted` nodes that have run since the last call.
std::string runs() { return std::exchange(labels_run, {}); }

// x's first element, at the start of `count` that are otherwise never touched, and so take no real memory.
Variable noted(const Variable& x, const std::string& label, std::int64_t count = 1) {
  static const OpDef& record = register_op({
      .name = "noted",
      .attributes = {{"label", ""}, {"count", 1}},
      .infer = [](const InferContext& op) -> TensorTypes {
        return {{.dtype = float64, .shape = {op.attribute<std::int64_t>("count")}}};
      },
      .kernel = tensor_kernel([](const TensorCall& call) {
        labels_run += call.attribute<std::string>("label");
        *call.outputs[0].data<double>() = *call.inputs[0].data<double>();
      }),
  });
  labels_run.clear();
  return apply_op(record.name, {x}, {{"label", label}, {"count", count}});
}

Tensor one(double value) { return {{1}, Reals{value}}; }
double number(const Variable& variable, const Feeds& feeds = {}) { return eval(variable, feeds).item<double>(); }

}  // namespace

TEST_CASE("eval runs only what is needed, and what is new as the graph grows", "[memo]") {
  const Graph graph;
  const Variable x = graph.parameter("x", one(1));
  noted(graph.placeholder("unfed", float64, {1}), "u");
  Variable y = x;
  for (int step = 1; step <= 20; ++step) {
    y = noted(y + x, std::to_string(step));
    CHECK(number(y) == step + 1);
    CHECK(runs() == std::to_string(step));
  }
  CHECK(number(y) == 21);
  CHECK(runs().empty());
  CHECK(eval(Variables{}).empty());
}

TEST_CASE("a changed feed runs again only what reads it", "[memo]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {1});
  const Variable b = graph.placeholder("b", float64, {1});
  const Variable left = noted(a, "a");
  const Variable y = noted(left + noted(b, "b"), "y");
  const Tensor fed = one(1);
  CHECK(number(y, {{a, fed}, {b, one(10)}}) == 11);
  CHECK(runs().size() == 3);
  CHECK(number(y, {{b, one(10)}, {a, one(1)}}) == 11);
  CHECK(runs().empty());
  CHECK(number(y, {{a, fed}, {b, one(20)}}) == 21);
  CHECK(runs() == "by");
  *fed.data<double>() = 2;
  CHECK(number(y, {{a, fed}, {b, one(20)}}) == 22);
  CHECK(runs() == "ay");

  // y is not asked for in the call that changes its input.
  CHECK(number(left, {{a, one(3)}, {b, one(20)}}) == 3);
  CHECK(number(y, {{a, one(3)}, {b, one(20)}}) == 23);
  CHECK(runs() == "ay");
  CHECK_THROWS_WITH(eval(y, {{a, one(3)}}), says("placeholder \"b\" float64[1] is not fed"));
}

TEST_CASE("a changed parameter runs again only what reads it", "[memo]") {
  const Graph graph;
  const Variable w = graph.parameter("w", one(1));
  const Variable view = reshape(w, {1, 1});
  const Variable y = noted(view, "w") + noted(graph.state("s", one(10)), "s");
  CHECK(number(y) == 11);
  runs();
  w.set_value(one(2));
  CHECK(number(y) == 12);
  CHECK(runs() == "w");
  compile({}, {}, {{w, w + 1}})();
  CHECK(number(y) == 13);
  CHECK(runs() == "w");
  Graph().parameter("w", one(0)).set_value(one(1));
  CHECK(number(y) == 13);
  CHECK(runs().empty());
}

TEST_CASE("what follows a random draw runs each time, and nothing else does", "[memo]") {
  const Graph graph;
  const Variable draw = random_uniform(graph, float64, 1);
  const Variable y = noted(draw, "r") + noted(graph.constant(one(0)), "c");
  const double first = number(y);
  runs();
  const std::vector<Tensor> both = eval({y, draw});
  CHECK(runs() == "r");
  CHECK(both[0].item<double>() != first);
  CHECK(identical(both[0], both[1]));
}

TEST_CASE("eval sees every edit", "[memo]") {
  const Graph graph;
  const Variable a = graph.parameter("a", one(1));
  const Variable b = graph.constant("b", one(10));
  const Variable total = a + a;
  const Variable y = total * 2;
  CHECK(number(y) == 4);
  total.node().replace_input(1, b);
  CHECK(number(y) == 22);
  replace_all_uses(total, -total);
  CHECK(number(y) == -22);
  thaw(b);
  b.set_value(one(20));
  CHECK(number(y) == -42);
  a.set_value(one(2));
  freeze(a);
  CHECK(number(y) == -44);
  const Pattern negation(1, [](const Variables& x) { return -x[0]; });
  CHECK(replace_pattern(graph, negation, [](const Variables& x) { return x[0] + 1; }) == 1);
  CHECK(number(y) == 46);
  prune(graph, {a});
  graph.state("s", one(0)).set_value(one(1));
  CHECK(number(a + 1) == 3);
}

TEST_CASE("a graph remembers at most 256 MB, and forgets the oldest first", "[memo]") {
  constexpr std::int64_t kHundredMegabytes = (std::int64_t{100} << 20U) / 8;
  const Graph graph;
  const Variable x = graph.parameter("x", one(7));
  std::map<std::string, Variable> large;
  for (const char* label : {"a", "b", "c"}) eval(noted(large[label] = noted(x, label, kHundredMegabytes), ""));
  const auto runs_to_read = [&](const Variable& variable) {
    CHECK(number(noted(variable, "")) == 7);
    return runs();
  };
  CHECK(runs_to_read(large["b"]).empty());
  CHECK(runs_to_read(large["c"]).empty());
  CHECK(runs_to_read(large["a"]) == "a");

  // One that is too large to keep still lasts until its last reader has run.
  const Variable huge = noted(x, "h", 3 * kHundredMegabytes);
  CHECK(number(noted(huge, "") + noted(huge, "") + noted(large["a"], "")) == 21);
  CHECK(runs() == "h");
  CHECK(runs_to_read(huge) == "h");
}

TEST_CASE("results belong to the caller", "[eval]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {1});
  const Variable w = graph.parameter("w", one(2));
  const Variables wanted{x, w, graph.constant(one(3)), reshape(x, {1, 1}), x + w, x + w};
  const Feeds feeds{{x, one(1)}};
  for (int run = 0; run < 2; ++run) {
    Reals values;
    for (const Tensor& result : eval(wanted, feeds)) values.push_back(std::exchange(*result.data<double>(), -1));
    CHECK(values == Reals{1, 2, 3, 1, 3, 3});
  }
}

TEST_CASE("any variable may be fed, for that call alone", "[feeds]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {1});
  const Variable w = graph.parameter("w", one(2));
  const Variable c = graph.constant("c", one(100));
  const Variable hidden = noted(x * w, "h");
  const Variable y = hidden + c;
  CHECK(number(y, {{hidden, one(5)}}) == 105);
  CHECK(runs().empty());
  CHECK(number(y, {{x, one(1)}}) == 102);
  CHECK(number(y, {{x, one(1)}, {w, one(3)}}) == 103);
  CHECK(number(y, {{x, one(1)}, {c, one(200)}}) == 202);
  CHECK(number(y, {{x, one(1)}, {y, one(9)}}) == 9);
  CHECK(number(y, {{x, one(1)}}) == 102);
  // The feed equals what is remembered, but must not follow x as that would.
  CHECK(number(y, {{x, one(1)}, {hidden, one(2)}}) == 102);
  CHECK(number(y, {{x, one(4)}, {hidden, one(2)}}) == 102);
  CHECK(number(y, {{x, one(4)}}) == 108);
}

TEST_CASE("a shape that follows from a constant follows what is fed for it", "[feeds]") {
  register_op({.name = "as_many_ones",
               .infer = [](const InferContext& op) -> TensorTypes {
                 return {{.dtype = float64, .shape = {op.facts(0).value.item<std::int64_t>()}}};
               },
               .kernel = tensor_kernel([](const TensorCall& call) {
                 for (double& element : call.outputs[0].values<double>()) element = 1;
               })});
  const Variable count = Graph().constant(one(2));
  const Variable total = sum(apply_op("as_many_ones", {count}));
  CHECK(number(total) == 2);
  CHECK(number(total, {{count, one(5)}}) == 5);
}

TEST_CASE("feeds that come and go never leave a stale result", "[feeds][memo]") {
  const Graph graph;
  Variables all{graph.parameter("a", one(1)), graph.parameter("b", one(2)), graph.constant(one(3))};
  const std::vector<std::size_t> dice = Tensor::uniform(int64, {4000}, 1, 0, 1 << 20).to_vector<std::size_t>();
  auto roll = [next = dice.begin()](std::size_t sides) mutable { return *next++ % sides; };
  while (all.size() < 12) {
    const Variable a = all[roll(all.size())];
    const Variable b = all[roll(all.size())];
    const Variables parts = all.size() % 3 == 0 ? split(concatenate({a, -b}), 2) : Variables{a + b};
    all.insert(all.end(), parts.begin(), parts.end());
  }
  // A watched run remembers nothing.
  const EvalOptions afresh{.check_finite = true};
  std::map<std::size_t, double> fed;
  for (int step = 0; step < 1000; ++step) {
    const std::size_t chosen = roll(all.size());
    const auto value = static_cast<double>(roll(3));
    if (step % 5 == 0) {
      all[chosen % 2].set_value(one(value));
    } else if (fed.erase(chosen) == 0 && fed.size() < 3) {
      fed[chosen] = step % 2 == 0 ? value : eval(all[chosen], {}, afresh).item<double>();
    }
    Feeds feeds;
    for (const auto& [index, element] : fed) feeds.push_back({all[index], one(element)});
    const Variable wanted = all[roll(all.size())];
    REQUIRE(number(wanted, feeds) == eval(wanted, feeds, afresh).item<double>());
  }
}

TEST_CASE("a wrong feed is named", "[feeds]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 3});
  const Variable y = graph.placeholder("y", float32, {"batch"});
  const Variable flat = reshape(x, -1).named("flat");
  const auto zeros = [](const Sizes& shape) { return Tensor::zeros(float32, shape); };
  CHECK_THROWS_WITH(eval(flat), says("placeholder \"x\" float32[batch, 3] is not fed"));
  CHECK_THROWS_WITH(eval(x, {{x, zeros({2, 4})}}), "\"x\" float32[batch, 3] is given float32[2, 4]");
  CHECK_THROWS_WITH(eval(x, {{x, zeros({3})}}), says("is given float32[3]"));
  CHECK_THROWS_WITH(eval(x, {{x, Tensor::zeros(float64, {2, 3})}}), says("is given float64[2, 3]"));
  CHECK_THROWS_WITH(eval(x, {{x, zeros({2, 3})}, {y, zeros({5})}}), says("batch is both 2 and 5"));
  CHECK_THROWS_WITH(eval(y, {{y, zeros({2})}, {flat, zeros({9})}}), says("3*batch is 6"));
  CHECK_THROWS_WITH(eval(y, {{y, zeros({2})}, {y, zeros({2})}}), says("\"y\" is fed twice"));
  CHECK_THROWS_WITH(eval(y, {{y, Tensor()}}), says("null tensor"));
  CHECK_THROWS_WITH(eval(y, {{Graph().placeholder("y", float32, {2}), zeros({2})}}), says("graph"));
  CHECK_THROWS_WITH(eval({y, Graph().constant(one(1))}), says("graph"));
  CHECK_THROWS_AS(eval(y, {{Variable(), zeros({2})}}), Error);
  CHECK_THROWS_AS(eval(Variable()), Error);
  CHECK_THROWS_WITH(eval(y, {{y, zeros({2})}}, {.threads = -1}), says("number of threads"));
  CHECK(eval(flat, {{x, zeros({0, 3})}}).shape() == Sizes{0});
}

TEST_CASE("a failure names its node, and later calls are right", "[eval]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {"n"});
  const Variable b = graph.placeholder("b", float64, {"m"});
  const Variable y = sum((a * 2 + b).named("total"));
  const auto ones = [](std::int64_t count) { return Tensor::full(float64, {count}, 1); };
  CHECK(number(y, {{a, ones(2)}, {b, ones(2)}}) == 6);
  CHECK_THROWS_WITH(eval(y, {{a, ones(3)}, {b, ones(2)}}), says("add \"total\"") && says("\"b\" float64[2]"));
  CHECK(number(y, {{a, ones(3)}, {b, ones(1)}}) == 9);
}

TEST_CASE("a user's kernel may evaluate the graph that it is in", "[eval]") {
  static Variable inner;
  register_op({.name = "evaluates", .infer = same_as_input, .kernel = tensor_kernel([](const TensorCall& call) {
                                                              *call.outputs[0].data<double>() = number(inner);
                                                            })});
  const Variable w = Graph().parameter("w", one(1));
  inner = w * 3;
  const Variable y = apply_op("evaluates", {w}) + inner;
  CHECK(number(y) == 6);
  w.set_value(one(2));
  CHECK(number(y) == 12);
  inner = {};
}

}  // namespace dodiff::testing
