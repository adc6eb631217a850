#pragma once

#include "kernels/index/gather.hpp"

namespace dodiff::kernels {

// scatter, for any element type. It combines float16 and bfloat16 in float32, and rounds each element once.
Kernel scatter_any_type(const Indexing& indexing, ScatterMode mode);

}  // namespace dodiff::kernels
