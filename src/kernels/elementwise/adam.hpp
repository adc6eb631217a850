#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

struct AdamSettings {
  double beta1;
  double beta2;
  double epsilon;
};

// The op adam_update on `count` elements, in one pass.
Kernel adam_kernel(DType dtype, std::int64_t count, const AdamSettings& settings);

}  // namespace dodiff::kernels
