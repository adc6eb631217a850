// Branches and loops whose shapes change, and sizes that have no name.
#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

std::string choice(const std::string& predicate, const std::string& result, const std::string& first,
                   const std::string& second) {
  return node("If", {predicate}, {result}, subgraph("then_branch", first) + subgraph("else_branch", second));
}

// "h" is x without its last axis if that has the size 1, as PyTorch exports `squeeze`.
std::string maybe_squeezed() {
  return literal("last", list({-1})) + literal("one", list({1})) + node("Shape", {"x"}, {"sizes"}) +
         node("Gather", {"sizes", "last"}, {"size"}) + node("Equal", {"size", "one"}, {"c"}) +
         choice("c", "h", node("Squeeze", {"x", "last"}, {"a"}) + output("a"),
                node("Identity", {"x"}, {"b"}) + output("b"));
}

TEST_CASE("ops that need a rank may follow branches that differ in rank") {
  const Graph imported =
      open(model(input("x", float32, {1, 2, "n"}) + maybe_squeezed() + literal("gain", reals({2}, {1, 10})) +
                 literal("steps", Tensor::full(uint8, {2}, 0)) + node("QuantizeLinear", {"h", "gain", "steps"}, {"y"}) +
                 output("y")));
  for (const Graph& graph : {imported, converted(imported, "a.json"), converted(imported, "a.onnx")}) {
    CHECK(same_bits(run(graph, {reals({1, 2, 1}, {3, 40})}), reals({1, 2}, {3, 4}).cast(uint8)));
    CHECK(same_bits(run(graph, {reals({1, 2, 2}, {3, 4, 50, 60})}), reals({1, 2, 2}, {3, 4, 5, 6}).cast(uint8)));
  }
}

TEST_CASE("a recurrent layer may follow branches that differ in rank") {
  const std::string layer = stored("w", Tensor::uniform(float32, {1, 12, 2}, 1)) +
                            stored("r", Tensor::uniform(float32, {1, 12, 3}, 2)) +
                            node("LSTM", {"h", "w", "r"}, {"y"}, integer("hidden_size", 3)) + output("y");
  const Graph open_rank = open(model(input("x", float32, {2, 1, 2, "n"}) + maybe_squeezed() + layer));
  const Graph fixed = open(model(input("x", float32, {2, 1, 2, 1}) + maybe_squeezed() + layer));
  const Tensor x = Tensor::uniform(float32, {2, 1, 2, 1}, 3);
  CHECK(close(run(open_rank, {x}), run(fixed, {x})));
  const auto slope = [&](const Graph& graph) { return compile({graph["x"]}, {grad(graph["y"], graph["w"])})(x)[0]; };
  CHECK(close(slope(open_rank), slope(fixed)));
  CHECK_THROWS_AS(eval(open_rank["y"], {{open_rank["x"], ones({2, 1, 2, 2})}}), Error);
}

TEST_CASE("a branch that does not suit the inputs is an error only if it is taken") {
  const std::string unfit = stored("w", ones({3, 1})) + node("MatMul", {"x", "w"}, {"a"}) + output("a");
  const std::string inputs = input("c", boolean, {}) + input("x", float32, {2});
  const Graph graph =
      open(model(inputs + choice("c", "y", unfit, node("Neg", {"x"}, {"b"}) + output("b")) + output("y")));
  const Graph exported = converted(graph, "a.onnx");
  CHECK(close(run(graph, {Tensor::scalar(false), ones({2})}), reals({2}, {-1, -1})));
  CHECK(close(run(exported, {Tensor::scalar(false), ones({2})}), reals({2}, {-1, -1})));
  const auto taking_it = [](const Graph& each) {
    return eval(each["y"], {{each["c"], Tensor::scalar(true)}, {each["x"], ones({2})}});
  };
  CHECK_THROWS_WITH(taking_it(graph), says("branch that is taken") && says("MatMul \"a\""));
  CHECK_THROWS_AS(taking_it(exported), Error);
  CHECK_THROWS_WITH(open(model(inputs + choice("c", "y", unfit, unfit) + output("y"))), says("MatMul \"a\""));
}

