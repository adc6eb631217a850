#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/normalize/neighbourhood.hpp"

namespace dodiff::kernels {

// From x to y, and from x and y's gradient to x's gradient. Like window_sum, they call KernelCall::finish.
Kernel lrn(const Neighbourhood& window, const LrnConstants& constants);
Kernel lrn_bp(const Neighbourhood& window, const LrnConstants& constants);
// The sum over each element's neighbourhood.
Kernel window_sum(const Neighbourhood& window);

}  // namespace dodiff::kernels
