// Saves and loads beside copies, other savers, and what killed savers have left.

#include <atomic>
#include <chrono>
#include <filesystem>
#include <list>
#include <thread>

#include "dodiff/error.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "formats/file/staging.hpp"
#include "platform/process.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// One value is in the JSON, and the other in the weights.
Graph model(double value, std::int64_t count = 2000) {
  const Graph graph;
  graph.parameter("large", Tensor::full(float32, {count}, value));
  graph.parameter("small", Tensor::full(float32, {}, value));
  return graph;
}

// -1 if the JSON and the weights are not of one model.
double value_of(const Graph& graph) {
  const auto value = graph["small"].value().item<double>();
  return graph["large"].value().to_vector<double>().back() == value ? value : -1;
}

// Returns how many saves or loads failed. Few values are saved, so that savers often bring the same weights.
int save_and_load(const std::string& path, int seed) {
  int failures = 0;
  for (int round = 0; round < 40; ++round) {
    try {
      if (seed > 0) save(model((seed + round) % 3), path, {.max_inline_elements = round % 7 == 6 ? 2000 : 1});
      for (int again = 0; again < (seed > 0 ? 1 : 20); ++again) failures += value_of(load(path)) < 0 ? 1 : 0;
    } catch (const Error&) {
      ++failures;
    }
  }
  return failures;
}

struct Shared {
  Shared() { save(model(1), path); }

  std::string weights() const {
    for (const std::string& name : folder.names()) {
      if (name.ends_with(".safetensors")) return name;
    }
    return {};
  }

  ScratchFolder folder;
  std::string path = folder.path("model.json");
};

TEST_CASE_METHOD(Shared, "a copy of a graph file keeps its weights, until it is replaced too", "[saving]") {
  const std::string name = GENERATE(as<std::string>{}, "kept.json", "model.json~", ".hidden");
  std::string text = folder.read("model.json");
  // As another program might write it again.
  if (GENERATE(false, true))
    text = "\ufeff {\"$schema\": \"\"," + text.substr(1).replace(text.find("model.") - 1, 1, "\\u006d");
  folder.write(name, text);
  save(model(2), path);
  save(model(3), path);
  CHECK(value_of(load(folder.path(name))) == 1);
  CHECK(folder.names().size() == 4);
  save(model(4), folder.path(name));
  CHECK(folder.names().size() == 4);
}

TEST_CASE_METHOD(Shared, "links, equal weights and other files do not keep replaced weights", "[saving]") {
  const std::string first = weights();
  make_link("model.json", folder.path("latest.json"));
  save(model(1), folder.path("twin.json"));
  folder.write("log.json", R"({"saved": ")" + first + "\"}");
  save(model(2), path);
  CHECK(!fs::exists(folder.path(first)));
  CHECK(value_of(load(folder.path("twin.json"))) == 1);
}

TEST_CASE_METHOD(Shared, "weights stay if the replaced file did not name them, or if a user chose their name",
                 "[saving]") {
  std::string text = folder.read("model.json");
  const std::string first = weights();
  fs::copy_file(folder.path(first), folder.path("base.safetensors"));
  folder.write("model.json", text.replace(text.find(first), first.size(), "base.safetensors"));
  save(model(2), path);
  CHECK(fs::exists(folder.path(first)));
  CHECK(fs::exists(folder.path("base.safetensors")));
}

TEST_CASE_METHOD(Shared, "threads save and load one file at once", "[saving]") {
  std::atomic<int> failures = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) threads.emplace_back([&, seed] { failures += save_and_load(path, seed); });
  for (std::thread& thread : threads) thread.join();
  CHECK(failures == 0);
  CHECK(folder.names().size() == 2);
}

TEST_CASE_METHOD(Shared, "processes save and load one file at once", "[saving]") {
  std::list<Child> children;
  for (int seed = 0; seed < 4; ++seed) children.emplace_back(save_and_load, path, seed);
  for (Child& child : children) CHECK(child.wait() == 0);
  CHECK(folder.names().size() == 2);
}

TEST_CASE_METHOD(Shared, "what killed saves leave does not pile up", "[saving]") {
  const auto save_many = [](const std::string& target, int first) {
    for (int step = 0; step < 1000; ++step) save(model(first + step), target);
    return 0;
  };
  for (int round = 1; round <= 40; ++round) {
    Child child(save_many, path, 1000 * round);
    REQUIRE(child.wait_until([&] { return value_of(load(path)) >= 1000 * round; }));
    std::this_thread::sleep_for(std::chrono::microseconds(370 * round));
    child.kill();
    CHECK(value_of(load(path)) >= 0);
    CHECK(folder.names().size() <= 6);
  }
  save(model(1), path);
  CHECK(folder.names().size() == 2);
}

TEST_CASE_METHOD(Shared, "a save removes the weights that a killed one noted, unless they are in use", "[saving]") {
  const std::string used = weights();
  const std::string orphan = "old.0123456789abcdef.safetensors";
  folder.write(orphan, "");
  folder.write("notes.txt", "");
  FolderLock(path).note({used, orphan, "notes.txt"});
  save(model(2), folder.path("other.json"), {.max_inline_elements = 2000});
  CHECK(folder.names() == Names{used, "model.json", "notes.txt", "other.json"});
}

TEST_CASE("any save removes abandoned temporary files, but not those of a live writer", "[saving]") {
  const ScratchFolder folder;
  StagedFile live(folder.path("live"));
  // Its process number is in use again, as it often is in a container.
  folder.write(".dodiff-" + std::to_string(platform::process_id()) + "-1.tmp", "");
  save_npy(Tensor::scalar(1.0), folder.path("a.npy"));
  live.commit();
  CHECK(folder.names() == Names{"a.npy", "live"});
}

TEST_CASE_METHOD(Shared, "what is loaded is safe from its file being overwritten or cut", "[saving]") {
  save(model(5, 9'000'000), path);
  const std::string name = weights();
  const Graph graph = load(path);
  const Tensor tensor = load_safetensors(folder.path(name)).at("large");
  folder.write(name, std::string(fs::file_size(folder.path(name)), '\0'));
  CHECK(graph["large"].value().values<float>().back() == 5);
  fs::resize_file(folder.path(name), 0);
  CHECK(graph["large"].value().values<float>().back() == 5);
  CHECK(tensor.values<float>().back() == 5);
}

TEST_CASE("an extension may be in any case", "[saving]") {
  const ScratchFolder folder;
  const Graph graph = model(1);
  graph.set_outputs({graph["large"] + graph["small"]});
  save(graph, folder.path("out.ONNX"));
  CHECK(folder.read("out.ONNX").starts_with('\x08'));
  CHECK_THROWS_WITH(load(folder.write("bad.PB", "text")), says("TensorFlow"));
  CHECK(FilePath("a.Csv.GZ").has_extension(".csv.gz"));
  CHECK(!FilePath("gz").has_extension(".gz"));
}

}  // namespace
}  // namespace dodiff::testing
