// What the backend cases do not cover: files, names, weights, options, and the forms of control flow.
#include <algorithm>
#include <filesystem>
#include <random>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/op.hpp"
#include "formats/file/file.hpp"
#include "formats/onnx/call.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/imported.hpp"
#include "graph/registry.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

std::string dense_layer() {
  return input("x", float32, {1, 2, 2}) + stored("shape", list({1, 4})) + stored("w", reals({4, 1}, {1, 2, 3, 4})) +
         stored("b", reals({1}, {10})) + node("Reshape", {"x", "shape"}, {"flat"}) +
         node("MatMul", {"flat", "w"}, {"h"}) + node("Add", {"h", "b"}, {"y"}) + output("y");
}

TEST_CASE("every record's ONNX name has a converter") {
  for (const OpDef* op : registered_ops()) {
    if (std::ranges::count(user_ops(), op) > 0) continue;
    INFO(op->name << " is " << op->onnx_name);
    Names names = op->other_onnx_names;
    CHECK((names.empty() || !op->onnx_name.empty()));
    if (!op->onnx_name.empty()) names.push_back(op->onnx_name);
    for (const std::string& name : names) {
      CHECK(onnx::converter_for(name) != nullptr);
      CHECK(&op_for_onnx(name) == op);
    }
  }
}

