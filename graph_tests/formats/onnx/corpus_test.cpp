// Other people's models, in the folder that DODIFF_CORPUS names.
#include <filesystem>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"

namespace dodiff {
namespace {

namespace fs = std::filesystem;
using testing::close;

// Empty, after saying so, if there is no corpus.
void check_model(const fs::path& folder, const ImportOptions& options) {
  const Graph graph = load(folder / "model.onnx", options);
  graph.verify();
  Feeds feeds;
  Variables inputs;
  std::vector<Tensor> values;
  for (const auto& [name, value] : load_safetensors(folder / "inputs.safetensors")) {
    feeds.push_back({graph[name], value});
    inputs.push_back(graph[name]);
    values.push_back(value);
  }
  for (const auto& [name, expected] : load_safetensors(folder / "expected.safetensors")) {
    CHECK(close(eval(graph[name], feeds), expected, 1e-4));
    CHECK(close(compile(inputs, {graph[name]})(values)[0], expected, 1e-4));
    const GradientCheck check = check_gradients(graph[name], graph.parameters(), feeds, {.max_elements = 1});
    INFO(to_string(check));
    CHECK(check.passed);
  }
}

std::vector<std::string> parameter_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Variable& parameter : graph.parameters()) names.push_back(parameter.name());
  return names;
}

TEST_CASE("the corpus's ONNX models match their references and differentiate", "[corpus]") {
  const fs::path models = testing::corpus_folder("onnx");
  if (models.empty()) return;
  for (const fs::directory_entry& folder : fs::directory_iterator(models)) {
    INFO(folder.path());
    check_model(folder, {.lift_batch = true});
  }
}

TEST_CASE("the corpus's weights are parameters, and its statistics are not", "[corpus]") {
  const fs::path models = testing::corpus_folder("onnx");
  if (models.empty()) return;
  const auto count = [&](const char* name) { return load_onnx(models / name / "model.onnx").parameters().size(); };
  CHECK(count("mnist_cntk") == 6);
  CHECK(count("sine_keras2onnx") == 6);
  for (const char* model : {"mnist_bn_torch20", "go1_policy_tf2onnx"}) {
    for (const std::string& name : parameter_names(load_onnx(models / model / "model.onnx"))) {
      CHECK_THAT(name, !testing::says("running") && !testing::says("sub/y") && !testing::says("truediv"));
    }
  }
}

}  // namespace
}  // namespace dodiff
