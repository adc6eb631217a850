// Every loop that reads narrow weights, on every instruction set, against products in float64.
#include <cmath>
#include <limits>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/quantization.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

Tensor random_bytes(DType dtype, const Sizes& shape, int seed, int levels = 256) {
  const double low = dtype == int8 ? -levels / 2.0 : 0;
  return Tensor::uniform(float32, shape, seed, low, low + levels).cast(dtype);
}

// The compiled result, which must not depend on the threads, nor differ from the expected one but by rounding.
void check_plans(const Variable& x, const Variable& y, const Tensor& value, const Tensor& expected, const char* step) {
  for_each_instruction_set([&] {
    const Function function = compile({x}, {y}, {}, {.threads = 1});
    CHECK_THAT(function.describe_plan({value.type()}), says(step));
    const Tensor result = function(value)[0];
    CHECK(close(result, expected, 2e-5));
    CHECK(same_bits(compile({x}, {y}, {}, {.threads = 3})(value)[0], result));
  });
}

// `exact` has the same values as `weights`, in float64. The sum after the product is its epilogue.
void check_products(const Variable& weights, const Variable& exact, std::int64_t rounded_block = 0) {
  for (const bool transposed : {true, false}) {
    if (rounded_block > 0 && !transposed) continue;
    for (const std::int64_t rows : {1, 3, 13}) {
      if (weights.kind() == VariableKind::constant && rows > 4) continue;
      CAPTURE(transposed, rows);
      const Sizes shape{rows, weights.shape()[transposed ? 1 : 0].size()};
      const Variable x = weights.graph().placeholder("", float32, shape);
      const Variable left = rounded_block > 0 ? round_to_int8(x, rounded_block) : x;
      const Tensor value = Tensor::uniform(float32, shape, rows, -1, 1);
      const Variable expected = matmul(cast(left, float64), exact, {.transpose_b = transposed}) + 1;
      check_plans(x, matmul(left, weights, {.transpose_b = transposed}) + 1, value,
                  eval(expected, {{x, value}}).cast(float32), "narrow_matmul");
    }
  }
}

struct CodeCase {
  Sizes shape;
  DType dtype;
  Quantization layout;
  DType scales;
  std::optional<DType> zeros{};
};

std::pair<Variable, Variable> random_matrix(const Graph& graph, const CodeCase& given) {
  Quantization layout = given.layout;
  layout.columns = given.shape[1];
  const Sizes blocks{ceil_divide(given.shape[0], layout.block_rows), ceil_divide(layout.columns, layout.block_size)};
  const int levels = 1 << layout.bits;
  const Variable codes =
      graph.constant(random_bytes(given.dtype, {given.shape[0], ceil_divide(layout.columns * layout.bits, 8)}, 1));
  const Variable scales = graph.constant(Tensor::uniform(given.scales, blocks, 2, -0.3 / levels, 0.3 / levels));
  const Variable zeros =
      given.zeros ? graph.constant(random_bytes(given.dtype, blocks, 3, levels).cast(*given.zeros)) : Variable();
  return {dequantize(codes, cast(scales, float32), layout, zeros),
          dequantize(codes, cast(scales, float64), layout, zeros)};
}

TEST_CASE("products read floating-point weights as they are stored") {
  const DType dtype = GENERATE(float32, float16, bfloat16);
  const Sizes shape = dtype == float32 ? Sizes{397, 333} : GENERATE(Sizes{301, 77}, Sizes{9, 4500});
  CAPTURE(dtype, shape);
  const Graph graph;
  const Variable stored = graph.constant(Tensor::uniform(dtype, shape, 1, -0.1, 0.1));
  check_products(cast(stored, float32), cast(stored, float64));
}

TEST_CASE("products read codes in any blocks") {
  const std::vector<CodeCase> cases{
      {{70, 328}, uint8, {.bits = 4, .block_size = 32}, float32},
      {{70, 256}, uint8, {.bits = 4, .block_size = 16}, float16, uint8},
      {{45, 301}, int8, {.bits = 4, .block_size = 128}, bfloat16, float32},
      {{70, 300}, uint8, {.bits = 8, .block_size = 64}, float32, uint8},
      {{300, 70}, int8, {.bits = 4, .block_size = 1, .block_rows = 32}, float16, int8},
      {{300, 70}, int8, {.bits = 8, .block_size = 1, .block_rows = 300}, float32},
      {{100, 100}, uint8, {.bits = 8, .block_size = 100, .block_rows = 100}, float32, uint8},
      {{100, 96}, int8, {.bits = 8, .block_size = 8, .block_rows = 5}, float32, float16},
      {{33, 290}, uint8, {.bits = 4, .block_size = 7, .block_rows = 2}, float32, uint8},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i);
    const auto [weights, exact] = random_matrix(Graph(), cases[i]);
    check_products(weights, exact);
  }
}

