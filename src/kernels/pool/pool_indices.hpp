#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/common/window.hpp"

namespace dodiff::kernels {

// For each window, the spatial position of its first NaN or else its first greatest cell, or -1 if it has no cell.
Kernel max_pool_indices(DType dtype, const Window& window);

}  // namespace dodiff::kernels
