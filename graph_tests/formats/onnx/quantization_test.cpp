// Straight-through gradients of quantised models.
#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

Tensor bytes(DType dtype, const Sizes& shape, const Sizes& values) { return Tensor(shape, values).cast(dtype); }

// x [1, 1, 4] becomes "q", in steps of 0.5 from 0 to 127.5.
std::string quantized_input() {
  return input("x", float32, {1, 1, 4}) + stored("step", Tensor::scalar(0.5F)) + stored("zero", bytes(uint8, {}, {0})) +
         node("QuantizeLinear", {"x", "step", "zero"}, {"q"});
}

std::string dequantized(const std::string& name) {
  return node("DequantizeLinear", {name, "step", "zero"}, {"y"}) + output("y");
}

Tensor slope_at(const Graph& graph, const Tensor& x) {
  const Variable slope = grad(graph["y"], graph["x"]);
  Tensor planned = compile({graph["x"]}, {slope})(x)[0];
  CHECK(close(planned, eval(slope, {{graph["x"], x}})));
  return planned;
}

TEST_CASE("the gradient passes through rounding, and stops where a value saturates") {
  const Graph imported = open(model(quantized_input() + dequantized("q")));
  const Tensor x = reals({1, 1, 4}, {-3, 0.1F, 1.3F, 200});
  for (const Graph& graph : {imported, converted(imported, "a.json"), converted(imported, "a.onnx")}) {
    CHECK(same_bits(run(graph, {x}), reals({1, 1, 4}, {0, 0, 1.5, 127.5})));
    CHECK(close(slope_at(graph, x), reals({1, 1, 4}, {0, 1, 1, 0})));
  }
}

TEST_CASE("the gradient passes through ops on quantised integers") {
  const Tensor x = reals({1, 1, 4}, {1, 2, 4, 3});
  const auto through = [&](const std::string& nodes) {
    return slope_at(open(model(quantized_input() + nodes + dequantized("r"))), x);
  };
  const Sizes two{2};
  CHECK(close(through(node("MaxPool", {"q"}, {"r"}, integers("kernel_shape", two) + integers("strides", two))),
              reals({1, 1, 4}, {0, 1, 1, 0})));
  CHECK(close(
      through(literal("flat", list({4})) + node("Reshape", {"q", "flat"}, {"f"}) +
              literal("more", bytes(uint8, {1}, {9})) + node("Concat", {"f", "more", "f"}, {"r"}, integer("axis", 0))),
      Tensor::full(float32, {1, 1, 4}, 2)));
  CHECK(close(through(node("Cast", {"q"}, {"wide"}, integer("to", 6)) + literal("places", bytes(int32, {2}, {3, 3})) +
                      node("Gather", {"wide", "places"}, {"g"}, integer("axis", 2)) +
                      node("Cast", {"g"}, {"r"}, integer("to", 2))),
              reals({1, 1, 4}, {0, 0, 0, 2})));

  const std::string branch = node("Identity", {"q"}, {"same"}) + output("same");
  const std::string chosen =
      node("ReduceMax", {"x"}, {"most"}, integer("keepdims", 0)) + node("Greater", {"most", "step"}, {"c"}) +
      node("If", {"c"}, {"r"}, subgraph("then_branch", branch) + subgraph("else_branch", branch));
  for (const std::string& nodes : {chosen, node("BitShift", {"q", "zero"}, {"r"}, text("direction", "LEFT"))}) {
    CHECK(same_bits(run(open(model(quantized_input() + nodes + dequantized("r"))), {x}), x));
    CHECK_THROWS_WITH(through(nodes), says("no gradient can pass") && says("\"r\""));
  }
}

TEST_CASE("integer products and convolutions have the gradients of real ones") {
  const Tensor x = reals({1, 1, 4}, {1, 2, 4, 3});
  const Tensor expected = reals({1, 1, 4}, {0.5, 1, 1.5, 2});
  const bool convolves = GENERATE(false, true);
  const std::string weights = stored("w", bytes(uint8, convolves ? Sizes{1, 1, 4} : Sizes{4, 1}, {1, 2, 3, 4}));
  const std::string linear = node(convolves ? "QLinearConv" : "QLinearMatMul",
                                  {"q", "step", "zero", "w", "step", "zero", "step", "zero"}, {"r"});
  CHECK(close(slope_at(open(model(quantized_input() + weights + linear + dequantized("r"))), x), expected));

  const Graph dynamic =
      open(model(input("x", float32, {1, 1, 4}) + weights + stored("w_scale", reals({2}, {0.25, 0.25})) +
                 node("DynamicQuantizeLinear", {"x"}, {"q", "scale", "zero"}) +
                 node(convolves ? "ConvInteger" : "MatMulInteger", {"q", "w", "zero"}, {"sums"}) +
                 node("Cast", {"sums"}, {"real"}, integer("to", 1)) + node("Mul", {"scale", "w_scale"}, {"both"}) +
                 node("Mul", {"real", "both"}, {"y"}) + output("y")));
  CHECK(dynamic.parameters().empty());
  CHECK(close(slope_at(dynamic, x), expected));
  CHECK(close(slope_at(dynamic, reals({1, 1, 4}, {-1.5, 0, 1, 253.5})), expected));
}

TEST_CASE("real weights that a model quantises are trained") {
  const Graph graph = open(model(input("x", float32, {1, 2}) + stored("w", reals({2, 1}, {1.1F, 2})) +
                                 stored("step", Tensor::scalar(0.5F)) + node("QuantizeLinear", {"w", "step"}, {"q"}) +
                                 node("DequantizeLinear", {"q", "step"}, {"rounded"}) +
                                 node("MatMul", {"x", "rounded"}, {"y"}) + output("y")));
  REQUIRE(parameter_names(graph) == Names{"w"});
  CHECK(close(eval(grad(graph["y"], graph["w"]), {{graph["x"], reals({1, 2}, {3, 4})}}), reals({2, 1}, {3, 4})));
}

TEST_CASE("an int8 product saturates") {
  const Graph graph =
      open(model(input("x", int8, {1, 1}) + stored("one", Tensor::scalar(1.0F)) + stored("zero", bytes(int8, {}, {0})) +
                 node("QLinearMatMul", {"x", "one", "zero", "x", "one", "zero", "one", "zero"}, {"y"}) + output("y")));
  CHECK(same_bits(run(graph, {bytes(int8, {1, 1}, {12})}), bytes(int8, {1, 1}, {127})));
}

TEST_CASE("stop_gradient survives an export") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {1});
  graph.set_outputs({(x * stop_gradient(x)).named("y")});
  CHECK(close(slope_at(converted(graph, "a.onnx"), reals({1}, {3})), reals({1}, {3})));
}

}  // namespace
}  // namespace dodiff::testing