TEST_CASE("products of rounded rows run on integers") {
  const std::vector<CodeCase> cases{
      {{70, 328}, uint8, {.bits = 4, .block_size = 32}, float32},
      {{70, 144}, int8, {.bits = 4, .block_size = 16}, float16, int8},
      {{45, 301}, uint8, {.bits = 4, .block_size = 256}, float32, float32},
      {{70, 300}, uint8, {.bits = 8, .block_size = 64}, float32, uint8},
      {{200, 24}, int8, {.bits = 8, .block_size = 32}, float32},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i);
    const auto [weights, exact] = random_matrix(Graph(), cases[i]);
    check_products(weights, exact, cases[i].layout.block_size);
  }
}

TEST_CASE("narrow products of many rows are cut into tiles") {
  const Graph graph;
  const auto [weights, exact] = random_matrix(graph, {{300, 272}, uint8, {}, float32, uint8});
  const Tensor value = Tensor::uniform(float32, {530, 272}, 1, -1, 1);
  const Variable x = graph.placeholder("x", float32, value.shape());
  for (const Variable& left : {x, round_to_int8(x)}) {
    const Tensor expected = eval(matmul(cast(left, float64), exact, {.transpose_b = true}), {{x, value}});
    check_plans(x, matmul(left, weights, {.transpose_b = true}), value, expected.cast(float32), "narrow_matmul");
  }
}

TEST_CASE("infinities and NaN pass through narrow products as through wide ones") {
  const Graph graph;
  const auto [weights, exact] = random_matrix(graph, {{64, 64}, uint8, {.bits = 8, .block_size = 64}, float32, uint8});
  const float special = GENERATE(std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN());
  const Tensor value = Tensor::uniform(float32, {GENERATE(2, 9), 64}, 1);
  value.data<float>()[70] = special;
  const Variable x = graph.placeholder("x", float32, value.shape());
  for (const bool rounds : {false, true}) {
    const Variable left = rounds ? round_to_int8(x, 64) : x;
    const Tensor expected = eval(matmul(cast(left, float64), exact, {.transpose_b = true}), {{x, value}});
    check_plans(x, matmul(left, weights, {.transpose_b = true}), value, expected.cast(float32), "narrow_matmul");
  }
  const Tensor halves = Tensor::uniform(float16, {64, 64}, 2);
  halves.data<Float16>()[5] = Float16(special);
  halves.data<Float16>()[6] = Float16(1e-7);
  const Variable y = matmul(x, cast(graph.constant(halves), float32));
  check_plans(x, y, value, eval(y, {{x, value}}), "narrow_matmul");
}

TEST_CASE("products of bytes are exact") {
  const DType a_type = GENERATE(uint8, int8);
  const DType b_type = GENERATE(uint8, int8);
  for (const Sizes& sizes : {Sizes{1, 1101, 150}, Sizes{2, 7, 4200}, Sizes{15, 603, 131}, Sizes{200, 9, 270}}) {
    CAPTURE(a_type, b_type, sizes);
    const Graph graph;
    // The extreme codes make the largest sums.
    const bool is_extreme = a_type == b_type && sizes[1] > 500;
    const auto codes = [&](DType dtype, const Sizes& shape, int seed, int extreme) {
      return is_extreme ? Tensor::full(dtype, shape, extreme) : random_bytes(dtype, shape, seed);
    };
    const Tensor value = codes(a_type, {sizes[0], sizes[1]}, 1, 255);
    const Variables inputs{graph.placeholder("a", a_type, value.shape()),
                           graph.constant(codes(b_type, {sizes[1], sizes[2]}, 2, -128)),
                           graph.constant(codes(a_type, {}, 3, -128)),
                           graph.constant(codes(b_type, a_type == int8 ? Sizes{sizes[2]} : Sizes{}, 4, 255))};
    const auto centered = [&](std::size_t i) { return cast(inputs[i], float64) - cast(inputs[i + 2], float64); };
    const Tensor expected = eval(matmul(centered(0), centered(1)) + 1, {{inputs[0], value}}).cast(int32);
    check_plans(inputs[0], apply_op("integer_matmul", inputs) + 1, value, expected, "integer_matmul");
  }
}

}  // namespace
}  // namespace dodiff::testing
