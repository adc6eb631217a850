#include <bit>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <locale>
#include <random>

#include "dodiff/control_flow.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/io.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/pictures.hpp"
#include "formats/file/file.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

std::string sample(const std::string& name) { return source_path("graph_tests/formats/samples/" + name); }

Graph round_trip(const Graph& graph) {
  const std::string text = to_json(graph);
  const Graph loaded = from_json(text);
  loaded.verify();
  CHECK(to_json(loaded) == text);
  return loaded;
}

// An op that calls its subgraph, and has an attribute of every other kind too.
Variable call(const Variable& x, const GraphFunction& body, Attributes attributes = {}) {
  static const OpDef& op = register_op({
      .name = "test_call",
      .inputs = {1, Arity::kAny},
      .attributes = {{"body", AttributeKind::subgraph},
                     {"integer", 0},
                     {"real", 0.0},
                     {"flag", false},
                     {"type", float32},
                     {"text", ""},
                     {"integers", Sizes{}},
                     {"reals", std::vector<double>{}},
                     {"flags", std::vector<bool>{}},
                     {"types", std::vector<DType>{}}},
      .infer =
          [](const InferContext& node) { return TensorTypes{node.attribute<Subgraph>("body").outputs()[0].type()}; },
      .decompose =
          [](const BuildContext& node) { return node.attribute<Subgraph>("body")(node.graph(), node.inputs()); },
  });
  Closure closure = trace_subgraph(x.graph(), {x.type()}, body);
  closure.captures.insert(closure.captures.begin(), x);
  attributes.emplace("body", closure.subgraph);
  return apply_op(op.name, closure.captures, attributes);
}

const Attributes& every_kind() {
  static const Attributes attributes{
      {"integer", kLeast},
      {"real", 0.1},
      {"flag", true},
      {"type", bfloat16},
      {"text", "\"\\\n\xc3\xa9{}"},
      {"integers", Sizes{kLeast, 0, -(kLeast + 1)}},
      {"reals", std::vector<double>{-0.0, 5e-324, -HUGE_VAL, std::numeric_limits<double>::quiet_NaN()}},
      {"flags", std::vector<bool>{true, false}},
      {"types", std::vector<DType>{boolean, uint64}}};
  return attributes;
}

// Uses every part of the format.
Graph intricate() {
  const Graph g;
  const Variable x = g.placeholder("x", float32, {"batch", 2});
  const Variable w = g.parameter("w \"1\"", Tensor({2}, std::vector<float>{0.1f, -1234.5f}));
  const Variable sizes = shape_of(x);
  g.placeholder("anything", int8, Shape::unknown_rank());
  g.placeholder("derived", float64, {Dim::unknown(), floor_divide(Dim("batch") * 3 + 1, 2)});
  g.constant("odd", Tensor::scalar(std::bit_cast<float>(0xffc00001U)));
  const auto inner = [&](const Variables& in) {
    return Variables{reshape(flatten(in[0] * w), sizes) + g.constant("c", Tensor::full(float32, {2}, 3))};
  };
  const auto outer = [&](const Variables& in) {
    return Variables{call(in[0] + g.constant("c", Tensor::full(float32, {2}, 1)), inner)};
  };
  const Variable y = call(x, outer, every_kind()).named("y");
  g.set_outputs({y, dropout(y, 0.5).named("dropped"), x});
  return g;
}

Tensor batch() { return {{1, 2}, std::vector<float>{9, 1}}; }

TEST_CASE("attributes of every kind, nested subgraphs and outputs survive a round trip") {
  const Graph g = intricate();
  const ScratchFolder folder;
  save(g, folder.path("model.json"), {.max_inline_elements = 1});
  for (const Graph& loaded : {round_trip(g), load(folder.path("model.json"))}) {
    CHECK(to_json(loaded) == to_json(g));
    CHECK(are_same(loaded.outputs(), {loaded["y"], loaded["dropped"], loaded["x"]}));
    for (const Variable& variable : g.variables()) CHECK(loaded[variable.name()].type() == variable.type());
    for (const auto& [name, value] : every_kind()) CHECK(loaded["y"].node().attributes().at(name) == value);
    CHECK(loaded["y"].shape() == Shape{"batch", 2});
    CHECK(close(eval(loaded["y"], {{loaded["x"], batch()}}), Tensor({1, 2}, std::vector<float>{4, -2466})));
  }
}

