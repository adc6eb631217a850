#include <filesystem>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "formats/onnx/model_writer.hpp"
#include "formats/tensorflow/graph_writer.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing::tensorflow {
namespace {

namespace fs = std::filesystem;

Tensor ints(const Sizes& values) { return Tensor({std::ssize(values)}, values).cast(int32); }

TEST_CASE("a short list of elements repeats its last, and none means zeros", "[tensorflow]") {
  const auto value = [](DType dtype, const std::string& elements) {
    return eval(loaded(constant("c", {dtype, {3}}, elements))["c"]);
  };
  const auto element = [](std::uint32_t number, std::int64_t integer) { return field(number, integer); };
  CHECK(same_bits(value(int32, element(7, 4) + element(7, -5)), ints({4, -5, -5})));
  CHECK(same_bits(value(int64, element(10, 7)), ints({7, 7, 7}).cast(int64)));
  CHECK(same_bits(value(boolean, element(11, 0) + element(11, 1)), ints({0, 1, 1}).cast(boolean)));
  CHECK(same_bits(value(float16, element(13, 0x4000)), ints({2, 2, 2}).cast(float16)));
  CHECK(same_bits(eval(loaded(constant("c", {int32, {7}}, element(7, 4) + element(7, 5)))["c"]),
                  ints({4, 5, 5, 5, 5, 5, 5})));
  CHECK(same_bits(value(float64, ""), Tensor::zeros(float64, {3})));
  CHECK_THROWS_WITH(value(float32, field(4, "1234")), says("Const \"c\"") && says("12 bytes"));
  for (const std::string& elements : {std::string(), element(7, 4)}) {
    CHECK_THROWS_WITH(loaded(constant("c", {int32, {1 << 30}}, elements)), says("not stored in full"));
  }
}

TEST_CASE("abridged tensors share one limit, and those that are needed come first", "[tensorflow]") {
  const std::string graph = constant("a", {float32, {1 << 26}}, "") + constant("b", {float32, {2}}, "");
  CHECK_THROWS_WITH(loaded(graph), says("not stored in full") && says("together"));
  CHECK(same_bits(loaded(graph, {.outputs = {"b"}})["b"].value(), Tensor::zeros(float32, {2})));
}

TEST_CASE("only the elements that a tensor leaves out count towards the limit", "[tensorflow]") {
  const std::string nearly_all = constant("a", {int32, {(1 << 26) - 1}}, "");
  const Graph graph = loaded(nearly_all + constant("b", {int32, {3}}, field(7, 4) + field(7, 5)));
  CHECK(same_bits(graph["b"].value(), ints({4, 5, 5})));
}

TEST_CASE("nodes come in any order, and control inputs need no support", "[tensorflow]") {
  const Graph graph = loaded(node("y", "Sub", {"parts:1", "parts:0", "^check"}) + node("check", "Assert", {"x"}) +
                             node("parts", "Unpack", {"x"}, {{"num", 2}}) + constant("x", ints({3, 10})));
  REQUIRE(are_same(graph.outputs(), {graph["y"]}));
  CHECK(eval(graph["y"]).item<int>() == 7);
  CHECK(eval(graph["parts:1"]).item<int>() == 10);
}

TEST_CASE("one error lists the unsupported ops, unless they are fed past", "[tensorflow]") {
  const std::string graph = placeholder("wav", float32, {}) + node("a", "DecodeWav", {"wav"}) +
                            node("b", "Mfcc", {"a"}) + node("y", "Neg", {"b"});
  CHECK_THROWS_WITH(loaded(graph), says("model.pb") && says("DecodeWav") && says("Mfcc"));
  const Graph rest = loaded(graph, {.inputs = {{"b:0", {int32, {2}}}}});
  CHECK(same_bits(eval(rest["y"], {{rest["b:0"], ints({1, 2})}}), ints({-1, -2})));
}

TEST_CASE("open sizes get names, and unknown ranks wait for the inputs", "[tensorflow]") {
  const Graph graph = loaded(
      placeholder("x", int32, Shape::unknown_rank()) + placeholder("in/z", int32, Dims(2, Dim::unknown())) +
      constant("zero", ints({0}).reshaped({})) + constant("one", ints({1}).reshaped({})) + node("rank", "Rank", {"x"}) +
      node("axes", "Range", {"zero", "rank", "one"}) + node("y", "Sum", {"x", "axes"}));
  CHECK(graph["in/z"].shape() == Shape{"batch", "size_in_z_1"});
  for (const Tensor& x : {ints({5}).reshaped({}), ints({2, 3}).reshaped({1, 2})})
    CHECK(eval(graph["y"], {{graph["x"], x}}).item<int>() == 5);
}

TEST_CASE("a default gives way to a feed", "[tensorflow]") {
  const Graph graph =
      loaded(constant("usual", ints({1})) + node("x", "PlaceholderWithDefault", {"usual"}) + node("y", "Neg", {"x"}));
  CHECK(eval(graph["y"]).item<int>() == -1);
  CHECK(eval(graph["y"], {{graph["x"], ints({4})}}).item<int>() == -4);
}

TEST_CASE("a bad GraphDef gets a message that says what is wrong", "[tensorflow]") {
  const std::string whole = constant("x", ints({1, 2})) + node("y", "Neg", {"x"});
  CHECK_THROWS_WITH(loaded(whole.substr(0, whole.size() - 2)), says("truncated"));
  CHECK_THROWS_WITH(loaded("version https://git-lfs.github.com/spec/v1\n"), says("Git LFS"));
  CHECK_THROWS_WITH(loaded(node("y", "Neg", {"x"})), says("no node \"x\""));
  CHECK_THROWS_WITH(loaded(whole + whole), says("two nodes"));
  CHECK_THROWS_WITH(loaded(whole + node("z", "Neg", {"y:1"})), says("no result 1"));
  CHECK_THROWS_WITH(loaded(whole + node("z", "Cast", {"y"})), says("\"DstT\" is missing"));
  CHECK_THROWS_WITH(loaded(node("a", "Neg", {"a"}) + node("y", "Neg", {"a"})), says("from itself"));
  CHECK_THROWS_WITH(loaded(node("w", "VariableV2") + node("y", "Neg", {"w"})), says("not frozen"));
  CHECK_THROWS_WITH(loaded(whole, {.outputs = {"z"}}), says("no node named \"z\""));
}

void check_results(const Graph& graph, const NamedTensors& inputs, const NamedTensors& expected, bool differentiate) {
  graph.verify();
  Feeds feeds;
  Variables fed;
  std::vector<Tensor> values;
  for (const auto& [name, value] : inputs) {
    feeds.push_back({graph[name], value});
    fed.push_back(graph[name]);
    values.push_back(value);
  }
  for (const auto& [name, value] : expected) {
    CHECK(close(eval(graph[name], feeds).cast(value.dtype()), value, 1e-4));
    CHECK(close(compile(fed, {graph[name]})(values)[0].cast(value.dtype()), value, 1e-4));
    // A graph without weights is differentiated by its inputs. Some graphs have neither, and compute a constant.
    Variables xs = graph.parameters().empty() ? fed : graph.parameters();
    std::erase_if(xs, [](const Variable& x) { return !is_floating(x.dtype()); });
    if (!differentiate || xs.empty()) continue;
    const GradientCheck check = check_gradients(graph[name], xs, feeds, {.max_elements = 1});
    INFO(to_string(check));
    CHECK(check.passed);
  }
}

TEST_CASE("the corpus's TensorFlow graphs match their references, differentiate and export", "[corpus]") {
  const fs::path models = corpus_folder("tensorflow");
  if (models.empty()) return;
  const ScratchFolder scratch;
  for (const fs::directory_entry& entry : fs::directory_iterator(models)) {
    const fs::path& folder = entry.path();
    INFO(folder);
    const NamedTensors inputs =
        fs::exists(folder / "inputs.safetensors") ? load_safetensors(folder / "inputs.safetensors") : NamedTensors();
    const NamedTensors expected = load_safetensors(folder / "expected.safetensors");
    ImportOptions options;
    for (const auto& [name, value] : inputs) options.inputs[name] = value.type();
    for (const auto& [name, value] : expected) options.outputs.push_back(name);
    CHECK_NOTHROW([&] {
      const Graph graph = load_tensorflow(folder / "model.pb", options);
      check_results(graph, inputs, expected, true);
      save_onnx(graph, scratch.path("model.onnx"));
      check_results(load_onnx(scratch.path("model.onnx")), inputs, expected, false);
    }());
  }
}

TEST_CASE("the corpus's TensorFlow weights are parameters, and its statistics are not", "[corpus]") {
  const fs::path models = corpus_folder("tensorflow");
  if (models.empty()) return;
  for (const char* model :
       {"batchnorm__rank4_nhwc_batch2_sz5_fused", "batchnorm__rank4_nchw_batch3_sz5_fused_m50_e01"}) {
    const Graph graph = load(models / model / "model.pb");
    for (const std::string name : {"gamma", "beta", "moving_mean", "moving_variance"}) {
      CHECK((graph["batch_normalization/" + name].kind() == VariableKind::parameter) != name.starts_with("moving"));
    }
  }
  CHECK(load(models / "espcn_x2" / "model.pb").parameters().size() == 6);
}

}  // namespace
}  // namespace dodiff::testing::tensorflow
