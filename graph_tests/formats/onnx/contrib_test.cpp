// The fused ops that ONNX Runtime's tools write. tools/dev/onnx_runtime_cases.py records the results.
#include "formats/onnx/imported.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

std::string contrib_sample(const std::string& ending) {
  return source_path("graph_tests/formats/samples/contrib_ops" + ending);
}

// One query head and one key head of two features. The cache's length is named, and the total is that of a mask.
Graph decoding_step() {
  const std::string attributes = integer("num_heads", 1) + integer("kv_num_heads", 1) + field(7, "com.microsoft");
  return open(model(
      input("x", float32, {1, 1, 2}) + input("past", float32, {1, 1, "past", 2}) + input("last", int32, {1}) +
      input("mask", int64, {"total"}) + node("Size", {"mask"}, {"count"}) +
      node("Cast", {"count"}, {"total"}, integer("to", 6)) +
      node("GroupQueryAttention", {"x", "x", "x", "past", "past", "last", "total"}, {"y", "present"}, attributes) +
      output("y") + output("present")));
}

TEST_CASE("ONNX Runtime's own ops give its results") {
  const Graph graph = load(contrib_sample(".onnx"));
  Variables inputs;
  std::vector<Tensor> values;
  for (const auto& [name, value] : load_safetensors(contrib_sample("_inputs.safetensors"))) {
    inputs.push_back(graph[name]);
    values.push_back(value);
  }
  const auto expected = load_safetensors(contrib_sample("_results.safetensors"));
  const Variables outputs = graph.outputs();
  for (const bool optimize : {false, true}) {
    const std::vector<Tensor> results = compile(inputs, outputs, {}, {.optimize = optimize})(values);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      INFO(outputs[i].name());
      CHECK(close(results[i], expected.at(outputs[i].name()), 2e-5));
    }
  }
}

TEST_CASE("the cache of GroupQueryAttention grows only if it is full") {
  const Graph graph = decoding_step();
  const Function step = compile(graph.placeholders(), graph.outputs());
  const auto decode = [&](std::int64_t capacity, std::int32_t last, std::int64_t total) -> std::vector<Tensor> {
    return step(reals({1, 1, 2}, {0, 0}), ones({1, 1, capacity, 2}), Tensor({1}, std::vector{last}),
                Tensor::zeros(int64, {total}));
  };
  for (const std::int64_t capacity : {299, 300, 400}) {
    const std::vector<Tensor> results = decode(capacity, 299, 300);
    CHECK(close(results[0], Tensor::full(float32, {1, 1, 2}, 299.0 / 300)));
    CHECK(results[1].shape() == Sizes{1, 1, std::max<std::int64_t>(capacity, 300), 2});
  }
  CHECK_THROWS_WITH(decode(299, 300, 300), says("beyond the cache"));
}

}  // namespace
}  // namespace dodiff::testing
