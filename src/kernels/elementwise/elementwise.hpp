#pragma once

#include <numbers>
#include <span>
#include <string_view>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// The inner loop of an elementwise op, by the op's name, for the instruction set in use. `dtype` is that of
// the operands that are not conditions, and is neither float16 nor bfloat16. `parameter` is the op's real attribute.
Loop elementwise_loop(std::string_view name, DType dtype, double parameter = 0);

// The loop that does base/elements.hpp's `convert`, between any two types.
Loop cast_loop(DType from, DType to);

// The approximate GELU is x * sigmoid(kGeluLinear * x + kGeluCubic * x³).
inline constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

// The rest is for the files that hold the loops.
struct NamedLoop {
  std::string_view name;
  Loop::Function function;
  int cost = 1;
};
using NamedLoops = std::span<const NamedLoop>;

NamedLoops vector_arithmetic_loops(DType dtype);
NamedLoops vector_math_loops(DType dtype);
NamedLoops vector_rare_loops(DType dtype);
NamedLoops plain_loops(DType dtype);
NamedLoops bit_loops(DType dtype);

}  // namespace dodiff::kernels
