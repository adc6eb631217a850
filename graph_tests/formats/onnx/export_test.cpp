// What the op table's round trips do not cover: refusals, files, and which tensors stay trainable.
#include <filesystem>

#include "dodiff/dodiff.hpp"
#include "formats/file/file.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("what ONNX cannot express is refused by name, and the old file stays whole") {
  const ScratchFolder folder;
  const std::string path = folder.write("model.onnx", "the old model");
  const Graph graph;
  const Variable a = graph.placeholder("a", float32, {2, 2});
  const Variable axis = graph.placeholder("axis", int64, {});
  const auto saving = [&](const Variable& y) {
    graph.set_outputs({y});
    save(graph, path);
  };
  CHECK_THROWS_WITH(saving(solve(a, a).named("x")), says("model.onnx") && says("solve \"x\"") && says("\"lu\""));
  CHECK_THROWS_WITH(saving(apply_op("concatenate", {a, a}, {{"axis", axis}})),
                    says("concatenate") && says("\"axis\"") && says("from a variable"));
  const ScanBody factorise = [](const Variables& carries, const Variables& /*slices*/) {
    return ScanResult{.carries = {cholesky(carries[0])}};
  };
  CHECK_THROWS_WITH(saving(scan(factorise, {a}, {a}).carries[0]), says("scan") && says("\"cholesky\""));
  CHECK(read_file(path) == "the old model");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);

  saving(tanh(a).named("y"));
  CHECK(load_onnx(path)["y"].shape() == a.shape());
}

TEST_CASE("an exported model keeps its names, its named sizes and what is frozen") {
  const ScratchFolder folder;
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 2});
  const Variable first = graph.parameter("first", Tensor::uniform(float32, {2, 3}, 1));
  const Variable second = graph.parameter("second", Tensor::uniform(float32, {3, 1}, 2));
  graph.set_outputs({matmul(relu(matmul(x, first)).named("hidden"), second).named("y")});
  freeze(first);
  save_onnx(graph, folder.path("model.onnx"));
  const Graph loaded = load(folder.path("model.onnx"));
  CHECK(loaded["hidden"].shape() == Shape{"batch", 3});
  CHECK(are_same(loaded.parameters(), {loaded["second"]}));
  CHECK(same_bits(loaded["first"].value(), first.value()));
}

TEST_CASE("a resize to no elements is exported") {
  const ScratchFolder folder;
  const Graph graph;
  graph.set_outputs({resize(graph.placeholder("x", float32, {"batch", 4}), Sizes{0}).named("y")});
  save_onnx(graph, folder.path("model.onnx"));
  CHECK(load(folder.path("model.onnx"))["y"].shape()[1] == 0);
}

TEST_CASE("the scale and the bias of a batch norm stay parameters") {
  const DType dtype = GENERATE(float16, float32, float64);
  const DType wide = dtype == float16 ? float32 : dtype;
  const ScratchFolder folder;
  const Graph graph;
  const Variable x = graph.placeholder("x", dtype, {"batch", "channels"});
  const auto values = [&](std::uint64_t seed) { return Tensor::uniform(wide, {3}, seed, 1, 2); };
  const Variable y = batch_norm(x, graph.parameter("scale", values(1)), graph.parameter("bias", values(2)),
                                graph.constant(values(3)), graph.constant(values(4)));
  graph.set_outputs({y.named("y")});
  save_onnx(graph, folder.path("model.onnx"));
  const Graph loaded = load(folder.path("model.onnx"));
  CHECK(loaded.parameters().size() == 2);
  const Tensor batch = Tensor::uniform(dtype, {2, 3}, 5);
  CHECK(close(eval(loaded["y"], {{loaded["x"], batch}}), eval(y, {{x, batch}})));
}

TEST_CASE("a long signal is exported with its resizing, and the gradient of that") {
  // A matrix from each sample to each result would take 150 GB.
  constexpr std::int64_t kSamples = 96000;
  const ScratchFolder folder;
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {kSamples});
  const Variable y = resize(x, Sizes{2 * kSamples}).named("y");
  graph.set_outputs({y, grad(sum(y * y), x).named("slope")});
  save_onnx(graph, folder.path("model.onnx"));
  const Graph loaded = load(folder.path("model.onnx"));
  const Tensor signal = Tensor::uniform(float32, {kSamples}, 1);
  for (const char* name : {"y", "slope"}) {
    CHECK(close(eval(loaded[name], {{loaded["x"], signal}}), eval(graph[name], {{x, signal}})));
  }
}

}  // namespace
}  // namespace dodiff::testing
