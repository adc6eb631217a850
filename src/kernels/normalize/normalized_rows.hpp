#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"

namespace dodiff::kernels {

// x is [rows, columns] of float32 or float64, and not empty; the scale and the bias are [columns].
struct LayerNorm {
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
  double epsilon;
  // RMS norm takes no mean away, and has no bias.
  bool is_centered = true;
};

}  // namespace dodiff::kernels
