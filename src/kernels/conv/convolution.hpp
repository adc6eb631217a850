#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/conv/geometry.hpp"

// Convolution and its two adjoints, on channels-last images of float32 or float64. Weights are
// [output_channels, window.channels / groups, *kernel]. Padding is multiplied like any other zero.
namespace dodiff::kernels {

// These three multiply term by term.

// From the input and the weights to the output, which it finishes tile by tile.
Kernel conv_kernel(DType dtype, const Convolution& convolution);
// From the output's gradient and the weights to the input's gradient, which it finishes tile by tile.
Kernel conv_transpose_kernel(DType dtype, const Convolution& convolution);
// From the input and the output's gradient to the weights' gradient.
Kernel conv_weight_gradient_kernel(DType dtype, const Convolution& convolution);

// Plans use the two below, which take Winograd's method where that is faster.

// A convolution or its transpose, by weights that PackedWeights has packed.
Kernel packed_conv_kernel(DType dtype, const Convolution& convolution, bool transposed, const ConvFinish& finish);
Kernel fastest_weight_gradient_kernel(DType dtype, const Convolution& convolution);

}  // namespace dodiff::kernels
