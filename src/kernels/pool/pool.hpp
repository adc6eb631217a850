#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/common/window.hpp"
#include "kernels/pool/pooling.hpp"

namespace dodiff::kernels {

// From x to y, and from x and y's gradient to x's gradient. Both call KernelCall::finish.
Kernel pool(const Pooling& pooling);
Kernel pool_bp(const Pooling& pooling);
// From x and values shaped like it to the value at each window's maximum of x. It calls KernelCall::finish too.
Kernel max_pool_select(DType dtype, const Window& window);

}  // namespace dodiff::kernels
