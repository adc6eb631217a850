#pragma once

#include <cstddef>

#include "kernels/linalg/divided_differences.hpp"
#include "kernels/linalg/matrix_batch.hpp"

namespace dodiff::kernels {

// The function of input 0's symmetric part, differentiated along each of the `directions` inputs after it.
Kernel symmetric_function(const Matrices& matrices, ScalarFunction function, std::size_t directions);

}  // namespace dodiff::kernels
