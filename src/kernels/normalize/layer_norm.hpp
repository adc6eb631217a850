#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/normalize/normalized_rows.hpp"

namespace dodiff::kernels {

// From (x, scale, bias). If the problem is not centred, both kernels do without the bias and its gradient.
Kernel layer_norm(const LayerNorm& problem);
// The gradients of those three, from (x, scale, bias, gradient), in one pass over memory.
Kernel layer_norm_bp(const LayerNorm& problem);

}  // namespace dodiff::kernels
