// Large tensors: reading them straight from the file, and writing them as external data.
#include <filesystem>

#include "dodiff/dodiff.hpp"
#include "formats/file/descriptor.hpp"
#include "formats/onnx/imported.hpp"
#include "platform/paths.hpp"

namespace dodiff::testing {
namespace {

namespace fs = std::filesystem;

constexpr ExportOptions kExternal{.max_inline_bytes = 1000};

// A parameter, a constant that is large enough to be mapped, and a small bias.
Graph weighty(std::int64_t seed) {
  const Graph graph;
  const Variable h =
      matmul(graph.placeholder("x", float32, {1, 33}), graph.parameter("w", Tensor::normal(float32, {33, 513}, seed)));
  const Variable y = matmul(h, graph.constant("frozen", Tensor::normal(float32, {513, 513}, seed + 1)));
  graph.set_outputs({(y + graph.parameter("b", Tensor::full(float32, {1}, 2))).named("y")});
  return graph;
}

bool has_weights_of(const Graph& graph, std::int64_t seed) {
  return same_bits(graph["w"].value(), Tensor::normal(float32, {33, 513}, seed)) &&
         same_bits(graph["frozen"].value(), Tensor::normal(float32, {513, 513}, seed + 1));
}

TEST_CASE("a model's outline leaves its large tensors in the file") {
  const ScratchFolder folder;
  const std::string path = folder.write("model.onnx", to_onnx(weighty(1)));
  CHECK(OnnxOutline(open_for_reading(path)).bytes().size() < 1000);
  CHECK(has_weights_of(load(path), 1));

  const Tensor table = Tensor::normal(float32, {2000}, 1);
  const std::string bytes(static_cast<const char*>(table.bytes()), table.byte_count());
  const auto with_tensor = [&](const std::string& fields) {
    const std::string tensor = field(5, field(1, 2000) + field(8, "t") + fields);
    return load_onnx(folder.write("other.onnx", model(tensor + node("Identity", {"t"}, {"y"}) + output("y"))))["t"]
        .value();
  };
  CHECK(same_bits(with_tensor(field(4, bytes) + field(2, 1)), table));
  CHECK(same_bits(with_tensor(field(2, 1) + field(4, bytes.substr(0, 6000)) + field(4, bytes.substr(6000))), table));
  CHECK(identical(with_tensor(field(1, 3) + field(2, 9) + field(9, std::string(6000, '\7'))),
                  Tensor::full(boolean, {2000, 3}, 1)));
  CHECK_THROWS_WITH(with_tensor(field(2, 11) + field(9, bytes)), says("needs 16000 bytes, but has 8000"));
  CHECK_THROWS_WITH(with_tensor(field(2, 1) + field(OnnxOutline::kElementsField, std::int64_t{0})), says("damaged"));
  CHECK_THROWS_WITH(load(folder.write("cut.onnx", folder.read("model.onnx").substr(0, 500'000))), says("truncated"));
}

TEST_CASE("a loaded model does not depend on its files") {
  for (const bool is_external : {false, true}) {
    const ScratchFolder folder;
    save_onnx(weighty(1), folder.path("model.onnx"), is_external ? kExternal : ExportOptions());
    const Graph loaded = load(folder.path("model.onnx"));
    for (const std::string& name : folder.names()) fs::resize_file(folder.path(name), 0);
    CHECK(has_weights_of(loaded, 1));
  }
}

TEST_CASE("external data replaces that of the earlier save, and no other file") {
  const ScratchFolder folder;
  const std::string path = folder.path("model.onnx");
  folder.write("model.onnx.data", "someone else's");
  save_onnx(weighty(1), path, kExternal);
  CHECK(fs::file_size(path) < 1000);
  CHECK(has_weights_of(load(path), 1));
  const std::string first = weights_files(path).at(0);

  // A copy of the model keeps the data alive.
  fs::copy_file(path, folder.path("backup"));
  save_onnx(weighty(3), path, kExternal);
  CHECK(has_weights_of(load(path), 3));
  CHECK(has_weights_of(load(folder.path("backup")), 1));
  save_onnx(load(path), path, kExternal);
  save_onnx(weighty(5), path, kExternal);
  CHECK(has_weights_of(load(path), 5));
  CHECK(folder.names().size() == 5);

  const Graph refused = weighty(7);
  refused.set_outputs({cholesky(refused["frozen"])});
  CHECK_THROWS_WITH(check_onnx_export(refused), says("cholesky"));
  CHECK_THROWS_WITH(save_onnx(refused, path, kExternal), says("cholesky"));
  CHECK_THROWS_WITH(save_onnx(weighty(7), path, {.max_inline_bytes = -1}), says("max_inline_bytes"));
  CHECK(has_weights_of(load(path), 5));

  save_onnx(weighty(7), path);
  CHECK(weights_files(path).empty());
  CHECK(folder.names() == Names{"backup", std::string(platform::file_name(first)), "model.onnx", "model.onnx.data"});
}

TEST_CASE("saving over a model leaves the external data that another tool wrote") {
  const ScratchFolder folder;
  folder.write("weights.bin", std::string(8, '\0'));
  const std::string path =
      folder.write("model.onnx", model(external("t", "weights.bin") + node("Identity", {"t"}, {"y"}) + output("y")));
  save_onnx(weighty(1), path, kExternal);
  CHECK(folder.read("weights.bin").size() == 8);
}

}  // namespace
}  // namespace dodiff::testing
