#pragma once

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/reduce/reduce_loops.hpp"

// Kernels that walk along one axis in order, carrying a value.
namespace dodiff::kernels {

// Running sums or products. Reals are carried in double.
Kernel cumulative(Combine combine, DType dtype, const AroundAxis& around, bool exclusive, bool reverse);

// y[0] = 0 and y[i + 1] = chain(a[i], y[i]) + b[i], for the real inputs a and b.
Kernel linear_recurrence(DType dtype, const AroundAxis& around, bool reverse);

// The int64 position of the first max or min. The axis is not empty.
Kernel position_of(Combine combine, DType dtype, const AroundAxis& around);

}  // namespace dodiff::kernels
