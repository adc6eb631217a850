// The standard's quantised ops.
#include "formats/onnx/converters/quantization.hpp"

#include <limits>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/quantization.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/packed.hpp"
#include "formats/onnx/straight_through.hpp"
#include "ops/support/arguments.hpp"

namespace dodiff::onnx {
namespace {

// A scale or zero point, fitted to x: one for all, one for each position of `axis`, or one for each block of them.
Variable fitted(const Variable& setting, const Variable& x, std::int64_t axis, std::int64_t block = 0) {
  if (block > 0) return gather(setting, arange(x.graph(), ops::size_along(x, axis)) / block, axis);
  if (setting.shape().element_count() == 1) return as_scalar(setting);
  return setting.rank() == 1 ? along(setting, axis, x.rank()) : setting;
}

// An input less its zero point, if it has one.
Variable centered(const Call& call, std::size_t input, std::size_t zero, std::int64_t axis, DType dtype,
                  std::int64_t block = 0) {
  const Variable x = as_reals(call.value(input), dtype);
  return call.has_input(zero) ? x - fitted(cast(call.input(zero), dtype), x, axis, block) : x;
}

Values integer_sums(const Variable& sums) {
  Value result = cast(sums, int32);
  result.surrogate = sums;
  return {result};
}

Values convert_quantize_linear(const Call& call) {
  const std::int64_t axis = call.integer("axis", 1);
  const std::int64_t block = call.integer("block_size", 0);
  const DType precision = call.dtype("precision", is_floating(call.input(1).dtype()) ? call.input(1).dtype() : float32);
  const Variable x = cast(call.input(), precision);
  const Variable zero =
      call.has_input(2) ? fitted(call.input(2), x, axis, block) : call.scalar(call.dtype("output_dtype", uint8), 0);
  const Variable steps = x / fitted(cast(call.input(1), precision), x, axis, block);
  if (!call.value(2).packed.defined()) return {quantized(steps, zero)};
  const Variable lowest = (zero.dtype() == int8 ? -8 : 0) - cast(zero, precision);
  return {quantized(minimum(maximum(steps, lowest), lowest + 15), zero)};
}

// A matrix of packed or blocked codes, in the op that products can read; or no variable.
Variable dequantized_matrix(const Call& call, std::int64_t axis, std::int64_t block) {
  const Value codes = call.value(0);
  const Shape shape = codes.tensor.shape();
  const bool is_packed = codes.packed.defined();
  if (!shape.is_static() || shape.rank() != 2 || shape.element_count() == 0 || codes.surrogate.defined() ||
      !call.input(1).shape().is_static() || (codes.tensor.dtype() != int8 && codes.tensor.dtype() != uint8) ||
      (is_packed ? shape[1].size() % 2 != 0 : block <= 0)) {
    return {};
  }
  const Sizes sizes = shape.sizes();
  Sizes extent = block > 0 ? Sizes{1, 1} : sizes;
  if (block > 0 || call.input(1).shape().element_count() != 1)
    extent[normalize_axis(axis, 2)] = std::max<std::int64_t>(block, 1);
  const Sizes blocks{ceil_divide(sizes[0], extent[0]), ceil_divide(sizes[1], extent[1])};
  const auto for_blocks = [&](const Variable& setting) { return block > 0 ? setting : reshape(setting, blocks); };
  Variable zeros = call.has_input(2) ? for_blocks(settled(call.input(2))) : Variable();
  if (!zeros.defined() && codes.tensor.dtype() == uint8) {
    ops::expect_shape("the scales", for_blocks(widened(call.input(1))), blocks);
    zeros = call.graph().constant(Tensor::zeros(uint8, blocks));
  }
  return dequantize(is_packed ? reshape(codes.packed, {sizes[0], sizes[1] / 2}) : codes.tensor,
                    for_blocks(widened(call.input(1))),
                    {.bits = is_packed ? 4 : 8, .block_size = extent[1], .block_rows = extent[0]}, zeros);
}

Variable convert_dequantize_linear(const Call& call) {
  return cast(dequantized(call, call.integer("axis", 1), call.integer("block_size", 0)),
              call.dtype("output_dtype", call.input(1).dtype()));
}

constexpr Operands kIntegerOperands{.a = 0, .a_zero = 2, .b = 1, .b_zero = 3};
constexpr Operands kLinearOperands{.a = 0, .a_zero = 2, .b = 3, .b_zero = 5};

// It is exact in float64.
Variable integer_convolution(const Call& call, Operands at) {
  return convolve(call, centered(call, at.a, at.a_zero, 1, float64), centered(call, at.b, at.b_zero, 0, float64));
}

// The first operand's scale lies along `row_axis` of the sums, and the second's along `column_axis`.
Values requantized(const Call& call, const Variable& sums, std::int64_t row_axis, std::int64_t column_axis) {
  const auto scale = [&](std::size_t input, std::int64_t axis) { return fitted(call.input(input), sums, axis); };
  const Variable factor = scale(1, row_axis) * scale(4, column_axis) / scale(6, row_axis);
  return {quantized(sums * cast(factor, float64), fitted(call.input(7), sums, row_axis))};
}

}  // namespace

Value quantized(const Variable& steps, const Variable& zero, double margin) {
  if (!is_integer(zero.dtype())) fail(ErrorKind::unsupported, "cannot quantise to {}", zero.dtype());
  const Variable whole = widened(round(steps));
  const Variable level = whole + cast(zero, whole.dtype());
  Value result = cast(level, zero.dtype());
  result.surrogate = where(abs(level - cast(result.tensor, level.dtype())) <= margin, widened(steps), 0);
  return result;
}

Variable dequantized(const Call& call, std::int64_t axis, std::int64_t block) {
  if (Variable matrix = dequantized_matrix(call, axis, block); matrix.defined()) return matrix;
  const Variable scale = fitted(widened(call.input(1)), call.input(), axis, block);
  const DType exact = size_of(call.input().dtype()) < 4 ? float32 : float64;
  return cast(centered(call, 0, 2, axis, exact, block), scale.dtype()) * scale;
}

Values dynamically_quantized(const Variable& x) {
  const Variable low = minimum(min(stop_gradient(x)), 0);
  const Variable range = maximum(max(stop_gradient(x)), 0) - low;
  const Variable scale = where(equal(range, 0), 1, range) / std::numeric_limits<std::uint8_t>::max();
  const Variable zero = cast(round(-low / scale), uint8);
  // The range holds every element, though rounding the zero point may push the largest one step out of it.
  return {quantized(x / scale, zero, 1), scale, zero};
}

Value integer_product(const Call& call, Operands at) {
  const auto product_as = [&](DType real) {
    return matmul(centered(call, at.a, at.a_zero, -2, real), centered(call, at.b, at.b_zero, -1, real));
  };
  const auto zero_of = [&](std::size_t input, std::size_t zero) {
    if (!call.has_input(zero)) return call.scalar(call.input(input).dtype(), 0);
    return call.input(zero).shape().element_count() == 1 ? as_scalar(call.input(zero)) : call.input(zero);
  };
  const Variables inputs{call.input(at.a), call.input(at.b), zero_of(at.a, at.a_zero), zero_of(at.b, at.b_zero)};
  const auto is_bytes = [](const Variable& x) { return x.dtype() == int8 || x.dtype() == uint8; };
  // float64 is exact too, and takes batches of weights and zero points for each row.
  if (!std::ranges::all_of(inputs, is_bytes) || inputs[1].rank() != 2 || inputs[2].rank() != 0 ||
      inputs[3].rank() > 1) {
    return integer_sums(product_as(float64)).front();
  }
  Value sums = apply_op("integer_matmul", inputs);
  if (!call.value(at.a).surrogate.defined() && !call.value(at.b).surrogate.defined()) return sums;
  // Only gradients need the product of reals.
  const auto first = [](const Variables& arguments) { return Variables{arguments[0]}; };
  const auto to_second = [](const Variables& /*arguments*/, const Variables& /*results*/, const Variables& cotangents) {
    return Variables{Variable(), cotangents[0]};
  };
  sums.surrogate = custom_gradient(first, to_second, {cast(sums.tensor, float32), product_as(float32)}).front();
  return sums;
}

Converters quantization_converters() {
  return {
      {"ConvInteger", [](const Call& call) { return integer_sums(integer_convolution(call, kIntegerOperands)); }},
      {"DequantizeLinear", convert_dequantize_linear},
      {"DynamicQuantizeLinear", [](const Call& call) { return dynamically_quantized(call.input()); }},
      {"MatMulInteger", [](const Call& call) { return Values{integer_product(call, kIntegerOperands)}; }},
      {"QLinearConv",
       [](const Call& call) {
         Variable sums = integer_convolution(call, kLinearOperands);
         if (call.has_input(8)) sums += along(as_reals(call.value(8), float64), 1, sums.rank());
         return requantized(call, sums, 1, 1);
       }},
      {"QLinearMatMul",
       [](const Call& call) {
         return requantized(call, as_reals(integer_product(call, kLinearOperands), float64), -2, -1);
       }},
      {"QuantizeLinear", convert_quantize_linear},
      {"com.microsoft.DequantizeLinear", convert_dequantize_linear},
      {"com.microsoft.QuantizeLinear", convert_quantize_linear},
  };
}

}  // namespace dodiff::onnx
