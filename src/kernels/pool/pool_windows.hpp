#pragma once

#include "dodiff/kernel.hpp"
#include "kernels/common/window.hpp"

namespace dodiff::kernels {

// From an image to its windows' cells, with zeros for padding: the pooled shape with an axis of taps after the batch.
Kernel extract_windows(DType dtype, const Window& window);
// Its adjoint, which adds each cell back where it came from.
Kernel fold_windows(DType dtype, const Window& window);

}  // namespace dodiff::kernels
