#pragma once

#include <optional>

#include "base/elements.hpp"
#include "dodiff/graph.hpp"

// float16 and bfloat16 are computed in float32 and rounded once. These are the pieces that rules use for that.
namespace dodiff::ops {

// x in its computing type.
Variable widened(const Variable& x);
Variables widened(Variables all);
Tensor widened(const Tensor& x);

// float16 or bfloat16, if every floating variable among them has that type.
std::optional<DType> half_type(const Variables& all);

// A gradient or a tangent in its computing type. The differentiator gives a half-precision variable a cast of a float32
// gradient, and this returns the float32 one, so that gradients are not rounded on their way back.
Variable unrounded(const Variable& gradient);

}  // namespace dodiff::ops
