// What cross_entropy makes of a model's output.
#include <cmath>

#include "cli/project.hpp"
#include "dodiff/dodiff.hpp"
#include "formats/onnx/model_writer.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

using Head = std::function<Variable(const Variable&)>;

// The input is constant, and the labels are 80 to 20.
struct SkewedProject : TableProject {
  SkewedProject() {
    std::string text = "a,kind\n";
    for (int row = 0; row < 20; ++row) text += row % 5 == 0 ? "1,rare\n" : "1,common\n";
    folder.write("skewed.csv", text);
    folder.write("one.csv", "a\n1\n");
  }

  // The layer starts at `start`, whatever its input.
  void save_head(std::int64_t width, const Head& head, double start = 0) const {
    const auto build = [&](const Variable& x) {
      const Graph graph = x.graph();
      return head(matmul(x, graph.parameter("w", Tensor::zeros(float32, {1, width}))) +
                  graph.parameter("b", Tensor::full(float32, {width}, start)));
    };
    save_model("model.json", build, {"batch", 1});
  }

  std::vector<double> trained(const std::string& model = "model.json") const {
    succeeds("train " + model + kOptions);
    CHECK_THAT(succeeds("run out.json --data one.csv").output, says("\ncommon,"));
    return predictions("out.json --data one.csv");
  }

  static inline const std::string kOptions =
      " --data skewed.csv --label kind --loss cross_entropy --lr 0.03 --epochs 200 --threads 1 -o out.json";
};

auto is_near(const std::vector<double>& expected) { return Catch::Matchers::Approx(expected).margin(5e-3); }

Variable spelled_softmax(const Variable& z) { return exp(z) / reshape(sum(exp(z), 1), {-1, 1}); }

TEST_CASE_METHOD(SkewedProject, "probabilities are not squashed again, however they are spelled", "[scores]") {
  const std::map<std::string, std::pair<std::int64_t, Head>> heads{
      {"cast", {2, [](const Variable& z) { return cast(softmax(z), float64); }}},
      {"half", {2, [](const Variable& z) { return reshape(identity(cast(softmax(z), float16)), {-1, 1, 2}); }}},
      {"spelled", {2, spelled_softmax}},
      {"exp of log", {2, [](const Variable& z) { return exp(log_softmax(z)); }}},
      {"transposed", {2, [](const Variable& z) { return transpose(softmax(transpose(z), 0)); }}},
      {"smoothed", {2, [](const Variable& z) { return 0.9 * softmax(z) + 0.05; }}},
      {"ensemble", {2, [](const Variable& z) { return (softmax(z) + softmax(2 * z)) / 2; }}},
      {"sigmoids", {2, [](const Variable& z) { return sigmoid(z); }}},
      {"spelled sigmoids", {2, [](const Variable& z) { return 1 / (1 + exp(z)); }}},
      {"pair", {1, [](const Variable& z) { return concatenate({1 - sigmoid(z), sigmoid(z)}, 1); }}},
      {"branch",
       {2,
        [](const Variable& z) {
          return cond(sum(z) < 1e30, [&] { return softmax(z); }, [&] { return softmax(-z); });
        }}},
  };
  for (const auto& [name, head] : heads) {
    INFO(name);
    save_head(head.first, head.second);
    CHECK_THAT(trained(), is_near({0.8, 0.2}));
  }
  save_head(2, [](const Variable& z) { return softmax(z) * 100; });
  CHECK(trained()[0] == Approx(80).margin(0.5));
  save_head(2, [](const Variable& z) { return log_softmax(z); });
  CHECK(std::exp(trained()[0]) == Approx(0.8).margin(5e-3));
}

TEST_CASE_METHOD(SkewedProject, "one probability serves two classes", "[scores]") {
  for (const Head& head : std::vector<Head>{[](const Variable& z) { return cast(sigmoid(z), float64); },
                                            [](const Variable& z) { return 1 / (1 + exp(-z)); },
                                            [](const Variable& z) { return (tanh(z) + 1) / 2; },
                                            [](const Variable& z) { return hard_sigmoid(z); }}) {
    save_head(1, head);
    CHECK_THAT(trained(), is_near({0.2}));
  }
  // A file that does not give the threshold is probed for it.
  const Graph graph = load(folder.path("out.json"));
  Metadata metadata = graph.metadata();
  REQUIRE(metadata.erase("threshold") == 1);
  graph.set_metadata(metadata);
  save(graph, folder.path("out.json"));
  CHECK_THAT(succeeds("run out.json --data one.csv").output, says("\ncommon,"));

  save_head(1, [](const Variable& z) { return log_sigmoid(z); });
  CHECK(std::exp(trained()[0]) == Approx(0.2).margin(5e-3));
}

