#pragma once

#include "dodiff/kernel.hpp"
#include "dodiff/ops/pooling.hpp"
#include "kernels/common/window.hpp"

namespace dodiff::kernels {

struct Pooling {
  DType dtype = float32;
  Window window{};
  PoolType type = PoolType::max;
  bool count_pads = false;
  double p = 2;
};

}  // namespace dodiff::kernels
