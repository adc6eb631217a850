#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// x is [rows, columns] of float32 or float64, and not empty; the scale and the bias are [columns].
struct LayerNorm {
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
  double epsilon;
};

// From (x, scale, bias).
Kernel layer_norm(const LayerNorm& problem);
// The gradients of those three, from (x, scale, bias, gradient), in one pass over memory.
Kernel layer_norm_bp(const LayerNorm& problem);

}  // namespace dodiff::kernels
