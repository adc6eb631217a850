#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"

namespace dodiff::kernels {

// Around each element, the `below` elements before it along an axis and the `above` after it, as far as they exist.
struct Neighbourhood {
  DType dtype = float32;
  Sizes sizes{};
  std::int64_t axis = 0;
  std::int64_t below = 0;
  std::int64_t above = 0;
};

struct LrnConstants {
  double bias = 1;
  double alpha = 1;
  double beta = 0.5;
};

}  // namespace dodiff::kernels
