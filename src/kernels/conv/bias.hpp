#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/common/rectifier.hpp"

namespace dodiff::kernels {

// `kernel`, whose tiles get a bias and a rectifier in one pass before they are finished. The bias is a third input,
// with one element for each of the result's `channels`.
Kernel with_bias(Kernel kernel, DType dtype, std::int64_t channels, Rectifier rectifier);

}  // namespace dodiff::kernels
