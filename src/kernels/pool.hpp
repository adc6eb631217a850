#pragma once

#include "dodiff/kernel.hpp"
#include "dodiff/ops/pooling.hpp"
#include "kernels/window.hpp"

namespace dodiff::kernels {

struct Pooling {
  DType dtype = float32;
  Window window{};
  PoolType type = PoolType::max;
  bool count_pads = false;
  double p = 2;
};

// From x to y, and from x and y's gradient to x's gradient. Both call KernelCall::finish.
Kernel pool_forward(const Pooling& pooling);
Kernel pool_backward(const Pooling& pooling);
// From x and values shaped like it to the value at each window's maximum of x. It calls KernelCall::finish too.
Kernel max_pool_select(DType dtype, const Window& window);

// From an image to its windows' cells, with zeros for padding: the pooled shape with an axis of taps after the batch.
Kernel extract_windows(DType dtype, const Window& window);
// Its adjoint, which adds each cell back where it came from.
Kernel fold_windows(DType dtype, const Window& window);

}  // namespace dodiff::kernels