TEST_CASE("a branch in a loop, and their derivatives, run and differentiate again after a round trip") {
  const Graph g;
  const Variable xs = g.placeholder("xs", float64, {"steps", "batch"});
  const Variable w = g.parameter("w", Tensor::scalar(0.7));
  const auto body = [&](const Variables& carries, const Variables& slices) {
    const Variable mixed = carries[0] * w + dropout(slices[0], 0.25);
    return ScanResult{.carries = {cond(greater(sum(mixed), 0), [&] { return sin(mixed); }, [&] { return mixed * w; })}};
  };
  const Variable slope = grad(sum(scan(body, {sum(xs, 0)}, {xs}).carries[0]), w).named("slope");
  const Graph loaded = round_trip(g);
  CHECK(loaded["slope"].node().origin().has_value() == slope.node().origin().has_value());
  const auto derivatives = [](const Graph& graph) {
    return eval({graph["slope"], grad(graph["slope"], graph["xs"])},
                {{graph["xs"], Tensor::normal(float64, {6, 3}, 1)}});
  };
  CHECK(same_bits(derivatives(loaded), derivatives(g)));
}

TEST_CASE("a version-1 file with a loop and weights still runs") {
  const Graph g = load(sample("loop_v1.json"));
  const Tensor xs({3, 2}, std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK(close(eval(g.outputs().at(0), {{g["xs"], xs}}), Tensor({2}, std::vector<float>{6.75, 22})));
}

TEST_CASE("a loaded graph goes on with its random draws, and new random ops get new streams") {
  const Graph g;
  g.set_seed(7);
  const Variable noise = random_normal(g, float64, {8}).named("noise");
  eval(noise);
  const Graph loaded = round_trip(g);
  for (int run = 0; run < 3; ++run) CHECK(same_bits(eval(loaded["noise"]), eval(noise)));
  const std::vector<Tensor> both = eval({loaded["noise"], random_normal(loaded, float64, {8})});
  CHECK_FALSE(identical(both[0], both[1]));
}

TEST_CASE("elements of every type keep their bits") {
  const Graph g;
  std::mt19937 random(1);
  for (int code = 0; code <= static_cast<int>(float64); ++code) {
    const auto dtype = static_cast<DType>(code);
    const Tensor value = Tensor::empty(dtype, {64, 64});
    const std::span bytes(static_cast<std::uint8_t*>(value.bytes()), value.byte_count());
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() % (dtype == boolean ? 2 : 256));
    g.state(to_string(dtype), value);
    g.parameter({}, Tensor::empty(dtype, {2, 0}));
    for (const double edge : {0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), -std::nan("")})
      g.constant(Tensor::full(dtype, {}, edge));
  }
  const Graph loaded = round_trip(g);
  for (const Variable& variable : g.variables()) {
    CHECK(loaded[variable.name()].kind() == variable.kind());
    CHECK(same_bits(loaded[variable.name()].value(), variable.value()));
  }
}

TEST_CASE("any expression of sizes, over any names, survives a round trip") {
  std::mt19937 random(2);
  const Dims leaves{"n", "past + 1", "3", "\"", 2, 3, 5};
  const Graph g;
  for (int trial = 0; trial < 300; ++trial) {
    Dims dims = leaves;
    for (int step = 0; step < 6; ++step) {
      const Dim a = dims[dims.size() - 1 - (random() % 5)];
      const Dim b = dims[random() % dims.size()];
      if (a.is_static() && b.is_static()) continue;
      const Dim made = Dims{a + b, a - b, a * b, floor_divide(a, b), broadcast(a, b)}[random() % 5];
      if (!made.is_static()) dims.push_back(made);
    }
    g.placeholder({}, float32, dims);
  }
  const Graph loaded = round_trip(g);
  for (const Variable& variable : g.variables()) CHECK(loaded[variable.name()].shape() == variable.shape());
}