TEST_CASE("load tells a model by its contents, and says what else a file is") {
  const ScratchFolder folder;
  const std::string whole = model(dense_layer());
  CHECK(close(run(load(folder.write("model.bin", whole)), {ones({1, 2, 2})}), reals({1, 1}, {20})));
  CHECK(load(folder.write("graph.onnx", to_json(open(whole)))).contains("h"));
  const auto opening = [&](const std::string& contents) { return load(folder.write("a.onnx", contents)); };
  for (std::size_t length = 1; length < whole.size(); ++length) {
    CHECK_THROWS_WITH(opening(whole.substr(0, length)), says("a.onnx") && says("truncated"));
  }
  CHECK_THROWS_WITH(opening(""), says("empty"));
  CHECK_THROWS_WITH(opening("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), says("Git LFS"));
  CHECK_THROWS_WITH(opening("PK\x03\x04...."), says("zip archive"));
  CHECK_THROWS_WITH(opening("\n\n<!DOCTYPE html>"), says("text"));
  CHECK_THROWS_WITH(opening(field(1, 1) + field(2, "graphs")), says("SavedModel"));
  CHECK_THROWS_WITH(load_onnx(folder.write("a.pb", field(1, field(1, "x") + field(2, "Const")))), says("TensorFlow"));
  CHECK_THROWS_WITH(opening(model(dense_layer(), 27)), says("opset is 27"));
}

TEST_CASE("a damaged model imports or gives an Error") {
  const std::string whole = model(dense_layer());
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): repeatable
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = whole;
    for (int change = 0; change <= trial % 3; ++change)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      open(damaged);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

TEST_CASE("one error lists the unsupported ops that the outputs need") {
  const std::string bytes =
      model(input("x", float32, {2}) + node("Relu", {"x"}, {"a"}) + node("custom.Foo", {"a"}, {"b"}) +
            node("Bar", {"b"}, {"c"}) + node("Bar", {"c"}, {"d"}) + node("Neg", {"d"}, {"y"}) +
            node("Unused", {"x"}, {"z"}) + output("y"));
  CHECK_THROWS_WITH(open(bytes), says("Bar (\"c\" and 1 more), custom.Foo (\"b\")") && !says("Unused"));
  CHECK(close(run(open(bytes, {.outputs = {"a"}}), {reals({2}, {-1, 2})}), reals({2}, {0, 2})));
  const Graph tail = open(bytes, {.inputs = {{"d", {float32, {1}}}}});
  CHECK(close(eval(tail["y"], {{tail["d"], ones({1})}}), reals({1}, {-1})));
  CHECK_THROWS_WITH(open(bytes, {.outputs = {"q"}}), says("no tensor named \"q\""));
}

TEST_CASE("names and named sizes are kept, in any order of the nodes") {
  const Graph graph = open(model(input("x", float32, {"batch", "length", 6}) + node("Reshape", {"x", "target"}, {"y"}) +
                                 node("Shape", {"x"}, {"sizes"}) + literal("first", list({0})) +
                                 literal("two", list({2})) + node("Gather", {"sizes", "first"}, {"n"}) +
                                 node("Gather", {"sizes", "two"}, {"width"}) + node("Div", {"width", "two"}, {"half"}) +
                                 node("Concat", {"n", "first", "two", "half"}, {"target"}, integer("axis", 0)) +
                                 node("Identity", {"y"}, {"same"}) + output("same")));
  CHECK(graph["y"].shape() == Shape{"batch", "length", 2, 3});
  CHECK(graph["half"].kind() == VariableKind::constant);
  CHECK(graph.outputs().front().name() == "same");
  CHECK(run(graph, {ones({4, 5, 6})}).shape() == Sizes{4, 5, 2, 3});
  CHECK_THROWS_WITH(open(model(node("Neg", {"b"}, {"a"}) + node("Neg", {"a"}, {"b"}) + output("a"))), says("cycle"));
}

TEST_CASE("weights become parameters, and statistics and settings do not") {
  const std::string graph = input("x", float32, {1, 2, 1, 1}) + stored("centre", ones({2, 1, 1})) +
                            stored("spread", ones({2, 1, 1})) + stored("gamma", ones({2})) + stored("beta", ones({2})) +
                            stored("mu", ones({2})) + stored("scales", ones({4})) + stored("epsilon", ones({})) +
                            stored("kernel", ones({4})) + stored("gain", ones({2, 1, 1})) +
                            literal("shape", list({2, 2, 1, 1})) + node("Identity", {"gamma"}, {"sigma"}) +
                            node("Sub", {"x", "centre"}, {"a"}) + node("Mul", {"a", "spread"}, {"b"}) +
                            node("BatchNormalization", {"b", "gamma", "beta", "mu", "sigma"}, {"c"}) +
                            node("Resize", {"c", "", "scales"}, {"d"}) + node("Reshape", {"kernel", "shape"}, {"w"}) +
                            node("Conv", {"d", "w"}, {"e"}) + node("Add", {"e", "epsilon"}, {"f"}) +
                            node("Mul", {"f", "gain"}, {"y"}) + output("y");
  const Graph imported = open(model(graph) + field(2, "pytorch"));
  CHECK(parameter_names(imported) == Names{"gamma", "beta", "kernel", "gain"});
  CHECK(imported["sigma"].kind() == VariableKind::constant);
  const std::string fixed = input("x", float32, {2}) + literal("w", ones({2, 2})) + literal("b", ones({2})) +
                            node("MatMul", {"x", "w"}, {"h"}) + node("Add", {"h", "b"}, {"y"}) + output("y");
  CHECK(parameter_names(open(model(fixed))) == Names{"w", "b"});
  CHECK(open(model(fixed) + field(2, "pytorch")).parameters().empty());
  CHECK(parameter_names(open(model(dense_layer()))) == Names{"w", "b"});
}

TEST_CASE("a baked-in batch size is lifted on request, or by an input of another size") {
  const std::string bytes = model(dense_layer());
  CHECK(open(bytes)["x"].shape() == Shape{1, 2, 2});
  const Graph lifted = open(bytes, {.lift_batch = true});
  CHECK(lifted["y"].shape() == Shape{"batch", 1});
  CHECK(close(run(lifted, {ones({2, 2, 2})}), reals({2, 1}, {20, 20})));
  CHECK(run(open(bytes, {.inputs = {{"x", {float32, {3, 2, 2}}}}}), {ones({3, 2, 2})}).shape() == Sizes{3, 1});
  CHECK_THROWS_WITH(open(bytes, {.inputs = {{"x", {float32, {1, 4}}}}}), says("is given float32[1, 4]"));

  const auto reshaping = [](std::int64_t batch, const Sizes& target) {
    return open(
               model(input("x", float32, {batch, 5, 6}) + node("Transpose", {"x"}, {"t"}, integers("perm", {1, 0, 2})) +
                     literal("shape", list(target)) + node("Reshape", {"t", "shape"}, {"y"}) + output("y")),
               {.lift_batch = true})["y"]
        .shape();
  };
  CHECK(reshaping(1, {5, 1, 2, 3}) == Shape{5, "batch", 2, 3});
  CHECK(reshaping(4, {20, 6}) == Shape{Dim("batch") * 5, 6});
  CHECK(reshaping(1, {5, 6}) == Shape{Dim("batch") * 5, 6});
  CHECK(reshaping(1, {5, 2, 3}) == Shape{5, Dim("batch") * 2, 3});
  CHECK_THROWS_WITH(reshaping(1, {1, 30}), says("cannot lift"));

  const std::string merged = input("x", float32, {1, 10, 6}) + node("Flatten", {"x"}, {"rows"}, integer("axis", 2)) +
                             literal("shape", list({-1, 5, 1, 6})) + node("Reshape", {"rows", "shape"}, {"y"}) +
                             output("y");
  CHECK(open(model(merged), {.lift_batch = true})["y"].shape() == Shape{Dim("batch") * 2, 5, 1, 6});
}

TEST_CASE("a lifted batch takes no name that the model uses") {
  const std::string bytes = model(input("x", float32, {1, "batch_", "batch"}) + output("x"));
  CHECK(open(bytes, {.lift_batch = true})["x"].shape() == Shape{"batch__", "batch_", "batch"});
}

std::string reshape_to(const std::string& from, const Sizes& shape, const std::string& to) {
  return literal(to + "/shape", list(shape)) + node("Reshape", {from, to + "/shape"}, {to});
}

// Each takes x [batch, 4, 6], with that batch size baked in.
std::string with_heads(std::int64_t batch) {
  const std::string swap = integers("perm", {1, 0, 2});
  return node("Transpose", {"x"}, {"steps"}, swap) + reshape_to("steps", {4, batch * 2, 3}, "split") +
         node("Transpose", {"split"}, {"heads"}, swap) + reshape_to("heads", {batch, 2, 4, 3}, "q") +
         node("Softmax", {"q"}, {"mixed"}, integer("axis", 2)) +
         node("Transpose", {"mixed"}, {"back"}, integers("perm", {2, 0, 1, 3})) +
         reshape_to("back", {4 * batch, 6}, "rows") + reshape_to("rows", {4, batch, 6}, "again") +
         node("Transpose", {"again"}, {"y"}, swap);
}

std::string with_class_token(std::int64_t batch) {
  return stored("token", Tensor::uniform(float32, {1, 1, 6}, 1)) + literal("sizes", list({batch, 1, 6})) +
         node("Expand", {"token", "sizes"}, {"tokens"}) + node("Concat", {"tokens", "x"}, {"y"}, integer("axis", 1));
}

std::string with_first_state(std::int64_t batch) {
  return stored("w", Tensor::uniform(float32, {1, 3, 6}, 1)) + stored("r", Tensor::uniform(float32, {1, 3, 3}, 2)) +
         literal("first", ones({batch, 1, 3})) +
         node("RNN", {"x", "w", "r", "", "", "first"}, {"y"}, integer("hidden_size", 3) + integer("layout", 1));
}

std::string with_assignment(std::int64_t batch) {
  return literal("places", Tensor::zeros(int64, {batch, 1, 6})) + literal("values", ones({batch, 1, 6})) +
         node("ScatterElements", {"x", "places", "values"}, {"y"}, integer("axis", 1));
}

TEST_CASE("a lifted model computes what an export of that batch size does") {
  const auto nodes = GENERATE(&with_heads, &with_class_token, &with_first_state, &with_assignment);
  const std::int64_t baked = GENERATE(1, 2);
  const auto exported = [&](std::int64_t batch) {
    return model(input("x", float32, {batch, 4, 6}) + nodes(batch) + output("y"));
  };
  const Tensor x = Tensor::uniform(float32, {5, 4, 6}, 3, -1, 1);
  CHECK(close(run(open(exported(baked), {.lift_batch = true}), {x}), run(open(exported(5)), {x})));
}

TEST_CASE("a model that does not treat its samples alike is not lifted") {
  const auto lifting = [](std::int64_t batch, const std::string& nodes) {
    open(model(input("x", float32, {batch, 2}) + nodes + output("y")), {.lift_batch = true});
  };
  CHECK_THROWS_WITH(
      lifting(2, literal("c", reals({2, 1}, {1, 2})) + node("Concat", {"x", "c"}, {"y"}, integer("axis", 1))),
      says("cannot lift") && says("differs from sample to sample"));
  CHECK_THROWS_WITH(lifting(1, literal("i", Tensor({1, 2}, Sizes{0, 1})) + literal("v", ones({1})) +
                                   node("ScatterND", {"x", "i", "v"}, {"y"})),
                    says("cannot lift") && says("lists the samples"));
  CHECK_THROWS_WITH(lifting(1, literal("i", list({0})) + node("Gather", {"x", "i"}, {"y"})),
                    says("cannot lift") && says("would keep the shape [1, 2]"));
  CHECK_THROWS_WITH(
      lifting(1, reshape_to("x", {2, 1}, "a") + node("Transpose", {"a"}, {"b"}) + node("MatMul", {"a", "b"}, {"y"})),
      says("cannot lift") && says("with every other"));
}

TEST_CASE("PyTorch's notes say which tensors are parameters") {
  const auto entry = [](const std::string& key, const std::string& value) { return field(1, key) + field(2, value); };
  const auto factor = [&](const std::string& name, const Sizes& shape, const std::string& key,
                          const std::string& note) {
    return stored(name, ones(shape)) + field(13, field(1, name) + field(4, entry(key, note))) +
           node("Mul", {"x", name}, {"by_" + name});
  };
  const std::string kind = "pkg.torch.export.graph_signature.InputSpec.kind";
  const std::string sources = "pkg.onnxscript.optimizer.folded_from";
  const std::string graph =
      input("x", float32, {2}) + factor("temperature", {}, kind, "PARAMETER") + factor("table", {2}, kind, "BUFFER") +
      factor("val_1", {2}, sources, "['val_0', 'norm.weight']") + factor("val_2", {2}, sources, "['table', 'norm']") +
      field(16, entry("pkg.torch.export.ExportedProgram.graph_signature",
                      "p_norm_weight: PARAMETER target='norm.weight'\nb_table: BUFFER target='table'\n")) +
      output("by_table");
  CHECK(parameter_names(open(model(graph) + field(2, "pytorch"))) == Names{"temperature", "val_1"});
}

TEST_CASE("external data is read only from inside the model's folder") {
  const ScratchFolder folder;
  std::filesystem::create_directories(folder.path("model/data"));
  const std::string data(bytes_of(reals({3}, {7, 8, 9})));
  folder.write("model/data/weights", data);
  folder.write("outside", data);
  Names outside{"../outside", "data/../../outside", folder.path("outside"), "/outside"};
  if (make_link(folder.path("outside"), folder.path("model/link"))) outside.emplace_back("link");
  if (kIsWindows) outside.insert(outside.end(), {"..\\outside", "\\outside", "C:outside", "NUL"});
  const auto reading = [&](const std::string& location, const std::string& offset = "4") {
    return load(folder.write("model/m.onnx", model(external("w", location, offset) + output("w"))))["w"].value();
  };
  CHECK(close(reading("data/weights"), reals({2}, {8, 9})));
  for (const std::string& location : outside) {
    CHECK_THROWS_WITH(reading(location), says("inside the model's folder"));
  }
  CHECK_THROWS_WITH(reading("data/weights", "8"), says("truncated"));
  CHECK_THROWS_WITH(reading("data/weights", "-1"), says("not a number of bytes"));
  CHECK_THROWS_WITH(reading("missing"), says("missing") && says("cannot open"));
}

TEST_CASE("a sparse tensor is made dense, unless it claims too much") {
  const auto sparse = [](std::int64_t size) {
    const auto one = [](const std::string& name, DType dtype) {
      return field(1, 1) + field(2, onnx::code_of(dtype)) + field(8, name) +
             field(9, std::string(bytes_of(Tensor::full(dtype, {1}, 1))));
    };
    const auto tensor = [&](const std::string& name, std::int64_t count) {
      return field(15, field(1, one(name, float32)) + field(2, one("places", int64)) + field(3, count));
    };
    return open(model(tensor("v", 2) + tensor("w", size) + output("w")))["w"].value();
  };
  CHECK(close(sparse(3), reals({3}, {0, 1, 0})));
  CHECK_THROWS_WITH(sparse(1 << 30), says("\"w\"") && says("not stored in full"));
  CHECK_THROWS_WITH(sparse(std::int64_t{1} << 26U), says("\"w\"") && says("together"));
}

TEST_CASE("tensors that read the same external bytes again and again count as not stored in full") {
  const ScratchFolder folder;
  folder.write("data", std::string(8, '\0'));
  const auto reading = [&](int times) {
    // A sparse tensor of 256 MiB uses up the limit.
    const auto none = [](DType dtype) {
      return field(1, std::int64_t{0}) + field(2, onnx::code_of(dtype)) + field(8, "sparse");
    };
    std::string graph = field(15, field(1, none(float32)) + field(2, none(int64)) + field(3, 1 << 26));
    for (int time = 1; time <= times; ++time)
      graph += external(time == times ? "w" : "w" + std::to_string(time), "data");
    return load(folder.write("m.onnx", model(graph + output("w"))))["w"].value();
  };
  CHECK(close(reading(2), reals({2}, {0, 0})));
  CHECK_THROWS_WITH(reading(3), says("not stored in full"));
}

TEST_CASE("a large value is not worked out on import, even if only its inputs' values tell its size") {
  const std::string graph =
      literal("real", reals({1}, {1e12F})) + node("Cast", {"real"}, {"count"}, integer("to", 7)) +
      literal("mask", Tensor::full(boolean, {100}, 1)) + literal("all", Tensor::full(int64, {100}, 1)) +
      node("Compress", {"all", "mask"}, {"ones"}) + node("Concat", {"count", "ones"}, {"long"}, integer("axis", 0)) +
      literal("first", list({0})) + literal("one", list({1})) + node("Slice", {"long", "first", "one"}, {"shape"}) +
      node("Expand", {"one", "shape"}, {"y"}) + output("y");
  CHECK(open(model(graph))["y"].kind() == VariableKind::result);
}

TEST_CASE("a sequence cannot be cut by a size that has no element") {
  const std::string graph = input("x", float32, {4}) + literal("each", Tensor::zeros(int64, {0, 1})) +
                            node("SplitToSequence", {"x", "each"}, {"parts"}) +
                            node("SequenceLength", {"parts"}, {"y"}) + output("y");
  CHECK_THROWS_WITH(open(model(graph)), says("SplitToSequence \"parts\""));
}

TEST_CASE("local functions are inlined, with their attributes") {
  const std::string alpha_from_slope = field(5, field(1, "alpha") + field(21, "slope"));
  const std::string functions =
      function("Leak", {"a"}, {"b"}, {node("LeakyRelu", {"a"}, {"t"}, alpha_from_slope), node("Neg", {"t"}, {"b"})}) +
      function("Twice", {"a"}, {"b"},
               {node("local.Leak", {"a"}, {"t"}, real("slope", 0.5F)), node("local.Leak", {"t"}, {"b"})}) +
      function("Endless", {"a"}, {"b"}, {node("local.Endless", {"a"}, {"b"})});
  const auto calling = [&](const std::string& op) {
    return open(model(input("t", float32, {2}) + node(op, {"t"}, {"y"}) + output("y")) + functions);
  };
  CHECK(close(run(calling("local.Twice"), {reals({2}, {-4, 100})}), reals({2}, {-2, 1})));
  CHECK_THROWS_WITH(calling("local.Endless"), says("calls itself"));
}

TEST_CASE("a function cannot nest the subgraph that it is given without end") {
  std::string wrapped = field(5, field(1, "body") + field(21, "body"));
  for (int level = 0; level < 60; ++level) wrapped = subgraph("body", node("Loop", {}, {"b"}, wrapped));
  const std::string wrap = function("Wrap", {}, {"b"}, {node("local.Wrap", {}, {"b"}, wrapped)});
  CHECK_THROWS_WITH(open(model(node("local.Wrap", {}, {"y"}, subgraph("body", output("y"))) + output("y")) + wrap),
                    says("subgraphs are nested more than 64 deep"));
}

TEST_CASE("an op means what the file's opset says") {
  const std::string softmax =
      input("x", float32, {1, 2, 2}) + node("Softmax", {"x"}, {"y"}, integer("axis", 1)) + output("y");
  CHECK(close(run(open(model(softmax, 12)), {ones({1, 2, 2})}), Tensor::full(float32, {1, 2, 2}, 0.25)));
  CHECK(close(run(open(model(softmax, 13)), {ones({1, 2, 2})}), Tensor::full(float32, {1, 2, 2}, 0.5)));
  const std::string gather = input("x", float32, {2, 2}) + literal("i", Tensor({1, 1}, Sizes{1})) +
                             node("GatherElements", {"x", "i"}, {"y"}) + output("y");
  CHECK(close(run(open(model(gather)), {reals({2, 2}, {1, 2, 3, 4})}), reals({1, 1}, {3})));
}

TEST_CASE("aligned corners are those of the rounded size") {
  const std::string halving = input("x", float32, {1, "n"}) + literal("scales", reals({2}, {1, 0.5})) +
                              node("Resize", {"x", "", "scales"}, {"y"},
                                   text("mode", "linear") + text("coordinate_transformation_mode", "align_corners")) +
                              output("y");
  CHECK(close(run(open(model(halving)), {reals({1, 5}, {1, 2, 3, 4, 5})}), reals({1, 2}, {1, 5})));
}

TEST_CASE("a range in a loop may have bounds from inside and outside it") {
  const Tensor one = Tensor::scalar(std::int64_t{1});
  const std::string body = input("i", int64, {}) + input("go", boolean, {}) + input("total", int64, {}) +
                           node("Range", {"i", "trips", "one"}, {"rest"}) + node("Size", {"rest"}, {"count"}) +
                           node("Add", {"total", "count"}, {"next"}) + output("go") + output("next");
  const Graph graph = open(model(input("trips", int64, {}) + literal("one", one) +
                                 node("Loop", {"trips", "", "one"}, {"y"}, subgraph("body", body)) + output("y")));
  CHECK(run(graph, {Tensor::scalar(std::int64_t{3})}).item<std::int64_t>() == 1 + 3 + 2 + 1);
}

TEST_CASE("branches may differ in shape and hold weights") {
  const std::string first = stored("w", reals({2, 1}, {3, 4})) + node("MatMul", {"x", "w"}, {"a"}) + output("a");
  const Graph graph = open(model(
      input("c", boolean, {}) + input("x", float32, {2}) +
      node("If", {"c"}, {"y"}, subgraph("then_branch", first) + subgraph("else_branch", output("x"))) + output("y")));
  CHECK(close(run(graph, {Tensor::scalar(true), ones({2})}), reals({1}, {7})));
  CHECK(close(run(graph, {Tensor::scalar(false), ones({2})}), ones({2})));
  CHECK(parameter_names(graph) == Names{"w"});
}

TEST_CASE("a loop may end by its condition, and a short one may grow its carry") {
  const std::string arguments = input("i", int64, {}) + input("go", boolean, {}) + input("v", float32, {"n"});
  const std::string start = input("x", float32, {1}) + literal("yes", Tensor::scalar(true));
  const std::string doubling = arguments + node("Add", {"v", "v"}, {"next"}) + literal("limit", Tensor::scalar(10.0F)) +
                               node("Less", {"next", "limit"}, {"on"}) + output("on") + output("next") + output("next");
  const Graph until =
      open(model(start + node("Loop", {"", "yes", "x"}, {"last", "all"}, subgraph("body", doubling)) + output("all")));
  CHECK(close(run(until, {reals({1}, {3})}), reals({2, 1}, {6, 12})));
  CHECK(close(eval(grad(until["all"], until["x"]), {{until["x"], reals({1}, {2})}}), reals({1}, {14})));

  const std::string growing =
      arguments + node("Concat", {"v", "x"}, {"next"}, integer("axis", 0)) + output("yes") + output("next");
  const Graph grown = open(model(start + literal("trips", Tensor::scalar(std::int64_t{3})) +
                                 node("Loop", {"trips", "yes", "x"}, {"y"}, subgraph("body", growing)) + output("y")));
  CHECK(close(run(grown, {ones({1})}), ones({4})));
}

}  // namespace
}  // namespace dodiff::testing
