#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"
#include "kernels/gemm/matmul_operand.hpp"

namespace dodiff::kernels {

// NumPy's matmul of inputs 0 and 1 into a row-major output, which it finishes tile by tile.
Kernel matmul_kernel(DType dtype, const MatmulOperand& a, const MatmulOperand& b);

// A float32 or float64 right operand of rank 2 that many products share is best packed once. The packed form is a
// flat tensor of this many elements, and belongs to the instruction set.
std::int64_t packed_right_size(DType dtype, const MatmulOperand& b);
// Makes it from input 0.
Kernel pack_right_kernel(DType dtype, const MatmulOperand& b);
// matmul_kernel where input 1 is the packed form of `b`, whose strides do not matter.
Kernel packed_matmul_kernel(DType dtype, const MatmulOperand& a, const MatmulOperand& b);

}  // namespace dodiff::kernels
