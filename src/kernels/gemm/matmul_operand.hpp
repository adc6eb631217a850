#pragma once

#include "dodiff/shape.hpp"

namespace dodiff::kernels {

// A tensor operand of a matmul, in elements.
struct MatmulOperand {
  Sizes sizes;
  Sizes strides;
  // Whether its last two axes are swapped first. It means nothing for a vector.
  bool transposed = false;
};

}  // namespace dodiff::kernels
