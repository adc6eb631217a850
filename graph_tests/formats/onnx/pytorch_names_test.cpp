// The names that weights had in PyTorch, before its exporters folded them.
#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

Tensor drawn(const Sizes& shape, std::int64_t seed) { return Tensor::normal(float32, shape, seed); }

std::string labelled(const std::string& op, const Names& inputs, const std::string& result, const std::string& label) {
  return node(op, inputs, {result}, field(3, label));
}

// As the TorchScript exporter writes it. "transformer" is a ModuleDict, which no label names.
Graph scripted() {
  return open(model(input("x", float32, {1, 2}) + stored("transformer.h.0.norm.weight", drawn({2}, 1)) +
                    stored("onnx::MatMul_1", drawn({2, 2}, 2)) + stored("onnx::MatMul_2", drawn({2, 3}, 3)) +
                    stored("onnx::MatMul_3", drawn({3, 4}, 4)) + stored("onnx::MatMul_4", drawn({4, 2}, 5)) +
                    stored("transformer.h.0.att.in_proj_bias", drawn({4}, 6)) + stored("onnx::Mul_5", drawn({2}, 7)) +
                    labelled("Mul", {"x", "transformer.h.0.norm.weight"}, "a", "/h.0/norm/Mul") +
                    labelled("MatMul", {"a", "onnx::MatMul_1"}, "b", "/h.0/q_proj/MatMul") +
                    labelled("MatMul", {"b", "onnx::MatMul_2"}, "c", "/h.0/mlp/mlp.2/mlp.2.0/MatMul") +
                    labelled("MatMul", {"c", "onnx::MatMul_3"}, "d", "/h.0/att/MatMul") +
                    labelled("Add", {"transformer.h.0.att.in_proj_bias", "d"}, "e", "/h.0/att/Add") +
                    labelled("MatMul", {"e", "onnx::MatMul_4"}, "f", "/lm_head/MatMul") +
                    labelled("Mul", {"f", "onnx::Mul_5"}, "y", "/gate/Mul") + output("y")) +
              field(2, "pytorch"));
}

TEST_CASE("a folded weight is found by its module's name, also in copies and saved files") {
  const Graph original = scripted();
  for (const Graph& graph : {original, converted(original, "model.json"), converted(original, "model.onnx"),
                             extract({original["x"]}, {original["y"]})}) {
    CHECK(weight_name(graph["onnx::MatMul_1"]) == "transformer.h.0.q_proj.weight");
    CHECK(weight_name(graph["onnx::MatMul_2"]) == "transformer.h.0.mlp.2.0.weight");
    CHECK(weight_name(graph["onnx::MatMul_3"]) == "transformer.h.0.att.in_proj_weight");
    CHECK(weight_name(graph["onnx::MatMul_4"]) == "lm_head.weight");
    CHECK(weight_name(graph["onnx::Mul_5"]) == "gate/onnx::Mul_5");
    CHECK(parameters_in(graph, "transformer.h.0").size() == 5);
    CHECK(are_same(find_parameters(graph, {"q_proj"}), {graph["onnx::MatMul_1"]}));
  }
  const Graph outer;
  const auto scope = outer.scope("teacher");
  splice(outer, original);
  CHECK(weight_name(outer["teacher/onnx::MatMul_4"]) == "teacher/lm_head.weight");
  CHECK(add_adapters(original, {"q_proj"})[0].name() == "transformer.h.0.q_proj.lora_A.weight");
}

TEST_CASE("the newer exporter's note names a folded weight") {
  const std::string note = field(4, field(1, "pkg.onnxscript.optimizer.folded_from") + field(2, "['net.fc.weight']"));
  const Graph graph =
      open(model(input("x", float32, {1, 2}) + stored("val_0", drawn({2, 3}, 1)) + field(13, field(1, "val_0") + note) +
                 labelled("MatMul", {"x", "val_0"}, "y", "node_linear") + output("y")) +
           field(2, "pytorch"));
  CHECK(weight_name(graph["val_0"]) == "net.fc.weight");
}

TEST_CASE("a transposed weight is saved and loaded as PyTorch has it") {
  const ScratchFolder folder;
  const Graph graph = scripted();
  load_weights(graph, NamedTensors{{"transformer.h.0.q_proj.weight", reals({2, 2}, {1, 2, 3, 4})}},
               {.allow_missing = true});
  CHECK(same_bits(graph["onnx::MatMul_1"].value(), reals({2, 2}, {1, 3, 2, 4})));
  save_weights(graph, folder.path("weights.safetensors"));
  const NamedTensors saved = load_safetensors(folder.path("weights.safetensors"));
  CHECK(same_bits(saved.at("transformer.h.0.q_proj.weight"), reals({2, 2}, {1, 2, 3, 4})));
  CHECK(saved.at("lm_head.weight").shape() == Sizes{2, 4});
}

}  // namespace
}  // namespace dodiff::testing
