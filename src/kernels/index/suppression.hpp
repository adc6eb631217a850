#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

struct Suppression {
  DType dtype;
  std::int64_t sets;
  std::int64_t boxes;
  std::int64_t limit;
  bool centers;
};

// From boxes [sets, boxes, 4], scores [sets, boxes] and the two thresholds, to the numbers of the boxes that each set
// keeps, followed by -1.
Kernel non_max_suppression(const Suppression& problem);

}  // namespace dodiff::kernels
