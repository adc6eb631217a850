#pragma once

#include "kernels/linalg/matrix_batch.hpp"

namespace dodiff::kernels {

// The principal square root of a general matrix.
Kernel sqrtm(const Matrices& matrices);
// The z with x z + z x = c, where x and c are the two inputs. It is the root's derivative along c, if x is the root.
Kernel sqrtm_bp(const Matrices& matrices);

}  // namespace dodiff::kernels
