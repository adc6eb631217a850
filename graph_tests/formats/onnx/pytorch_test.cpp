// Which tensors of PyTorch's exports are tied, and which are buffers.
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

Graph from_pytorch(const std::string& graph) { return open(model(graph) + field(2, "pytorch")); }

// x times `first`, and then times `second`, which the file gives as an Identity of the first.
Graph twice(const std::string& op, const Tensor& value, const std::string& first, const std::string& second) {
  return from_pytorch(input("x", float32, {1, 2}) + stored(first, value) + node("Identity", {first}, {second}) +
                      node(op, {"x", first}, {"h"}) + node(op, {"h", second}, {"y"}) + output("y"));
}

TEST_CASE("a weight that a scripted module uses twice stays one parameter") {
  const Graph graph = twice("MatMul", reals({2, 2}, {1, 2, 3, 4}), "0.weight", "2.weight");
  REQUIRE(parameter_names(graph) == Names{"0.weight"});
  const Variable slope = grad(graph["y"], graph["0.weight"]);
  CHECK(close(eval(slope, {{graph["x"], reals({1, 2}, {1, 0})}}), reals({2, 2}, {4, 8, 2, 2})));
  CHECK(parameter_names(twice("MatMul", ones({2, 2}), "a.weight", "b.weight")) == Names{"a.weight"});
  CHECK(parameter_names(twice("Mul", reals({2}, {1, 3}), "a.weight", "b.weight")) == Names{"a.weight"});
}

TEST_CASE("parameters that only start out equal stay apart") {
  CHECK(twice("Mul", ones({2}), "a.weight", "b.weight").parameters().size() == 2);
  CHECK(twice("MatMul", Tensor::zeros(float32, {2, 2}), "a.weight", "b.weight").parameters().size() == 2);
  const Tensor drawn = reals({2, 2}, {1, 2, 3, 4});
  const Graph copies = twice("MatMul", drawn, "layers.0.linear1.weight", "layers.1.linear1.weight");
  REQUIRE(copies.parameters().size() == 2);
  const Variable second = copies.parameters()[1];
  compile({}, {}, {{second, second + 1}})();
  CHECK(same_bits(copies.parameters()[0].value(), reals({2, 2}, {1, 2, 3, 4})));

  const auto product = [](const std::string& from, const std::string& by, const std::string& to,
                          const std::string& layer) {
    return node("MatMul", {from, "onnx::" + by}, {to}, field(3, "/encoder/layers." + layer + "/linear1/MatMul"));
  };
  const Graph folded =
      from_pytorch(input("x", float32, {1, 2}) + stored("onnx::a", drawn) + node("Identity", {"onnx::a"}, {"onnx::b"}) +
                   node("Identity", {"onnx::a"}, {"onnx::c"}) + product("x", "a", "g", "0") +
                   product("g", "b", "h", "1") + product("h", "c", "y", "1_1") + output("y"));
  CHECK(parameter_names(folded) == Names{"onnx::a", "onnx::b"});
}

TEST_CASE("an output layer that shares an embedding's table is tied to it again") {
  const auto with_head = [](float last) {
    return from_pytorch(input("x", int64, {1}) + stored("table.weight", reals({3, 2}, {1, 2, 3, 4, 5, 6})) +
                        stored("onnx::MatMul_7", reals({2, 3}, {1, 3, 5, 2, 4, last})) +
                        node("Gather", {"table.weight", "x"}, {"h"}) + node("MatMul", {"h", "onnx::MatMul_7"}, {"y"}) +
                        output("y"));
  };
  CHECK(parameter_names(with_head(6)) == Names{"table.weight"});
  CHECK(close(run(with_head(6), {list({0})}), reals({1, 3}, {5, 11, 17})));
  CHECK(with_head(7).parameters().size() == 2);
}

TEST_CASE("a module's buffers are not trained") {
  const auto is_trained = [](const std::string& op, const std::string& name,
                             const Tensor& value = reals({2, 2}, {1, 2, 3, 4})) {
    const Graph graph =
        from_pytorch(input("x", float32, {2, 2}) + stored("fc.weight", ones({2, 2})) + stored(name, value) +
                     node("MatMul", {"x", "fc.weight"}, {"h"}) + node(op, {"h", name}, {"y"}) + output("y"));
    return graph[name].kind() == VariableKind::parameter;
  };
  for (const char* name : {"pe", "pos_enc", "block.offset", "scale", "norm.std", "fc.weight_mask", "prior"}) {
    INFO(name);
    CHECK(!is_trained("Add", name));
    CHECK(!is_trained("Mul", name));
  }
  for (const char* name : {"fc.bias", "pos_embed", "mask_token", "blocks.0.gamma_1", "norm1.scale", "onnx::Add_3"}) {
    INFO(name);
    CHECK(is_trained("Add", name));
  }
  CHECK(!is_trained("MatMul", "stft.forward_basis"));
  CHECK(is_trained("MatMul", "projection"));
  CHECK(!is_trained("Add", "onnx::Add_3", reals({2, 2}, {0, 1, std::sin(1.0F), std::cos(1.0F)})));
  CHECK(!is_trained("Mul", "attention.bias", reals({2, 2}, {1, 0, 1, 1})));
}

}  // namespace
}  // namespace dodiff::testing