TEST_CASE_METHOD(SkewedProject, "logits that start out like probabilities stay logits", "[scores]") {
  for (const Head& head :
       std::vector<Head>{[](const Variable& z) { return z; }, [](const Variable& z) { return cast(z / 2, float64); }}) {
    save_head(2, head, 0.5);
    const std::vector<double> logits = trained();
    CHECK(logits[0] - logits[1] == Approx(std::log(4)).margin(0.02));
    save_head(1, head, 0.5);
    CHECK(trained()[0] == Approx(-std::log(4)).margin(0.02));
  }
}

TEST_CASE_METHOD(SkewedProject, "an imported softmax is found behind an epsilon that became a parameter", "[scores]") {
  const std::string graph =
      input("x", float32, {"n", 1}) + stored("w", Tensor::zeros(float32, {1, 2})) +
      stored("ones", Tensor::full(float32, {2, 1}, 1)) + stored("epsilon", Tensor::full(float32, {1}, 1e-9)) +
      node("MatMul", {"x", "w"}, {"z"}) + node("Exp", {"z"}, {"e"}) + node("MatMul", {"e", "ones"}, {"total"}) +
      node("Add", {"total", "epsilon"}, {"safe"}) + node("Div", {"e", "safe"}, {"y"}) + output("y");
  folder.write("model.onnx", model(graph));
  CHECK_THAT(trained("model.onnx"), is_near({0.8, 0.2}));
}

TEST_CASE_METHOD(SkewedProject, "an output that is neither logits nor probabilities is refused", "[scores]") {
  save_head(2, [](const Variable& z) { return softmax(z, 0); });
  fails(1, "train model.json" + kOptions, "its softmax has the wrong axis");
  save_head(1, [](const Variable& z) { return softmax(z); });
  fails(1, "train model.json" + kOptions, "is always 1");
  save_head(1, [](const Variable& z) { return 100 * sigmoid(z); });
  fails(1, "train model.json" + kOptions, "never changes its sign");
  save_head(3, [](const Variable& z) {
    return matmul(softmax(z), z.graph().parameter("merge", Tensor({3, 2}, std::vector<float>{1, 0, 1, 0, 0, 1})));
  });
  fails(1, "train model.json" + kOptions, "the weights behind its softmax");
}

TEST_CASE_METHOD(TableProject, "a model that was exported in training mode predicts in inference mode", "[modes]") {
  const auto two = [](double value) { return Tensor::full(float32, {2}, value); };
  const std::string graph = input("x", float32, {"n", 2}) + stored("w", Tensor::uniform(float32, {2, 2}, 1)) +
                            stored("scale", two(1)) + stored("bias", two(0)) + stored("mean", two(0)) +
                            stored("variance", two(1)) + literal("rate", Tensor::scalar(0.5f)) +
                            literal("on", Tensor::scalar(true)) + node("MatMul", {"x", "w"}, {"h"}) +
                            node("BatchNormalization", {"h", "scale", "bias", "mean", "variance"},
                                 {"normal", "next_mean", "next_variance"}, integer("training_mode", 1)) +
                            node("Dropout", {"normal", "rate", "on"}, {"y"}) + output("y");
  folder.write("model.onnx", model(graph));
  folder.write("one.csv", "a,b\n0.5,1000\n");
  folder.write("many.csv", "a,b\n0.5,1000\n0.5,1000\n0.5,1000\n0.5,1000\n-1,900\n");
  for (const std::string name : {"out.json", "out.onnx"}) {
    succeeds(
        "train model.onnx --data data.csv --label kind --columns a,b --loss cross_entropy --standardize --epochs 3 "
        "-o " +
        name);
    const std::vector<double> alone = predictions(name + " --data one.csv");
    const std::vector<double> together = predictions(name + " --data many.csv");
    for (std::size_t at = 0; at < 8; ++at) CHECK(together[at] == Approx(alone[at % 2]).margin(1e-6));
    CHECK(alone[0] != 0);
  }
}

}  // namespace
}  // namespace dodiff::testing
