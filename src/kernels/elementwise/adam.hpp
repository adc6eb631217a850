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

// Does the op adam_update for the elements [begin, end) of the call's operands.
using AdamUpdate = void (*)(const KernelCall& call, const AdamSettings& settings, std::int64_t begin, std::int64_t end);
AdamUpdate adam_loop(DType dtype);

// The op adam_update on `count` elements, in one pass.
Kernel adam_kernel(DType dtype, std::int64_t count, const AdamSettings& settings);

}  // namespace dodiff::kernels
