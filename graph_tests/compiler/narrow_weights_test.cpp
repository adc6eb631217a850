// Quantising weights, and the plans and files that keep them narrow.
#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kSide = 384;

Tensor small_reals(const Sizes& shape, int seed = 1) { return Tensor::uniform(float32, shape, seed, -0.1, 0.1); }

// The plan agrees with the interpreter, and has no room for a wide matrix.
void check_narrow(const Variables& inputs, const Variables& outputs, const std::vector<Tensor>& values,
                  double tolerance = 1e-5) {
  const Function function = compile(inputs, outputs, {}, {.threads = 1});
  CHECK(close(function(values), compile(inputs, outputs, {}, {.optimize = false})(values), tolerance));
  TensorTypes types;
  for (const Tensor& value : values) types.push_back(value.type());
  CHECK(function.peak_memory(types) < kSide * kSide * sizeof(float));
}

const std::vector<NarrowOptions>& narrow_formats() {
  static const std::vector<NarrowOptions> all{{.format = WeightFormat::bfloat16},
                                              {.format = WeightFormat::float16},
                                              {.format = WeightFormat::int8, .block_size = 256},
                                              {.format = WeightFormat::int4},
                                              {.format = WeightFormat::int4, .block_size = 128, .zero_points = true}};
  return all;
}

TEST_CASE("quantize rounds to the nearest level of each block") {
  const std::int64_t bits = GENERATE(4, 8);
  const bool zero_points = GENERATE(false, true);
  const Tensor matrix = Tensor::uniform(float32, {35, 41}, 1, -0.5, 1);
  std::fill_n(matrix.data<float>(), 16, 0);
  const QuantizedMatrix quantized = quantize(matrix, bits, 16, zero_points);
  CHECK(quantized.codes.shape() == Sizes{35, 3, 2 * bits});
  const Tensor restored = eval(dequantize(Graph(), quantized));
  CHECK(close(restored, matrix, (zero_points ? 0.75 : 1) / ((1 << bits) - 1) + 1e-6));
  CHECK(restored.data<float>()[3] == 0);
}

TEST_CASE("narrowed weights keep their names, and stay narrow in plans and files") {
  for (const NarrowOptions& options : narrow_formats()) {
    CAPTURE(options.format, options.zero_points);
    const Graph graph;
    const Variable tokens = graph.placeholder("tokens", int64, {"length"});
    const Variable table = graph.parameter("table", small_reals({kSide + 16, kSide}));
    const Variable inner = graph.constant("inner", small_reals({kSide, kSide}, 2));
    const Variable logits = matmul(tanh(linear(embedding(table, tokens), inner)), transpose(table));
    graph.set_outputs({logits});
    const Tensor some = Tensor({3}, Sizes{5, kSide + 15, 0});
    const Tensor before = eval(logits, {{tokens, some}});

    const Variables narrowed = narrow_weights({table, inner}, options);
    CHECK(narrowed[0].is_same(graph["table"]));
    CHECK(narrowed[1].type() == TensorType{float32, {kSide, kSide}});
    CHECK(graph.parameters().empty());
    const Tensor after = eval(logits, {{tokens, some}});
    CHECK(close(after, before, options.format == WeightFormat::int4 ? 0.05 : 0.003));
    check_narrow({tokens}, {logits}, {some});

    const ScratchFolder folder;
    for (const char* name : {"model.json", "model.onnx"}) {
      save(graph, folder.path(name));
      const Graph loaded = load(folder.path(name));
      CHECK(close(compile(loaded.placeholders(), loaded.outputs())(some)[0], after, 1e-5));
      check_narrow(loaded.placeholders(), loaded.outputs(), {some});
      CHECK_THAT(compile(loaded.placeholders(), loaded.outputs()).describe_graph({some.type()}), !says("shift"));
    }
    CHECK((to_onnx(graph).find("MatMulNBits") != std::string::npos) == graph.contains("inner/codes"));
  }
}

TEST_CASE("derivatives of every order read the same narrow weights") {
  for (const NarrowOptions& options : narrow_formats()) {
    const Graph graph;
    const Variable x = graph.placeholder("x", float32, {"batch", kSide});
    const Variable w = narrow_weights({graph.constant(small_reals({kSide, kSide}))}, options).front();
    const Variable slope = grad(sum(sin(matmul(x, w))), x);
    const Variable curvature = grad(sum(square(slope)), x);
    check_narrow({x}, {slope, curvature, grad(sum(square(curvature)), x)}, {small_reals({2, kSide}, 2)}, 1e-4);
  }
}

TEST_CASE("rounding to bytes passes the gradient through") {
  const Graph graph;
  const Variable x = graph.constant(small_reals({2, kSide}));
  const Variable w = dequantize(graph, quantize(small_reals({kSide, kSide}, 2)));
  const auto slope = [&](const Variable& left) { return eval(grad(matmul(left, w, {.transpose_b = true}), x)); };
  CHECK(same_bits(slope(round_to_int8(x)), slope(x)));
}

