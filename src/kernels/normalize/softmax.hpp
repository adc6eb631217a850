#pragma once

#include <cstdint>

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// The ops built on softmax, each with its inputs.
enum class SoftmaxOp : std::uint8_t {
  softmax,           // x
  softmax_bp,        // result, gradient
  log_softmax,       // x
  log_softmax_bp,    // result, gradient
  cross_entropy,     // logits, classes; one loss for each line
  cross_entropy_bp,  // logits, classes, the gradient of each line's loss
};

// `dtype` is float32 or float64. A class that is out of range throws.
Kernel softmax(SoftmaxOp op, DType dtype, const AroundAxis& around, DType class_dtype = int64);

}  // namespace dodiff::kernels