TEST_CASE("files do not depend on the locale") {
  const ScratchFolder folder;
  const Graph g = intricate();
  const std::string text = to_json(g);
  // glibc may have no such locale until it is made.
#ifdef __GLIBC__
  REQUIRE(run_to_end(folder, "localedef -i de_DE -f ISO-8859-1 ./comma") == 0);
  set_variable("LOCPATH", folder.path());
  const char* const name = "comma";
#else
  const char* const name = kIsWindows ? "German" : "de_DE";
#endif
  struct Comma : std::numpunct<char> {
   protected:
    char do_decimal_point() const override { return ','; }
  };
  const std::locale earlier = std::locale::global(std::locale(std::locale::classic(), new Comma));
  const std::string earlier_name = std::setlocale(LC_ALL, nullptr);
  std::setlocale(LC_ALL, name);
  CHECK(std::string(std::localeconv()->decimal_point) == ",");
  CHECK(to_json(g) == text);
  CHECK(to_json(from_json(text)) == text);
  std::locale::global(earlier);
  std::setlocale(LC_ALL, earlier_name.c_str());
  set_variable("LOCPATH", "");
}

TEST_CASE("saved files and the samples fit the schema, and a wrong file does not") {
  if (skips(kIsWindows, "the schema is checked with jsonschema, which is not at hand on Windows")) return;
  const ScratchFolder folder;
  save(intricate(), folder.path("inline.json"));
  save(intricate(), folder.path("beside.json"), {.max_inline_elements = 1});
  folder.write("wrong.json", R"({"format": "dodiff", "version": 1, "ops": [{"op": "abs", "outputs": []}]})");
  const auto fits = [&](const std::vector<std::string>& files) {
    const int status = run_to_end(
        folder, "jsonschema -i '" + join(files, "' -i '") + "' '" + source_path("docs/graph.schema.json") + "'");
    UNSCOPED_INFO(folder.read(".errors"));
    return status == 0;
  };
  CHECK(fits({folder.path("inline.json"), folder.path("beside.json"), sample("minimal_v1.json"),
              sample("handwritten_v1.json"), sample("loop_v1.json")}));
  CHECK_FALSE(fits({folder.path("wrong.json")}));
}

TEST_CASE("a saved file has a variable or an op on each line") {
  std::string saved = to_json(load(sample("minimal_v1.json")));
  // The sample leaves out matmul's attributes.
  const std::size_t attributes = saved.find(R"(, "attrs")");
  saved.erase(attributes, saved.find('}', attributes) + 1 - attributes);
  CHECK(saved == read_file(sample("minimal_v1.json")));
  CHECK(round_trip(Graph()).variables().empty());
}

TEST_CASE("a handwritten file may have any order, leave defaults out and name sizes") {
  const Graph g = load(sample("handwritten_v1.json"));
  round_trip(g);
  CHECK(g["flat"].shape() == Shape{Dim("rows") * 2});
  CHECK(are_same(g.outputs(), {g["total"]}));
  const Feeds feeds{{g["x"], Tensor({2, 2}, std::vector<double>{1, 2, 3, 4})}, {g["axis"], Tensor::scalar(0)}};
  CHECK(eval(g["total"], feeds).item<double>() == 15);
}