// A loop whose `nodes` make "next" from the carry "v" and say with "on" whether it goes on. It also stacks the sums.
Graph looping(const Shape& shape, const std::string& nodes, const std::string& trips = "") {
  const std::string body = input("i", int64, {}) + input("go", boolean, {}) + input("v", float32, {"m"}) + nodes +
                           node("ReduceSum", {"next"}, {"sum"}, integer("keepdims", 0)) + output("on") +
                           output("next") + output("sum");
  return open(model(input("x", float32, shape) + literal("yes", Tensor::scalar(true)) +
                    literal("two", Tensor::scalar(std::int64_t{2})) +
                    node("Loop", {trips, "yes", "x"}, {"y", "sums"}, subgraph("body", body)) + output("y") +
                    output("sums")));
}

TEST_CASE("a loop's carry may shrink by its values") {
  const Shape shape = GENERATE(Shape{5}, Shape{"n"}, Shape{"?"});
  const std::string trips = GENERATE("", "two");
  const Graph imported = looping(shape,
                                 node("ReduceMean", {"v"}, {"mean"}) + node("Greater", {"v", "mean"}, {"above"}) +
                                     node("Compress", {"v", "above"}, {"next"}) + node("Size", {"next"}, {"left"}) +
                                     node("Greater", {"left", "two"}, {"on"}),
                                 trips);
  const Tensor x = reals({5}, {9, 1, 7, 10, 2});
  for (const Graph& graph : {imported, converted(imported, "a.json"), converted(imported, "a.onnx")}) {
    CHECK(close(run(graph, {x}), reals({2}, {9, 10})));
    CHECK(close(run(graph, {ones({5})}), reals({0}, {})));
    const Results results = compile({graph["x"]}, {graph["sums"], grad(graph["sums"], graph["x"])})(x);
    CHECK(close(results[0], reals({2}, {26, 19})));
    CHECK(close(results[1], reals({5}, {2, 0, 1, 2, 0})));
  }
}

TEST_CASE("a loop's carry may grow until its condition ends it") {
  const Shape shape = GENERATE(Shape{1, 1}, Shape{"batch", "n"});
  const Graph graph =
      looping(shape, literal("axis", list({1})) + node("ReduceSum", {"v", "axis"}, {"total"}) +
                         node("Concat", {"v", "total"}, {"next"}, integer("axis", 1)) +
                         literal("limit", Tensor::scalar(20.0F)) + node("Less", {"total", "limit"}, {"on"}));
  CHECK(close(run(graph, {ones({1, 1})}), reals({1, 7}, {1, 1, 2, 4, 8, 16, 32})));
  CHECK(close(compile({graph["x"]}, {grad(graph["y"], graph["x"])})(ones({1, 1}))[0], reals({1, 1}, {64})));
}

TEST_CASE("a carry that keeps its size is not padded, though only numbers show it") {
  const Graph graph = looping({"n"},
                              literal("start", list({0})) + literal("end", list({1000})) +
                                  node("Slice", {"v", "start", "end"}, {"part"}) +
                                  node("Add", {"part", "x"}, {"next"}) + node("Identity", {"go"}, {"on"}),
                              "two");
  CHECK(graph["y"].shape() == Shape{"n"});
  CHECK(close(run(graph, {ones({2})}), reals({2}, {3, 3})));
}

TEST_CASE("sizes that share an anonymous name may differ") {
  const std::string name = GENERATE("*", "?", "-1", "None", "unknown", "Dynamic");
  const std::string size = field(1, field(2, name));
  const std::string x = field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, size + size))));
  const Graph imported = open(model(x + node("Neg", {"x"}, {"y"}) + output("y")));
  for (const Graph& graph : {imported, converted(imported, "a.json"), converted(imported, "a.onnx")}) {
    CHECK(run(graph, {ones({2, 3})}).shape() == Sizes{2, 3});
  }
}

}  // namespace
}  // namespace dodiff::testing