TEST_CASE("plans find narrow weights however they are spelled") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3, kSide});
  const Tensor value = small_reals({2, 3, kSide});
  const Variable halves = graph.parameter("halves", small_reals({kSide, kSide}).cast(float16));
  const Variable codes = cast(graph.constant(Tensor::uniform(float32, {kSide, kSide}, 1, 0, 256).cast(uint8)), float32);
  const Variable by_row = graph.constant(small_reals({kSide, 1}));
  const Variable by_column = graph.constant(small_reals({kSide}));
  const Variable picks = graph.placeholder("picks", int32, {2, 2});
  for (const Variable& w : {cast(transpose(halves), float32), (codes - 128) * by_column, by_row * codes,
                            transpose((codes - 100 * by_row) * 0.01)}) {
    check_narrow({x}, {matmul(x, w), matmul(w, x, {.transpose_b = true}), matmul(w, select(select(x, 0, 0), 0, 0))},
                 {value}, 1e-3);
  }
  for (const Variable& w : {cast(halves, float32), (codes - 128) * by_column, by_row * codes}) {
    check_narrow({picks}, {gather(w, picks)}, {Tensor({2, 2}, std::vector{0, -1, 7, 7})});
    CHECK_THROWS_WITH(compile({picks}, {gather(w, picks)})(Tensor::full(int32, {2, 2}, kSide)), says("out of range"));
  }
  const QuantizedMatrix matrix = quantize(small_reals({kSide, kSide}));
  const Variable rounded = dequantize(graph.constant(matrix.codes), graph.constant(matrix.scales.cast(float16)));
  check_narrow({x}, {matmul(cast(x, float16), rounded)}, {value}, 1e-3);
  check_narrow({x}, {matmul(tanh(matmul(cast(x, float16), halves)), halves)}, {value}, 1e-3);
}

TEST_CASE("weights stay narrow inside loops and branches") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {1, kSide});
  const Variable w = dequantize(graph, quantize(small_reals({kSide, kSide})));
  const Variable halves = graph.constant(small_reals({kSide, kSide}, 2).cast(bfloat16));
  const auto layers = [&](const Variable& h) { return tanh(linear(linear(h, w), cast(halves, float32))); };
  const Variable chosen = cond(sum(x) < 100, [&] { return layers(x); }, [&] { return identity(x); });
  const Variables looped = while_loop(
      [](const Variables& carries) { return carries[0] < 3; },
      [&](const Variables& carries) { return Variables{carries[0] + 1, layers(carries[1])}; }, {graph.constant(0), x});
  check_narrow({x}, {chosen, looped[1]}, {small_reals({1, kSide}, 3)});
}

TEST_CASE("mixed precision rounds narrow weights as it rounds wide ones") {
  const Graph graph;
  const Tensor value = small_reals({20, 301});
  const Variable x = graph.placeholder("x", float32, value.shape());
  const Variable w = dequantize(graph, quantize(small_reals({301, 301}, 2)));
  const auto products = [&](const Variable& matrix) {
    return compile({x}, {matmul(x, matrix), matmul(x, matrix, {.transpose_b = true})}, {}, {.precision = bfloat16});
  };
  CHECK(close(products(w)(value), products(graph.constant(eval(w)))(value), 1e-6));
}

TEST_CASE("a large transposed constant is not copied") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {1, kSide});
  const Variable y = matmul(x, transpose(graph.constant("w", small_reals({kSide + 1, kSide}))));
  CHECK_THAT(compile({x}, {y}).describe_graph({x.type()}), says("[385, 384]") && !says("[384, 385]"));
}

TEST_CASE("bad arguments to quantisation are refused, and change nothing") {
  const Graph graph;
  const Variable w = graph.parameter("w", small_reals({4, 32}));
  const Variable huge = graph.parameter("huge", Tensor::full(float32, {2, 2}, 1e6));
  const Variable broken =
      graph.constant("broken", Tensor::full(float32, {2, 2}, std::numeric_limits<float>::infinity()));
  const std::size_t count = graph.variables().size();
  CHECK_THROWS_WITH(narrow_weights({w, huge}, {.format = WeightFormat::float16}), says("huge") && says("too large"));
  CHECK_THROWS_WITH(narrow_weights({w, broken}, {.format = WeightFormat::int8}), says("broken") && says("inf"));
  CHECK_THROWS_WITH(narrow_weights({w}, {.format = WeightFormat::int4, .block_size = 24}), says("power of two"));
  CHECK_THROWS_WITH(narrow_weights({w, w}), says("twice"));
  CHECK(graph.variables().size() == count);
  CHECK_THROWS_WITH(narrow_weights({w + 1}), says("not a constant or a parameter"));
  CHECK_THROWS_WITH(narrow_weights({graph.constant(small_reals({4}))}), says("not a floating-point matrix"));

  const Variable codes = graph.constant(Tensor::zeros(uint8, {4, 16}));
  const Variable scales = graph.constant(small_reals({4, 1}));
  CHECK_THROWS_WITH(dequantize(codes, scales, {.bits = 3}), says("4 or 8 bits"));
  CHECK_THROWS_WITH(dequantize(codes, scales, {.block_size = 16}), says("[4, 2]"));
  CHECK_THROWS_WITH(dequantize(codes, scales, {.block_size = 64, .columns = 33}), says("holds 32 codes"));
  CHECK_THROWS_WITH(dequantize(codes, scales, {.block_size = 0}), says("block size"));
  CHECK_THROWS_WITH(dequantize(w, scales), says("int8 or uint8"));
  CHECK(quantized_matmul(cast(w, float16), codes, scales).type() == TensorType{float16, {4, 4}});
}

}  // namespace
}  // namespace dodiff::testing
