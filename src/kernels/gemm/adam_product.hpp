#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/elementwise/adam.hpp"
#include "kernels/gemm/matrix.hpp"

namespace dodiff::kernels {

// The op adam_update in float32, where the gradient is the transpose of a [depth, rows] matrix times a [depth, columns]
// one. Those are inputs 3 and 6. Each tile of the gradient is used while it is in the cache, and the parameter and its
// moments are fetched while the tile is multiplied.
Kernel adam_product_kernel(const GemmSizes& sizes, const AdamSettings& settings);

}  // namespace dodiff::kernels
