#pragma once

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// gradient * x / norm from the operands (x, norm, gradient): zero where any is, and with no needless overflow.
Loop norm2_bp_loop(DType dtype);

}  // namespace dodiff::kernels
