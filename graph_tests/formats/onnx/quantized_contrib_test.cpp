// The ops that ONNX Runtime's quantisers write. tools/bench/peers/quantized.py compares them with ONNX Runtime itself.
#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

Tensor codes_of(const Sizes& shape, const Sizes& values, DType dtype = uint8) {
  return Tensor(shape, values).cast(dtype);
}

std::string stored_nibbles(const std::string& name, const Sizes& shape, const std::string& bytes, bool is_signed) {
  std::string fields;
  for (const std::int64_t size : shape) fields += field(1, size);
  return field(5, fields + field(2, is_signed ? 22 : 21) + field(8, name) + field(9, bytes));
}

Tensor result_of(const std::string& nodes, const Tensor& x) {
  return run(open(model(input("x", x.dtype(), x.shape()) + nodes + output("y"), 21)), {x});
}

// Two rows of three weights, in blocks of 16: codes 1, 2, 3 and 15, 0, 8.
std::string n_bits(const Names& more, const std::string& attributes = integer("N", 2)) {
  Names inputs{"x", "codes", "scales"};
  inputs.insert(inputs.end(), more.begin(), more.end());
  return stored("codes", codes_of({2, 1, 8}, {0x21, 3, 0, 0, 0, 0, 0, 0, 0x0F, 8, 0, 0, 0, 0, 0, 0})) +
         stored("scales", reals({2}, {1, 0.5})) +
         node("com.microsoft.MatMulNBits", inputs, {"y"}, integer("K", 3) + integer("block_size", 16) + attributes);
}

TEST_CASE("MatMulNBits takes zero points, a bias and an accuracy level") {
  const Tensor x = reals({1, 3}, {1, 10, 100});
  CHECK(close(result_of(n_bits({}), x), reals({1, 2}, {-567, -36.5})));
  CHECK(close(result_of(stored("z", codes_of({2}, {0xF1, 0})) + n_bits({"z"}), x), reals({1, 2}, {210, 407.5})));
  CHECK(close(result_of(stored("z", reals({2}, {1, 0})) + stored("b", reals({2}, {1, 2})) + n_bits({"z", "", "b"}), x),
              reals({1, 2}, {211, 409.5})));
  CHECK(close(result_of(n_bits({}, integer("N", 2) + integer("accuracy_level", 4)), reals({1, 3}, {1.25, 0, 127})),
              reals({1, 2}, {-642, 3.5})));

  const Graph graph = open(model(input("x", float32, {1, 3}) + n_bits({}) + output("y")));
  CHECK(graph.parameters().empty());
  CHECK(close(eval(grad(graph["y"], graph["x"]), {{graph["x"], x}}), reals({1, 3}, {-3.5, -10, -5})));
  CHECK_THROWS_WITH(result_of(n_bits({}, integer("N", 0)), x), says("\"N\" must be"));
  CHECK_THROWS_WITH(result_of(n_bits({}, integer("N", 4)), x), says("MatMulNBits"));
  CHECK_THROWS_WITH(result_of(n_bits({}, integer("N", 2) + integer("bits", 3)), x), says("3 bits"));
}

