
#include <filesystem>

#include "dodiff/error.hpp"
#include "dodiff/io.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

namespace fs = std::filesystem;

// Its weights take about 8 kB, and its JSON 30 kB.
Graph model(double value) {
  const Graph g;
  g.parameter("large", Tensor::full(float32, {2000}, value));
  for (int i = 0; i < 10; ++i) g.parameter({}, Tensor::full(float32, {1000}, value));
  return g;
}

struct Saved {
  Saved() { save(model(1), path); }
  bool holds(double value) const { return to_json(load(path)) == to_json(model(value)); }

  ScratchFolder folder;
  std::string path = folder.path("model.json");
};

constexpr int kSaved = 0;
constexpr int kFailed = 1;
constexpr int kKilled = Child::kKilled;

template <bool kKills>
int save_limited(const std::string& path, int bytes) try {
  const FileSizeLimit limit(bytes, kKills);
  save(model(2), path);
  return kSaved;
} catch (const Error&) {
  return kFailed;
}

// Saves in a process that may not write a file of more than `bytes`.
int save_within(const std::string& path, int bytes, int ending) {
  return Child(ending == kKilled ? save_limited<true> : save_limited<false>, path, bytes).wait();
}

TEST_CASE_METHOD(Saved, "large tensors go beside the JSON, and a later save removes the earlier ones") {
  const std::vector<std::string> first = folder.names();
  REQUIRE(first.size() == 2);
  const std::string weights = first[0] == "model.json" ? first[1] : first[0];
  CHECK_THAT(folder.read("model.json"), says(R"("weights": ")" + weights));
  CHECK(load_safetensors(folder.path(weights)).size() == 1);

  save(model(1), path);
  CHECK(folder.names() == first);
  save(model(2), path);
  CHECK(folder.names().size() == 2);
  CHECK(holds(2));
  save(model(3), path, {.max_inline_elements = 2000});
  CHECK(folder.names() == std::vector<std::string>{"model.json"});
  CHECK(holds(3));
}

TEST_CASE_METHOD(Saved, "a save removes no weights but those of the file that it replaces") {
  fs::rename(path, folder.path("best.json"));
  save(model(2), path);
  save(model(3), path);
  CHECK(to_json(load(folder.path("best.json"))) == to_json(model(1)));
}

TEST_CASE_METHOD(Saved, "a save that fails or is killed leaves the earlier file and its weights whole") {
  if (skips(kIsWindows, "Windows has no limit on the size of files, to stand for a full disk")) return;
  const std::vector<std::string> before = folder.names();
  for (const int ending : {kFailed, kKilled}) {
    for (const int bytes : {0, 4000, 20000}) {
      REQUIRE(save_within(path, bytes, ending) == ending);
      CHECK(holds(1));
      if (ending == kFailed) CHECK(folder.names() == before);
    }
  }
  const Graph unwritable = model(2);
  unwritable.placeholder("\xff", float32, {});
  CHECK_THROWS_WITH(save(unwritable, path), says("is not UTF-8"));
  CHECK(holds(1));
  CHECK(save_within(path, 1'000'000, kKilled) == kSaved);
  CHECK(holds(2));
}

TEST_CASE_METHOD(Saved, "a file is saved and loaded through a link") {
  const ScratchFolder other;
  if (!make_link(path, other.path("link.json"))) return;
  save(model(2), other.path("link.json"));
  CHECK(other.names().size() == 1);
  CHECK(holds(2));
  CHECK(to_json(load(other.path("link.json"))) == to_json(model(2)));
}

TEST_CASE("the same weights get the same name on every platform") {
  const ScratchFolder folder;
  save(model(1), folder.path("m.json"));
  CHECK(folder.names() == std::vector<std::string>{"m.6c1d214c8cbd4310.safetensors", "m.json"});
}

TEST_CASE("weights that are missing or do not fit are named") {
  const ScratchFolder folder;
  save_safetensors({{"shared", Tensor::full(float32, {2}, 4)}}, folder.path("w.safetensors"));
  const auto load_with = [&](const std::string& weights, const std::string& members) {
    return load(folder.write("m.json", R"({"format": "dodiff", "version": 1, "weights": ")" + weights +
                                           R"(", "variables": [
      {"name": "a", "kind": "parameter", "dtype": "float32", "shape": [2], "tensor": "shared"},
      {"name": "b", "kind": "parameter", "dtype": "float32", )" +
                                           members + "}]}"));
  };
  const std::string right = R"("shape": [2], "tensor": "shared")";
  const Graph g = load_with("w.safetensors", right);
  g["a"].set_value(Tensor::zeros(float32, {2}));
  CHECK(identical(g["b"].value(), Tensor::full(float32, {2}, 4)));

  CHECK_THROWS_WITH(load_with("absent.safetensors", right), says("absent.safetensors: cannot open it"));
  CHECK_THROWS_WITH(load_with("../w.safetensors", right), says("with no folder"));
  CHECK_THROWS_WITH(load_with("w.safetensors", R"("shape": [2], "tensor": "shard")"), says("did you mean \"shared\"?"));
  CHECK_THROWS_WITH(
      load_with("w.safetensors", R"("shape": [3], "tensor": "shared")"),
      says("m.json: line 3: variable \"b\": it is float32[3], but its tensor in the weights is float32[2]"));
  CHECK_THROWS_WITH(load(folder.path("w.safetensors")), says("it is a safetensors file"));
  CHECK_THROWS_WITH(load(folder.write("empty.json", "")), says("it is empty"));
  CHECK_THROWS_WITH(save(model(1), folder.path("absent/m.json")), says("absent/m.json: "));
  CHECK_THROWS_WITH(save(model(1), folder.path()), says("cannot write it"));
}

}  // namespace
}  // namespace dodiff::testing
