// Names outside ASCII, in paths and inside files, and files that are in use.
#include <filesystem>

#include "dodiff/data.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "formats/file/gzip.hpp"
#include "platform/standard_path.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

Graph model(double value) {
  const Graph graph;
  graph.set_outputs({graph.parameter("w", Tensor::full(float32, {5000}, value)) * 2});
  return graph;
}

float weight_of(const Graph& graph) { return graph["w"].value().values<float>().back(); }

TEST_CASE("a name outside ASCII reaches the disk, the model's own text and messages as it is", "[saving]") {
  const ScratchFolder folder;
  const std::string stem = "ßя数😀";
  const std::filesystem::path start = platform::to_path(folder.path()) / u8"ßя数😀";
  const std::filesystem::path json = std::filesystem::path(start).concat(".json");
  const std::filesystem::path onnx = std::filesystem::path(start).concat(".onnx");
  for (const double value : {1, 2}) {
    save(model(value), json);
    save_onnx(model(value), onnx, {.max_inline_bytes = 0});
  }
  CHECK(folder.names().size() == 4);
  for (const std::string& name : folder.names()) CHECK(name.starts_with(stem + '.'));
  for (const std::string& name : {stem + ".json", stem + ".onnx"}) {
    CHECK(folder.read(name).find(stem + '.') != std::string::npos);
    CHECK(weight_of(load(folder.path(name))) == 2);
    CHECK(std::filesystem::exists(platform::to_path(weights_files(folder.path(name)).at(0))));
  }
  CHECK_THROWS_WITH(load_npy(start), says(stem + ": cannot open it: No such file"));
}

TEST_CASE("a file is saved over the one that its tensors are mapped from", "[saving]") {
  const ScratchFolder folder;
  const std::string path = folder.path("model.json");
  save(model(1), path);
  const Graph mapped = load(path, {.map_weights = true});
  save(mapped, path);
  save(model(2), path);
  CHECK(weight_of(mapped) == 1);
  CHECK(weight_of(load(path)) == 2);

  const std::string tensors = folder.path("a.safetensors");
  save_safetensors({{"a", Tensor::full(float32, {5000}, 3)}}, tensors);
  const NamedTensors held = map_safetensors(tensors);
  save_safetensors({{"b", held.at("a")}}, tensors);
  CHECK(identical(load_safetensors(tensors).at("b"), held.at("a")));
}

TEST_CASE("gzip streams that follow each other are joined, wherever a block of the file ends", "[gzip]") {
  const ScratchFolder folder;
  const std::string first = gzipped("first ");
  // A stream's header may hold a name of any length.
  for (std::size_t size = 65533; size <= 65537; ++size) {
    std::string padded = first;
    padded[3] |= 8;
    padded.insert(10, std::string(size - first.size() - 1, 'x') + '\0');
    const std::string path = folder.write("a.gz", padded + gzipped("") + gzipped("second") + std::string(3, '\0'));
    CHECK(ZippedFile(path).read_some(100) == "first second");
  }
  const std::string plain(3'000'000, 'x');
  CHECK((ZippedFile(folder.write("a", plain)).read_some(4'000'000) == plain));
  CHECK((ZippedFile(folder.write("a", gzipped(plain))).read_some(4'000'000) == plain));
  CHECK(ZippedFile(folder.write("a", "\x1f")).read_some(2) == "\x1f");
}

}  // namespace
}  // namespace dodiff::testing
