// Models that were exported in training mode.
#include "dodiff/dodiff.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

// A batch norm of one channel. Its stored variance is the tensor of that name.
Graph normalizing(bool trains, const std::string& variance = "variance") {
  return open(model(input("x", float32, {"batch", 1}) + stored("scale", ones({1})) + stored("bias", reals({1}, {0})) +
                    stored("mean", reals({1}, {0})) + stored("variance", ones({1})) +
                    node("BatchNormalization", {"x", "scale", "bias", "mean", variance}, {"y"},
                         integer("training_mode", trains ? 1 : 0) + real("momentum", 0.25) + real("epsilon", 0)) +
                    output("y")));
}

void train_once(const Graph& graph, const Tensor& x) {
  const Variable loss = sum(graph["y"]);
  compile({graph["x"]}, {loss}, SGD{.lr = 0}.minimize(loss))(x);
}

TEST_CASE("a batch norm in training mode learns its statistics, and predicts by them once its mode is reset") {
  const Graph imported = normalizing(true, GENERATE("variance", "scale"));
  const Tensor x = reals({2, 1}, {1, 7});
  for (const Graph& graph : {converted(imported, "a.json"), converted(imported, "a.onnx"), imported}) {
    CHECK(close(run(graph, {x}), reals({2, 1}, {-1, 1})));
    train_once(graph, x);
    CHECK(close(graph["mean"].value(), reals({1}, {3})));
    CHECK(close(graph["scale"].value(), ones({1})));
    reset_modes(graph);
    CHECK(close(run(graph, {reals({1, 1}, {10})}), reals({1, 1}, {2.6457513F})));
  }
}

TEST_CASE("before opset 14, a batch norm in training mode also gives the batch's statistics") {
  const Graph graph =
      open(model(input("x", float32, {"batch", 1}) + stored("scale", ones({1})) + stored("bias", reals({1}, {0})) +
                     stored("mean", reals({1}, {0})) + stored("variance", ones({1})) +
                     node("BatchNormalization", {"x", "scale", "bias", "mean", "variance"},
                          {"y", "new_mean", "new_variance", "saved_mean", "saved_variance"},
                          real("momentum", 0.25) + real("epsilon", 0)) +
                     output("y"),
                 13));
  const Tensor x = reals({2, 1}, {1, 7});
  CHECK(close(eval(graph["saved_mean"], {{graph["x"], x}}), reals({1}, {4})));
  CHECK(close(eval(graph["saved_variance"], {{graph["x"], x}}), reals({1}, {9})));
  train_once(graph, x);
  reset_modes(graph);
  CHECK(close(run(graph, {reals({1, 1}, {10})}), reals({1, 1}, {2.6457513F})));
}

TEST_CASE("a batch norm in inference mode keeps its statistics in training") {
  const Graph graph = normalizing(false);
  const Tensor x = reals({2, 1}, {1, 7});
  const Variable loss = sum(graph["y"]);
  CHECK(close(compile({graph["x"]}, {graph["y"]}, SGD{.lr = 0}.minimize(loss))(x)[0], x));
  CHECK(close(run(graph, {x}), x));
}

TEST_CASE("dropout in training mode drops until its mode is reset") {
  const Graph imported = open(model(input("x", float32, {200}) + literal("rate", Tensor::scalar(0.5F)) +
                                    literal("yes", Tensor::scalar(true)) +
                                    node("Dropout", {"x", "rate", "yes"}, {"y", "mask"}) + output("y")));
  const Tensor x = ones({200});
  const Results both = compile({imported["x"]}, {imported["y"], cast(imported["mask"], float32) * 2})(x);
  CHECK(same_bits(both[0], both[1]));
  for (const Graph& graph : {converted(imported, "a.json"), converted(imported, "a.onnx"), imported}) {
    CHECK(eval(min(graph["y"]), {{graph["x"], x}}).item<float>() == 0);
    reset_modes(graph);
    CHECK(same_bits(run(graph, {x}), x));
  }
}

TEST_CASE("the mode of a layer can be set in branches that differ in rank") {
  const std::string dropping = node("Dropout", {"x", "rate", "yes"}, {"a"}) + output("a");
  const std::string flat = node("Flatten", {"x"}, {"b"}) + output("b");
  const Graph graph = open(
      model(input("c", boolean, {}) + input("x", float32, {200}) + literal("rate", Tensor::scalar(0.5F)) +
            literal("yes", Tensor::scalar(true)) +
            node("If", {"c"}, {"y"}, subgraph("then_branch", dropping) + subgraph("else_branch", flat)) + output("y")));
  CHECK(same_bits(eval(inference_mode(graph["y"]), {{graph["c"], Tensor::scalar(true)}, {graph["x"], ones({200})}}),
                  ones({200})));
}

}  // namespace
}  // namespace dodiff::testing
