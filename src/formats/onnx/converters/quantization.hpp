#pragma once

#include "formats/onnx/call.hpp"

// What the standard's quantised ops and ONNX Runtime's share.
namespace dodiff::onnx {

// `steps` rounded and added to `zero`, in its type, with saturation. The gradient passes where the result does not
// saturate, or would not without `margin` steps.
Value quantized(const Variable& steps, const Variable& zero, double margin = 0);
// The results of DynamicQuantizeLinear: the codes, their scale and their zero point.
Values dynamically_quantized(const Variable& x);
// DequantizeLinear of the call's first three inputs, in float32 or wider. `block` is 0 if there are no blocks.
Variable dequantized(const Call& call, std::int64_t axis, std::int64_t block);

// The operands are inputs `a` and `b`, and their zero points `a_zero` and `b_zero`.
struct Operands {
  std::size_t a;
  std::size_t a_zero;
  std::size_t b;
  std::size_t b_zero;
};
// MatMulInteger.
Value integer_product(const Call& call, Operands at);

}  // namespace dodiff::onnx
