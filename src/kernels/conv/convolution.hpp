#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "kernels/common/window.hpp"

// Convolution and its two adjoints, on channels-last images of float32 or float64. Weights are
// [output_channels, window.channels / groups, *kernel]. Padding is multiplied like any other zero.
namespace dodiff::kernels {

struct Convolution {
  Window window;
  std::int64_t output_channels;
  std::int64_t groups;
};

// From the input and the weights to the output, which it finishes tile by tile.
Kernel conv_kernel(DType dtype, const Convolution& convolution);
// From the output's gradient and the weights to the input's gradient, which it finishes tile by tile.
Kernel conv_transpose_kernel(DType dtype, const Convolution& convolution);
// From the input and the output's gradient to the weights' gradient.
Kernel conv_weight_gradient_kernel(DType dtype, const Convolution& convolution);

}  // namespace dodiff::kernels