TEST_CASE("4-bit tensors are dequantised, gathered and cast") {
  // [[1, -2], [7, -8]], or unsigned [[1, 14], [7, 8]].
  const auto weights = [](bool is_signed) { return stored_nibbles("w", {2, 2}, "\xE1\x87", is_signed); };
  const std::string settings = stored("s", reals({1, 2}, {1, 10})) + stored_nibbles("z", {1, 2}, "\xF1", true);
  const std::string blocks = integer("axis", 0) + integer("block_size", 2);
  const Tensor x = list({1});
  CHECK(close(result_of(weights(true) + settings + node("DequantizeLinear", {"w", "s", "z"}, {"y"}, blocks), x),
              reals({2, 2}, {0, -10, 6, -70})));
  CHECK(close(result_of(weights(false) + settings + node("DequantizeLinear", {"w", "s"}, {"y"}, blocks), x),
              reals({2, 2}, {1, 140, 7, 80})));
  CHECK(close(result_of(stored_nibbles("w", {3}, "\xE1\x07", true) + node("Cast", {"w"}, {"y"}, integer("to", 1)), x),
              reals({3}, {1, -2, 7})));
  const std::string gathered =
      stored("s", reals({2, 1}, {1, 10})) +
      node("com.microsoft.GatherBlockQuantized", {"w", "x", "s"}, {"y"}, integer("block_size", 16));
  CHECK(close(result_of(weights(true) + gathered, x), reals({1, 2}, {70, -80})));
  CHECK(close(result_of(stored("w", codes_of({2, 1}, {0xE1, 0x87})) + gathered, x), reals({1, 2}, {-10, 0})));
  CHECK(close(
      result_of(stored("s", Tensor::scalar(1.0F)) + stored_nibbles("z", {}, "\x01", true) +
                    node("QuantizeLinear", {"x", "s", "z"}, {"q"}) + node("DequantizeLinear", {"q", "s", "z"}, {"y"}),
                reals({3}, {-20, 2.2F, 20})),
      reals({3}, {-9, 2, 6})));
  CHECK_THROWS_WITH(result_of(stored_nibbles("w", {5}, "\xE1", true) + node("Identity", {"w"}, {"y"}), x),
                    says("needs 3 bytes"));
}

TEST_CASE("dynamically quantised products run on bytes, and have a gradient") {
  const Graph graph =
      open(model(input("x", float32, {1, 2}) + stored("w", codes_of({2, 2}, {1, -2, 3, 4}, int8)) +
                 stored("s", reals({2}, {1, 0.5})) + stored("z", codes_of({2}, {0, 2}, int8)) +
                 stored("b", reals({2}, {0.25, 0})) +
                 node("com.microsoft.DynamicQuantizeMatMul", {"x", "w", "s", "z", "b"}, {"y"}) + output("y")));
  const Tensor x = reals({1, 2}, {-55, 200});
  CHECK(close(run(graph, {x}), reals({1, 2}, {545.25, 310})));
  CHECK(close(eval(grad(graph["y"], graph["x"]), {{graph["x"], x}}), reals({1, 2}, {-1, 4})));
  CHECK_THAT(compile({graph["x"]}, graph.outputs()).describe_graph({x.type()}, "lower"),
             says("integer_matmul") && !says(" matmul"));
  CHECK(parameter_names(graph) == Names{"b"});
}

TEST_CASE("QLinear ops are the standard's between codes") {
  const std::string settings =
      stored("s", Tensor::scalar(0.5F)) + stored("z", codes_of({}, {10})) + stored("fine", Tensor::scalar(0.01F));
  const Tensor x = codes_of({1, 2}, {2, 14});
  const auto gives = [&](const std::string& op, const Names& inputs, const Sizes& expected,
                         const std::string& more = {}) {
    return result_of(settings + node("com.microsoft." + op, inputs, {"y"}, more), x).to_vector<std::int64_t>() ==
           expected;
  };
  CHECK(gives("QLinearAdd", {"x", "s", "z", "x", "s", "z", "s", "z"}, {0, 18}));
  CHECK(gives("QLinearMul", {"x", "s", "z", "x", "s", "z", "s"}, {32, 8}));
  CHECK(gives("QLinearLeakyRelu", {"x", "s", "z", "s", "z"}, {8, 14}, real("alpha", 0.25)));
  CHECK(gives("QLinearSigmoid", {"x", "s", "z", "fine"}, {2, 88}));
  CHECK(gives("QLinearSoftmax", {"x", "s", "z", "fine"}, {0, 100}, integer("opset", 13)));
  CHECK(gives("QLinearConcat", {"s", "z", "x", "s", "z", "x", "fine", "z"}, {2, 14, 10, 10}, integer("axis", 1)));
  CHECK(gives("QGemm", {"x", "s", "z", "x", "s", "z", "", "s", "z"}, {50}, integer("transB", 1)));
}

}  // namespace
}  // namespace dodiff::testing