TEST_CASE("a long chain is saved and loaded, in either order, with no recursion") {
  constexpr int kLength = 50'000;
  std::string text = R"({"format": "dodiff", "version": 1, "ops": [)";
  for (int i = kLength; i > 0; --i) {
    text += message(R"({{"op": "negative", "inputs": ["v{}"], "outputs": ["v{}"]}}{})", i - 1, i, i > 1 ? "," : "],");
  }
  text += R"("variables": [{"name": "v0", "kind": "placeholder", "dtype": "float32", "shape": []}]})";
  const Graph g = from_json(to_json(from_json(text)));
  CHECK(g.nodes().size() == kLength);
  CHECK(g.outputs().at(0).name() == message("v{}", kLength));
  text.replace(text.find("\"v0\""), 4, message("\"v{}\"", kLength));
  CHECK_THROWS_WITH(from_json(text), says(R"("v49993" -> ... -> "v50000")"));
}

struct Fault {
  std::string right;
  std::string wrong;
  std::string error;
};

void check_faults(const std::string& text, const std::vector<Fault>& faults) {
  for (const Fault& fault : faults) {
    INFO(fault.wrong);
    REQUIRE(text.find(fault.right) != std::string::npos);
    const std::string broken = std::string(text).replace(text.find(fault.right), fault.right.size(), fault.wrong);
    CHECK_THROWS_WITH(from_json(broken), says(fault.error));
  }
}

TEST_CASE("a bad file's error names the place and the cause") {
  check_faults(
      read_file(sample("minimal_v1.json")),
      {
          {R"("dodiff")", R"("onnx")", R"(line 2: the "format" is "onnx")"},
          {R"("format": "dodiff",)", "", "not a graph file"},
          {R"("version": 1)", R"("future": [], "version": 2)", "line 3: version 2 is newer"},
          {R"("version": 1)", R"("version": 0)", "there is no version 0"},
          {R"("variables")", R"("varaibles")", R"(line 4: unknown key "varaibles"; did you mean "variables"?)"},
          {R"("name": "w")", R"("nmae": "w")", R"(line 6: variables[1]: unknown key "nmae"; did you mean "name"?)"},
          {R"("name": "w")", R"("name": "x")", R"("x" is defined twice; it is also on line 5)"},
          {R"("name": "w")", R"("name": "")", "a name cannot be empty"},
          {"parameter", "paramter", R"(variable "w": unknown kind "paramter"; did you mean "parameter"?)"},
          {"float32", "flaot32", R"(did you mean "float32"?)"},
          {R"("batch")", "-1", R"(line 5: variable "x": placeholder "x" has a negative size)"},
          {R"("batch")", R"({"ad": [1, 2]})", R"(did you mean "add"?)"},
          {"3]}", R"(3], "data": []})", "a placeholder is fed"},
          {"[3, 1]", R"(["n", 1])", "a parameter needs a shape of integers"},
          {"[3, 1]", "[-3, -1]", "negative"},
          {"[3, 1]", "[3000000000, 1]", "has 3 elements, but the shape [3000000000, 1] needs 3000000000"},
          {"0.5, -1, 2", "0.5, -1", R"(line 6: variable "w": "data" has 2 elements, but the shape [3, 1] needs 3)"},
          {"0.5, -1, 2", "[0.5], [-1], [2]", "one flat list"},
          {"0.5, -1, 2", "0.5, null, 2", R"(variable "w": data[1]: expected a number)"},
          {"0.5, -1, 2", "0.5, 1e39, 2", "out of the range of float32"},
          {"0.5, -1, 2", "0.5, NaN, 2", R"(write non-finite numbers as "nan")"},
          {R"("data": [1])", R"("data": ["nan"], "nan_bits": ["3f800000"])", "is not a float32 NaN"},
          {R"("data": [1])", R"("data": [1], "nan_bits": ["7fc00001"])", "1 entries for the 0 NaNs"},
          {R"(, "data": [1])", "", R"(variable "b": the key "data" is missing)"},
          {R"("data": [1])", R"("tensor": "b")", R"(the file has no "weights")"},
          {R"("version": 1)", R"("version": 1, "weights": "w.safetensors")", "use load"},
          {"matmul", "matmull",
           R"(line 10: the op of "h" is not registered: unknown op "matmull"; did you mean "matmul"?)"},
          {R"(["x", "w"])", R"(["x", "ww"])",
           R"(line 10: matmul "h": no variable or op defines "ww"; did you mean "w"?)"},
          {R"(["x", "w"])", R"(["w", "w"])", R"(line 10: matmul "h": cannot multiply "w")"},
          {R"(["x", "w"])", R"(["x"])", "the number of inputs must be 2, not 1"},
          {R"(["x", "w"])", R"("x")", R"("inputs" must be a list)"},
          {R"(["x", "w"])", R"(["loss", "w"])", R"(cycle, in which each reads the next: "h" -> "loss" -> "y" -> "h")"},
          {R"(["h"])", R"(["h", "i"])", "the number of outputs must be 1, not 2"},
          {R"(["h"])", "[]", "line 10: ops[0]: an op needs a name"},
          {R"("attrs": {"axes")", R"("atrs": {"axes")", R"(did you mean "attrs"?)"},
          {"keep_dims", "keepdims",
           R"(line 12: norm2 "loss": unknown attribute "keepdims"; did you mean "keep_dims"?)"},
          {"false", R"("no")", R"("keep_dims" must be true or false, not "no")"},
          {R"("axes": [])", R"("axes": [0.5])", R"(attribute "axes": expected an integer, not 0.5)"},
          {R"("axes": [])", R"("axes": null)", R"("axes" must be an integer or a list)"},
          {R"("axes": [])", R"("axes": {"variable": "w"})", "comes from a variable of type float32[3, 1]"},
          {R"("axes": [])", R"("axes": [], "axes": [])", "is repeated"},
          {"[\"loss\"]\n", "[\"los\"]\n", R"(line 14: no variable or op defines "los"; did you mean "loss"?)"},
          {"]\n}", "]", "truncated"},
          {"]\n}", "],\n}", "is there a comma before it?"},
          {"{", "// a model\n{", "line 1: this is not JSON: invalid literal; last read: '/'; JSON has no comments"},
          {"{", "```json\n{", "it is Markdown"},
      });
}

