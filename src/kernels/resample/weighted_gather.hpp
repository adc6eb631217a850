#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// A table is [batch, rows, length], a result [batch, points, length], and int64 indices and their weights
// [batch, taps, points]. A negative index is passed over, and one beyond the table is an error.
struct WeightedGather {
  DType dtype;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t taps;
  std::int64_t points;
};

// The result, from (indices, weights, table).
Kernel weighted_gather(const WeightedGather& problem);
// The table's gradient, from (indices, weights, the result's gradient).
Kernel weighted_scatter(const WeightedGather& problem);
// The weights' gradient, from (indices, table, the result's gradient).
Kernel gathered_dots(const WeightedGather& problem);

}  // namespace dodiff::kernels
