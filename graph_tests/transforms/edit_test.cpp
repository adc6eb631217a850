#include "dodiff/edit.hpp"

#include "dodiff/compile.hpp"
#include "dodiff/io.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

namespace dodiff::testing {
namespace {

struct Model {
  Graph graph;
  Variable x = graph.placeholder("x", float64, {"n"});
  Variable w = graph.parameter("w", reals({2}));
  Variable shift = graph.constant("shift", reals({-3}));
  Variable h = (x * w).named("h");
  Variable y = (h + shift).named("y");
};

Tensor y_of(const Graph& graph) { return eval(graph["y"], {{graph["x"], reals({-1, 4}).cast(graph["x"].dtype())}}); }

}  // namespace

TEST_CASE_METHOD(Model, "rename gives a full name", "[edit]") {
  const NameScope scope = graph.scope("block");
  rename(h, "hidden");
  CHECK(graph["hidden"].is_same(h));
  CHECK_FALSE(graph.contains("h"));
  CHECK_THROWS_WITH(rename(h, "y"), says("already has"));
  CHECK_THROWS_WITH(rename(w, "random_state"), says("is kept for"));
  CHECK_THROWS_WITH(thaw(Graph().constant("random_state", reals({1}))), says("is kept for"));
  graph.set_seed(1);
  CHECK_THROWS_WITH(rename(graph["random_state"], "seed"), says("cannot be renamed"));
}

TEST_CASE_METHOD(Model, "replace_all_uses inserts and swaps variables, or changes nothing", "[edit]") {
  graph.set_outputs({h, y});
  CHECK(close(y_of(graph), reals({-5, 5})));
  const Variable rectified = relu(h);
  replace_all_uses(h, rectified);
  CHECK(close(y_of(graph), reals({-3, 5})));
  CHECK(are_same(graph.outputs(), {rectified, y}));

  const Variable narrow = cast(w, float32);
  const std::string before = to_json(graph);
  CHECK_THROWS_WITH(replace_all_uses(w, narrow), says("multiply \"h\""));
  CHECK_THROWS_WITH(replace_all_uses(w, Model().w), says("another graph"));
  const GraphFunction edits = [&](const Variables&) {
    replace_all_uses(w, shift);
    return Variables{w};
  };
  CHECK_THROWS_WITH(trace_subgraph(graph, {}, edits), says("from inside"));
  CHECK(to_json(graph) == before);
  graph.verify();
}

TEST_CASE_METHOD(Model, "freeze and thaw keep the value", "[edit]") {
  CHECK(close(y_of(graph), reals({-5, 5})));
  w.set_value(reals({1}));
  freeze(w);
  thaw(shift);
  CHECK(are_same(graph.parameters(), {shift}));
  CHECK(close(y_of(graph), reals({-4, 1})));
  shift.set_value(reals({0}));
  CHECK(close(y_of(graph), reals({-1, 4})));
  CHECK_THROWS_WITH(freeze(x), says("is a placeholder"));
  CHECK_THROWS_WITH(thaw(shift), says("is a parameter"));

  const Variable sizes = graph.state("sizes", Tensor({2}, Sizes{1, 1}));
  const Variable reshaped = reshape(w, sizes);
  sizes.set_value(Tensor({2}, Sizes{1, 2}));
  CHECK_THROWS_WITH(freeze(sizes), says("cannot reshape"));
  sizes.set_value(Tensor({2}, Sizes{1, 1}));
  freeze(sizes);
  CHECK(reshaped.shape() == Shape{1, 1});
  graph.verify();
}

TEST_CASE_METHOD(Model, "prune removes what the outputs do not need", "[edit]") {
  CHECK(prune(graph, {h}) == 2);
  CHECK(are_same(graph.variables(), {x, w, h}));
  CHECK_THROWS_WITH(eval(y), says("has been removed"));
  (h * 2).named("y");
  CHECK(close(y_of(graph), reals({-4, 16})));
  graph.verify();
}

TEST_CASE_METHOD(Model, "a function compiled before an edit keeps its meaning", "[edit]") {
  const Function step = compile({x}, {y}, {{w, w + 1}}, {.optimize = GENERATE(true, false)});
  freeze(w);
  thaw(w);
  replace_all_uses(h, -h);
  prune(graph, {w});
  CHECK(close(step(reals({1}))[0], reals({-1})));
  CHECK(close(step(reals({1, 2}))[0], reals({0, 3})));
  CHECK(close(w.value(), reals({4})));
}

TEST_CASE_METHOD(Model, "training a copy in place leaves the original alone", "[edit]") {
  const Graph other = copy(graph);
  const Function step = compile({}, {}, {{other["w"], other["w"] * 2}});
  step();
  step();
  CHECK(close({w.value(), other["w"].value()}, {reals({2}), reals({8})}));
}

TEST_CASE_METHOD(Model, "a copy is the same graph, with values of its own", "[edit]") {
  graph.placeholder("unread", int32, {});
  const Variable noise = random_normal(graph, float64, {4}).named("noise");
  graph.set_seed(7);
  const Graph other = copy(graph);
  CHECK(other.variables().size() == graph.variables().size());
  CHECK(same_bits(eval(other["noise"]), eval(noise)));
  other["w"].set_value(reals({1}));
  CHECK(close(y_of(other), reals({-4, 1})));
  CHECK(close(y_of(graph), reals({-5, 5})));
  const Tensors draws = eval({other["noise"], random_normal(other, float64, {4})});
  CHECK_FALSE(identical(draws[0], draws[1]));
  other.verify();
}

TEST_CASE_METHOD(Model, "extract cuts a graph at any variables", "[edit]") {
  const Graph tail = extract({h}, {y});
  CHECK(tail.variables().size() == 3);
  CHECK(are_same(tail.placeholders(), {tail["h"]}));
  CHECK(close(eval(tail.outputs(), {{tail["h"], reals({1})}}), {reals({-2})}));
  CHECK(close(y_of(extract({}, {y})), y_of(graph)));
  CHECK_THROWS_WITH(extract({Model().h}, {y}), says("another graph"));
}

TEST_CASE("a node's outputs keep their made-up names in a copy that numbers them anew", "[edit]") {
  const Graph graph;
  graph.placeholder("unread", float64, {});
  const Variables parts = split(graph.placeholder("x", float64, {6}), 3);
  const Graph cut = extract({}, parts);
  for (std::size_t i = 0; i < parts.size(); ++i) CHECK(cut.outputs().at(i).name() == parts[i].name());
  cut.verify();
}

TEST_CASE_METHOD(Model, "splice copies one graph into another", "[edit]") {
  const Graph target;
  Variable value = target.constant(reals({1}));
  for (const char* name : {"first", "second"}) {
    const NameScope scope = target.scope(name);
    value = splice(target, graph, {{"x", value}}).at(0);
  }
  CHECK(value.name() == "second/y");
  CHECK(are_same(target.parameters(), {target["first/w"], target["second/w"]}));
  CHECK(close(eval(value), reals({-5})));

  const Variable counts = target.constant(Tensor({1}, Sizes{1}));
  target.placeholder("w", float64, {});
  const Variables before = target.variables();
  CHECK_THROWS_WITH(splice(target, graph), says("already has a variable named \"w\""));
  CHECK_THROWS_WITH(splice(target, graph, {{"z", value}}), says("no variable named \"z\""));
  CHECK_THROWS_WITH(splice(target, graph, {{"x", counts}}), says("cannot stand in for \"x\""));
  CHECK(are_same(target.variables(), before));
  target.verify();
}

TEST_CASE("each splice of a graph draws numbers of its own", "[edit]") {
  const Graph source;
  random_uniform(source, float64, {4});
  const Graph target;
  const Tensors draws =
      eval({random_uniform(target, float64, {4}), splice(target, source)[0], splice(target, source)[0]});
  for (const std::size_t i : {0, 1, 2}) CHECK_FALSE(identical(draws[i], draws[(i + 1) % 3]));
}

TEST_CASE("the floating type changes everywhere, inside loops too", "[edit]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"n"});
  const Variable w = graph.parameter("w", Tensor::full(float32, {}, 2));
  const ScanBody body = [&](const Variables& carries, const Variables&) -> ScanResult {
    return {.carries = {carries[0] * w + cast(carries[0] > 0, float32) + ones_like(x)}};
  };
  grad(square(scan(body, {x}, {}, {.length = 2}).carries[0]), x).named("y");
  const Graph wide = with_floating_type(graph, float64);
  CHECK(to_json(wide).find("float32") == std::string::npos);
  CHECK(close(y_of(wide), y_of(graph).cast(float64)));
  CHECK(y_of(with_floating_type(graph, bfloat16)).dtype() == bfloat16);
  CHECK_THROWS_WITH(with_floating_type(graph, int32), says("not a floating type"));
  wide.verify();
}

TEST_CASE("a change to a half type keeps plain numbers in float32", "[edit]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::full(float32, {}, 60000));
  const Variable y = (x / 100000).named("y");
  const auto scaled = [&] { return Variables{x * 1e-8 * 1000}; };
  cond(y < 0.7, scaled, [&] { return Variables{graph.constant(Tensor::scalar(0.1F))}; })[0].named("z");
  const Graph half = with_floating_type(graph, float16);
  half.verify();
  for (const char* name : {"y", "z"}) CHECK(close(eval(half[name]), Tensor::full(float16, {}, 0.6), 2e-3));
}

TEST_CASE("a pattern matches ops, constants and shared arguments, in either order", "[pattern]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float32, {3});
  const Variable b = graph.placeholder("b", float32, {3});
  const Pattern pattern(1, [](const Variables& v) { return v[0] * sigmoid(1.702 * v[0]); });
  const Variables matching{a * sigmoid(1.702 * a), sigmoid(b * 1.702) * b};
  const Variables others{a * sigmoid(1.702 * b), a * sigmoid(1.7 * a), a * tanh(1.702 * a), a / sigmoid(1.702 * a)};
  const std::vector<Match> matches = find_pattern(graph, pattern);
  REQUIRE(matches.size() == 2);
  CHECK(are_same({matches[0].result, matches[1].result}, matching));
  CHECK(are_same(matches[1].arguments, {b}));

  relu6(a, 1);
  CHECK(find_pattern(graph, Pattern(1, [](const Variables& v) { return relu6(v[0]); })).empty());
  CHECK(find_pattern(graph, Pattern({{float32, {"n"}}}, [](const Variables& v) { return tanh(v[0]); })).size() == 1);
  CHECK(find_pattern(graph, Pattern({{float32, {4}}}, [](const Variables& v) { return tanh(v[0]); })).empty());
  CHECK_THROWS_WITH(Pattern(1, [](const Variables& v) { return v[0]; }), says("must end in a node"));
  CHECK_THROWS_WITH(Pattern(2, [](const Variables& v) { return -v[0]; }), says("does not read its argument 1"));
}

TEST_CASE("replace_pattern keeps results' handles, and removes what it replaced", "[pattern]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({-1, 2}));
  const Variable shared = sigmoid(x);
  const Variable h = x * shared;
  const Variable y = (sigmoid(h) * h).named("y");
  const Variable z = -(-(-(y + shared)));
  const Tensor expected = eval(z);
  const Pattern swish(1, [](const Variables& v) { return v[0] * sigmoid(v[0]); });

  const std::string before = to_json(graph);
  CHECK_THROWS_WITH(replace_pattern(graph, swish, [&](const Variables& v) { return v[0] + z; }), says("own result"));
  CHECK(replace_pattern(graph, swish, [](const Variables&) { return Variable(); }) == 0);
  CHECK(to_json(graph) == before);

  CHECK(replace_pattern(graph, swish, [](const Variables& v) { return silu(v[0]); }) == 2);
  CHECK(graph["y"].node().op().name == "silu");
  CHECK(count_of(graph, "sigmoid") == 1);
  CHECK(count_of(graph, "silu") == 2);
  const Pattern twice(1, [](const Variables& v) { return -(-v[0]); });
  CHECK(replace_pattern(graph, twice, [](const Variables& v) { return v[0]; }) == 1);
  CHECK(count_of(graph, "negative") == 1);
  CHECK(close(eval(z), expected));
  CHECK(close(eval(from_json(to_json(graph))[z.name()]), expected));
  graph.verify();
}

}  // namespace dodiff::testing
