#pragma once

#include <array>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"

namespace dodiff::kernels {

// Rotary embedding of float32 or float64, from (x, cosines, sines).
struct Rotary {
  DType dtype;
  // Of the row-major result, which is not empty. The last is even.
  Sizes sizes;
  // Of each input, 0 where it is broadcast.
  std::array<Sizes, 3> strides;
  // Whether the tables have an element for each pair, and not for each feature.
  bool by_pair;
  bool interleaved;
  // Applies the transposed matrix, as the gradient does.
  bool transposed;
  // Whether a product is 0 if either factor is, as in a gradient.
  bool chained;
};

Kernel rotary(const Rotary& problem);

}  // namespace dodiff::kernels