TEST_CASE("an error in a subgraph names the ops around it") {
  check_faults(
      to_json(intricate()),
      {
          {R"("c", "kind": "constant")", R"("c", "kind": "state")",
           R"(test_call "y": attribute "body": variable "c": a subgraph holds no state)"},
          {R"("inputs": ["placeholder_0", )", R"("inputs": [)", "must list each of its placeholders once"},
          {R"(["placeholder_0", "c"])", R"(["x", "c"])", R"(no variable or op of this subgraph defines "x")"},
          {R"("sizes": ["batch", 2])", R"("sizes": [2])", "one entry for each element"},
          {R"("random_state", "kind": "state")", R"("random_state", "kind": "parameter")", "is kept for a state"},
      });
}

TEST_CASE("a damaged file loads or throws Error") {
  const std::string text = to_json(intricate());
  const std::vector<std::string> values{"null", "-1", "0", "1e18", "[]", "{}", "\"\"", "\"x\"", "[[0]]", "true"};
  int rejected = 0;
  std::mt19937 random(3);
  for (std::size_t start = text.find_first_of(":[,"); start != std::string::npos;
       start = text.find_first_of(":[,", start + 1)) {
    const std::size_t length = text.find_first_of(",]}:", start + 1) - start - 1;
    try {
      from_json(std::string(text).replace(start + 1, length, values[random() % values.size()])).verify();
    } catch (const Error&) {
      ++rejected;
    }
  }
  CHECK(rejected > 100);
}

TEST_CASE("a picture keeps names as text, and frames subgraphs") {
  const std::string picture = to_dot(intricate());
  CHECK_THAT(picture, says(R"(label="w \"1\": float32[2]")"));
  CHECK_THAT(picture, says("    subgraph cluster"));
  CHECK_THAT(picture, says("style=dotted"));
}

}  // namespace
}  // namespace dodiff::testing
