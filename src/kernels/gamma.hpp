#pragma once

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// The loops of log |Γ(x)| and of its derivative of `order` + 1, for float32 and float64.
Loop lgamma_loop(DType dtype);
Loop polygamma_loop(DType dtype, int order);

}  // namespace dodiff::kernels
