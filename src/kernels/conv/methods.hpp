#pragma once

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/conv/geometry.hpp"

// The methods among which convolution.cpp chooses. Each has a kernel for the convolution or its transpose, which takes
// packed weights, and one for the weights' gradient. No image is empty.
namespace dodiff::kernels {

// Whether no tap reaches some positions of the result, as in a transpose whose stride is longer than its kernel.
inline bool leaves_gaps(const Convolution& convolution, bool transposed) {
  std::int64_t reached = 0;
  for (const Phase& phase : convolution.phases(transposed)) {
    std::int64_t positions = 1;
    for (const PatchAxis& axis : phase) positions *= ceil_divide(axis.result_size - axis.origin, axis.spacing);
    reached += positions;
  }
  return reached < convolution.result(transposed).positions();
}

// Matrix products of patches by weights. It takes any convolution whose groups are not narrow.
Kernel direct_kernel(DType dtype, const Convolution& convolution, bool transposed);
Kernel direct_gradient_kernel(DType dtype, const Convolution& convolution);

// For narrow groups, of which each vector holds several. A transpose has nothing to finish.
Kernel depthwise_kernel(DType dtype, const Convolution& convolution, bool transposed, const ConvFinish& finish = {});
Kernel depthwise_gradient_kernel(DType dtype, const Convolution& convolution);

// Winograd's F(4x4, 3x3) in float32, for a convolution that PackedWeights::suits_winograd. These kernels look at their
// operands first, and use the direct method unless those are finite and of moderate range.
Kernel winograd_kernel(const Convolution& convolution, bool transposed);
Kernel winograd_gradient_kernel(const Convolution& convolution);
// Whether each is likely to be faster than the direct method.
bool winograd_pays(const Convolution& convolution, bool transposed);
bool winograd_gradient_pays(const Convolution& convolution);

}  // namespace dodiff::kernels
