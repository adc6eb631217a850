#pragma once

#include "kernels/common/copy.hpp"

namespace dodiff::kernels {

// Adds a small matrix, whose rows are contiguous, to running totals. The totals' stride is 0 along an axis that is
// summed, and else 1 along the columns.
using Accumulate = void (*)(const void* source, double* totals, const StridedCopy::Axis& rows,
                            const StridedCopy::Axis& columns);

// For float32 or float64.
Accumulate accumulate_loop(DType dtype);

}  // namespace dodiff::kernels
