// Quantised ops, on integers of 8 bits and more. They give the standard's results, and are not faster than reals.
#include <limits>

#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/straight_through.hpp"

namespace dodiff::onnx {
namespace {

// A scale or zero point, fitted to x: one for all, one for each position of `axis`, or one for each block of them.
Variable fitted(const Call& call, const Variable& setting, const Variable& x, std::int64_t axis) {
  if (const std::int64_t block = call.integer("block_size", 0); block > 0) {
    return gather(setting, arange(call.graph(), ops::size_along(x, axis)) / block, axis);
  }
  if (setting.shape().element_count() == 1) return as_scalar(setting);
  return setting.rank() == 1 ? along(setting, axis, x.rank()) : setting;
}

// An input less its zero point, if it has one.
Variable centered(const Call& call, std::size_t input, std::size_t zero, std::int64_t axis, DType dtype) {
  const Variable x = as_reals(call.value(input), dtype);
  return call.has_input(zero) ? x - fitted(call, cast(call.input(zero), dtype), x, axis) : x;
}

// A cast from reals saturates. The gradient passes where the result does not, or would not without `margin` steps.
Value quantized(const Variable& steps, const Variable& zero, double margin = 0) {
  if (!is_integer(zero.dtype())) fail(ErrorKind::unsupported, "cannot quantise to {}", zero.dtype());
  const Variable whole = widened(round(steps));
  const Variable level = whole + cast(zero, whole.dtype());
  Value result = cast(level, zero.dtype());
  result.surrogate = where(abs(level - cast(result.tensor, level.dtype())) <= margin, widened(steps), 0);
  return result;
}

Values integer_sums(const Variable& sums) {
  Value result = cast(sums, int32);
  result.surrogate = sums;
  return {result};
}

Values convert_quantize_linear(const Call& call) {
  const std::int64_t axis = call.integer("axis", 1);
  const DType precision = call.dtype("precision", is_floating(call.input(1).dtype()) ? call.input(1).dtype() : float32);
  const Variable x = cast(call.input(), precision);
  const Variable zero =
      call.has_input(2) ? fitted(call, call.input(2), x, axis) : call.scalar(call.dtype("output_dtype", uint8), 0);
  return {quantized(x / fitted(call, cast(call.input(1), precision), x, axis), zero)};
}

Variable convert_dequantize_linear(const Call& call) {
  const std::int64_t axis = call.integer("axis", 1);
  const Variable scale = fitted(call, widened(call.input(1)), call.input(), axis);
  const DType exact = size_of(call.input().dtype()) < 4 ? float32 : float64;
  return cast(cast(centered(call, 0, 2, axis, exact), scale.dtype()) * scale,
              call.dtype("output_dtype", call.input(1).dtype()));
}

Values convert_dynamic_quantize_linear(const Call& call) {
  const Variable x = call.input();
  const Variable low = minimum(min(stop_gradient(x)), 0);
  const Variable range = maximum(max(stop_gradient(x)), 0) - low;
  const Variable scale = where(equal(range, 0), 1, range) / std::numeric_limits<std::uint8_t>::max();
  const Variable zero = cast(round(-low / scale), uint8);
  // The range holds every element, though rounding the zero point may push the largest one step out of it.
  return {quantized(x / scale, zero, 1), scale, zero};
}

// The operands are inputs `a` and `b`, and their zero points `a_zero` and `b_zero`.
struct Operands {
  std::size_t a;
  std::size_t a_zero;
  std::size_t b;
  std::size_t b_zero;
};
constexpr Operands kIntegerOperands{.a = 0, .a_zero = 2, .b = 1, .b_zero = 3};
constexpr Operands kLinearOperands{.a = 0, .a_zero = 2, .b = 3, .b_zero = 5};

// Both are exact in float64.
Variable integer_product(const Call& call, Operands at) {
  return matmul(centered(call, at.a, at.a_zero, -2, float64), centered(call, at.b, at.b_zero, -1, float64));
}

Variable integer_convolution(const Call& call, Operands at) {
  return convolve(call, centered(call, at.a, at.a_zero, 1, float64), centered(call, at.b, at.b_zero, 0, float64));
}

// The first operand's scale lies along `row_axis` of the sums, and the second's along `column_axis`.
Values requantized(const Call& call, const Variable& sums, std::int64_t row_axis, std::int64_t column_axis) {
  const auto scale = [&](std::size_t input, std::int64_t axis) { return fitted(call, call.input(input), sums, axis); };
  const Variable factor = scale(1, row_axis) * scale(4, column_axis) / scale(6, row_axis);
  return {quantized(sums * cast(factor, float64), fitted(call, call.input(7), sums, row_axis))};
}

}  // namespace

Converters quantization_converters() {
  return {
      {"ConvInteger", [](const Call& call) { return integer_sums(integer_convolution(call, kIntegerOperands)); }},
      {"DequantizeLinear", convert_dequantize_linear},
      {"DynamicQuantizeLinear", convert_dynamic_quantize_linear},
      {"MatMulInteger", [](const Call& call) { return integer_sums(integer_product(call, kIntegerOperands)); }},
      {"QLinearConv",
       [](const Call& call) {
         Variable sums = integer_convolution(call, kLinearOperands);
         if (call.has_input(8)) sums += along(as_reals(call.value(8), float64), 1, sums.rank());
         return requantized(call, sums, 1, 1);
       }},
      {"QLinearMatMul",
       [](const Call& call) { return requantized(call, integer_product(call, kLinearOperands), -2, -1); }},
      {"QuantizeLinear", convert_quantize_linear},
  };
}

}  // namespace dodiff::onnx
