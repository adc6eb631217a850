#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "kernels/narrow/narrow_matrix.hpp"

// Kernels that read a matrix in its stored form. None makes a copy of it that is larger than a cache.
namespace dodiff::kernels {

// The matrix in the inputs, as float32.
Kernel widen_kernel(const NarrowMatrix& matrix);

// round_to_int8 of float32 rows. `block` is a multiple of 16.
Kernel rounding_kernel(std::int64_t rows, std::int64_t columns, std::int64_t block);

struct NarrowProduct {
  std::int64_t rows;
  NarrowMatrix matrix;
  bool transposed;
  // Whether x first goes through round_to_int8, with the matrix's blocks. These are then a part of one row, and a
  // power of two from 16 to 256 long, and the matrix is transposed.
  bool rounds;
};
// Input 0, a row-major float32 x, times the matrix in the other inputs. It finishes its output tile by tile.
Kernel narrow_matmul_kernel(const NarrowProduct& product);

// (a - a's zero point) times (b - b's zero points) as int32, from these four inputs: a, b, and a scalar and a vector
// with their types. It finishes its output tile by tile.
Kernel integer_matmul_kernel(std::int64_t rows, bool a_is_signed, const NarrowMatrix& b);

}  // namespace dodiff::kernels
