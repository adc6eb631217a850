// The ops of the domain com.microsoft that ONNX Runtime's quantisers write.
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/quantization.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/onnx/converters/heads.hpp"
#include "formats/onnx/converters/quantization.hpp"
#include "formats/onnx/packed.hpp"
#include "formats/onnx/straight_through.hpp"

namespace dodiff::onnx {
namespace {

std::int64_t positive_size(const Call& call, std::string_view name, std::int64_t otherwise = 0) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 31;
  const std::int64_t size = otherwise == 0 ? call.integer(name) : call.integer(name, otherwise);
  if (size < 1 || size > kLargest) fail("\"{}\" must be from 1 to {}, not {}", name, kLargest, size);
  return size;
}

// A matrix of unsigned codes with blocks along its rows. Its zero points are reals, or packed as the codes are.
struct BlockedRows {
  Variable codes;
  Variable scales;
  Variable zeros;
  Quantization layout;
};

BlockedRows blocked_rows(const Call& call, const Variable& codes, std::int64_t rows, const Quantization& layout) {
  if (layout.bits != 2 && layout.bits != 4 && layout.bits != 8) {
    fail(ErrorKind::unsupported, "codes of {} bits are not supported, only those of 2, 4 or 8", layout.bits);
  }
  if (codes.dtype() != uint8) fail("the codes {} must be uint8", codes);
  const Sizes blocks{rows, ceil_divide(layout.columns, layout.block_size)};
  BlockedRows matrix{.codes = reshape(codes, {rows, -1}),
                     .scales = reshape(call.input(2), blocks),
                     .zeros = call.optional_input(3),
                     .layout = layout};
  if (matrix.zeros.defined() && !is_floating(matrix.zeros.dtype()) && layout.bits < 8) {
    const Variable bytes = reshape(matrix.zeros, {rows, ceil_divide(blocks[1] * layout.bits, 8)});
    matrix.zeros = settled(unpacked(bytes, layout.bits, blocks[1]));
  } else if (matrix.zeros.defined()) {
    matrix.zeros = reshape(matrix.zeros, blocks);
  }
  if (layout.bits == 2) {
    matrix.codes = settled(unpacked(matrix.codes, 2, layout.columns));
    matrix.layout.bits = 8;
    if (!matrix.zeros.defined()) matrix.zeros = full(call.graph(), uint8, blocks, 2);
  }
  return matrix;
}

Variable with_bias(const Call& call, const Variable& product, std::size_t bias) {
  return call.has_input(bias) ? product + cast(call.input(bias), product.dtype()) : product;
}

Variable convert_matmul_n_bits(const Call& call) {
  const Quantization layout{.bits = call.integer("bits", 4),
                            .block_size = positive_size(call, "block_size"),
                            .columns = positive_size(call, "K")};
  BlockedRows matrix = blocked_rows(call, call.input(1), positive_size(call, "N"), layout);
  if (call.has_input(4)) {
    // Each column names its own block.
    const Variable groups = slice(call.input(4), 0, layout.columns);
    matrix.scales = gather(matrix.scales, groups, 1);
    if (matrix.zeros.defined()) matrix.zeros = gather(matrix.zeros, groups, 1);
    matrix.layout.block_size = 1;
  }
  Variable x = widened(call.input());
  // ONNX Runtime works on integers in these cases.
  if (call.integer("accuracy_level", 0) == 4 && layout.bits > 2 && !call.has_input(4) &&
      !(matrix.zeros.defined() && is_floating(matrix.zeros.dtype()))) {
    x = round_to_int8(x, layout.block_size);
  }
  const Variable product = quantized_matmul(x, matrix.codes, matrix.scales, matrix.layout, matrix.zeros);
  return cast(with_bias(call, product, 5), call.input().dtype());
}

Variable convert_gather_block_quantized(const Call& call) {
  const std::int64_t block = positive_size(call, "block_size", 128);
  const std::int64_t axis = call.integer("quantize_axis", 1);
  Variable table;
  if (call.value(0).packed.defined()) {
    table = dequantized(call.with_inputs({call.value(0), call.value(2), call.value(3)}), axis, block);
  } else {
    Sizes sizes = call.input().shape().sizes();
    if (normalize_axis(axis, call.input().rank()) != call.input().rank() - 1) {
      fail("the blocks of uint8 data must lie along its last axis");
    }
    const std::int64_t bits = positive_size(call, "bits", 4);
    const std::int64_t rows = product(std::span(sizes).first(sizes.size() - 1));
    sizes.back() = sizes.back() * 8 / bits;
    const BlockedRows matrix =
        blocked_rows(call, call.input(), rows, {.bits = bits, .block_size = block, .columns = sizes.back()});
    table = dequantize(matrix.codes, widened(matrix.scales), matrix.layout, matrix.zeros);
    if (sizes.size() != 2) table = reshape(table, sizes);
  }
  return cast(gather(table, call.input(1), call.integer("gather_axis", 0)), call.input(2).dtype());
}

// The inputs are a, b, their scales, their zero points and a bias.
Variable convert_matmul_integer_to_float(const Call& call) {
  const Variable sums = as_reals(integer_product(call, {.a = 0, .a_zero = 4, .b = 1, .b_zero = 5}), float32);
  const auto scale = [&](std::size_t input) {
    return widened(call.input(input).shape().element_count() == 1 ? as_scalar(call.input(input)) : call.input(input));
  };
  return cast(with_bias(call, sums * (scale(2) * scale(3)), 6), call.input(2).dtype());
}

Variable convert_dynamic_quantize_matmul(const Call& call) {
  const Values a = dynamically_quantized(call.input());
  return convert_matmul_integer_to_float(
      call.with_inputs({a[0], call.value(1), a[1], call.value(2), a[2], call.value(3), call.value(4)}));
}

// The codes at `first`, with the scale and zero point after them, as reals.
Variable real_input(const Call& call, std::size_t first) {
  return dequantized(call.with_inputs({call.value(first), call.value(first + 1), call.value(first + 2)}), 1, 0);
}

// The codes of y, for the scale at `scale` and the zero point after it. Without one they have the type of `like`.
Values coded_result(const Call& call, const Variable& y, std::size_t scale, std::size_t like = 0) {
  const Variable zero =
      call.has_input(scale + 1) ? as_scalar(call.input(scale + 1)) : call.scalar(call.input(like).dtype(), 0);
  return {quantized(y / as_scalar(call.input(scale)), zero)};
}

// QLinearX is the standard's X, with the same attributes, between real_input and coded_result.
Variable on_reals(const Call& call, const Variables& inputs) {
  constexpr std::string_view kPrefix = "com.microsoft.QLinear";
  NodeProto node = call.node();
  node.op.erase(0, kPrefix.size());
  if (node.op == "Softmax") {
    node.opset = call.integer("opset");
    node.attributes["axis"].integers = {call.integer("axis", -1)};
  }
  return (*converter_for(node.op))(call.with_inputs(values_of(inputs)).as_node(node)).front().tensor;
}

Values convert_qlinear_unary(const Call& call) {
  const Variable x = real_input(call, 0);
  if (!call.flag("channels_last")) return coded_result(call, on_reals(call, {x}), 3);
  return coded_result(call, move_axis(on_reals(call, {move_axis(x, -1, 1)}), 1, -1), 3);
}

Values convert_qlinear_binary(const Call& call) {
  return coded_result(call, on_reals(call, {real_input(call, 0), real_input(call, 3)}), 6);
}

Values convert_qlinear_concat(const Call& call) {
  Variables parts;
  for (std::size_t first = 2; first < call.input_count(); first += 3) parts.push_back(real_input(call, first));
  return coded_result(call, on_reals(call, parts), 0, 2);
}

Values convert_qlinear_where(const Call& call) {
  return coded_result(call, on_reals(call, {call.input(), real_input(call, 1), real_input(call, 4)}), 7, 1);
}

Values convert_qgemm(const Call& node) {
  const Call call = with_ranks(node, {0, 3}, 2);
  const auto operand = [&](std::size_t input, std::string_view transposed) {
    Value value = call.value(input);
    for (Variable* part : {&value.tensor, &value.surrogate}) {
      if (part->defined() && call.flag(transposed)) *part = transpose(*part);
    }
    return value;
  };
  const Call product = call.with_inputs({operand(0, "transA"), operand(3, "transB"), call.value(2), call.value(5)});
  Variable sums = as_reals(integer_product(product, {.a = 0, .a_zero = 2, .b = 1, .b_zero = 3}), float64);
  if (call.has_input(6)) sums += as_reals(call.value(6), float64);
  const Variable y = cast(sums, float32) * (call.real("alpha", 1) * as_scalar(call.input(1)) * call.input(4));
  return call.has_input(7) ? coded_result(call, y, 7) : Values{y};
}

// The inputs are the tokens, the weights, a bias, their scales, a mask, their zero points and the past.
Values convert_quantized_attention(const Call& call) {
  const Variable projected = convert_matmul_integer_to_float(call.with_inputs(
      {call.value(0), call.value(1), call.value(3), call.value(4), call.value(6), call.value(7), call.value(2)}));
  return attend_to_projections(call.with_inputs({{}, {}, {}, call.value(5), call.value(8)}), projected);
}

// The three tables, the scale and the bias are codes. Their scales follow the mask, and then come their zero points.
Values convert_quantized_embedding_norm(const Call& call) {
  constexpr std::size_t kTokenMask = 7;
  Values inputs;
  inputs.reserve(kTokenMask + 1);
  for (std::size_t i = 0; i <= kTokenMask; ++i) {
    const bool is_coded = i >= 2 && i < kTokenMask && call.has_input(i);
    inputs.push_back(is_coded
                         ? dequantized(call.with_inputs({call.value(i), call.value(i + 6), call.value(i + 11)}), 1, 0)
                         : call.value(i));
  }
  Values results = (*converter_for("com.microsoft.EmbedLayerNormalization"))(call.with_inputs(std::move(inputs)));
  results.resize(2);
  return results;
}

// The formats FP4 and NF4 of bitsandbytes. Each code picks one of 16 levels, and the first of a byte has its high bits.
// Blocks run through the whole matrix [N, K], across the ends of its rows.
Variable convert_matmul_bnb4(const Call& call) {
  const std::int64_t format = call.integer("quant_type");
  if (format != 0 && format != 1) fail("attribute \"quant_type\" must be 0 or 1, not {}", format);
  std::vector<float> levels{-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                            -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
                            0.44070983F,   0.562617F,   0.72295684F,  1.0F};
  if (format == 0) {
    levels = {0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3};
    for (float& level : levels) level /= 12;
  }
  std::vector<float> pairs;
  for (const float first : levels) {
    for (const float second : levels) pairs.insert(pairs.end(), {first, second});
  }
  if (call.input(1).dtype() != uint8) fail("the codes {} must be uint8", call.input(1));
  const Sizes sizes{positive_size(call, "N"), positive_size(call, "K")};
  const std::int64_t count = product(sizes);
  const std::int64_t block = std::min(positive_size(call, "block_size"), count);
  const Variable codes = cast(reshape(call.input(1), ceil_divide(count, 2)), int32);
  const Variable values = reshape(gather(call.graph().constant(Tensor({256, 2}, pairs)), codes), -1);
  const Variable scales = repeat(reshape(widened(call.input(2)), ceil_divide(count, block)), block, 0);
  const Variable weights = reshape(slice(values, 0, count) * slice(scales, 0, count), sizes);
  return cast(matmul(widened(call.input()), weights, {.transpose_b = call.integer("transB", 1) != 0}),
              call.input().dtype());
}

// The weights are [directions, in, 4 * hidden], with settings for each direction or for each of its columns. The inputs
// and states of the steps stay float32, where ONNX Runtime rounds them to bytes.
Values convert_dynamic_quantize_lstm(const Call& call) {
  Values inputs = call.values();
  inputs.resize(8);
  for (const std::size_t weights : {1, 2}) {
    const auto setting = [&](std::size_t offset) {
      const Variable given = call.input(6 + (2 * weights) + offset);
      return cast(given.rank() == 2 ? expand_dims(given, 1) : reshape(given, {-1, 1, 1}), float32);
    };
    inputs[weights] = move_axis((cast(call.input(weights), float32) - setting(1)) * setting(0), -1, -2);
  }
  NodeProto node = call.node();
  node.op = "LSTM";
  return (*converter_for(node.op))(call.with_inputs(std::move(inputs)).as_node(node));
}

}  // namespace

Converters quantized_contrib_converters() {
  return {
      {"com.microsoft.DynamicQuantizeLSTM", convert_dynamic_quantize_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_quantize_matmul},
      {"com.microsoft.GatherBlockQuantized", convert_gather_block_quantized},
      {"com.microsoft.MatMulBnb4", convert_matmul_bnb4},
      {"com.microsoft.MatMulIntegerToFloat", convert_matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", convert_matmul_n_bits},
      {"com.microsoft.QAttention", convert_quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", convert_quantized_embedding_norm},
      {"com.microsoft.QGemm", convert_qgemm},
      {"com.microsoft.QLinearAdd", convert_qlinear_binary},
      {"com.microsoft.QLinearAveragePool", convert_qlinear_unary},
      {"com.microsoft.QLinearConcat", convert_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", convert_qlinear_unary},
      {"com.microsoft.QLinearLeakyRelu", convert_qlinear_unary},
      {"com.microsoft.QLinearMul", convert_qlinear_binary},
      {"com.microsoft.QLinearSigmoid", convert_qlinear_unary},
      {"com.microsoft.QLinearSoftmax", convert_qlinear_unary},
      {"com.microsoft.QLinearWhere", convert_qlinear_where},
  };
}

}  // namespace dodiff::onnx
