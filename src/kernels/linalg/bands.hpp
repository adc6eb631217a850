#pragma once

#include <cstdint>

#include "kernels/linalg/reflections.hpp"

// Reductions of a matrix to a band, by reflections from both sides. The matrix is a workspace's, is not empty, and has
// its largest element near 1. The left reflections replace it.
namespace dodiff::kernels {

// The matrix is left band right^T.
struct Reduced {
  Band band;
  Reflections left;
  Reflections right;
};

// To a symmetric band of three diagonals, whose two bases are the same. It reads the lower triangle, and the whole of
// each group's square on the diagonal.
Reduced tridiagonalize(Workspace& space, const View& a);
// To an upper band of two diagonals. The matrix may not be wide.
Reduced bidiagonalize(Workspace& space, const View& a);

// What the results of each keep.
std::int64_t tridiagonal_memory(std::int64_t size);
std::int64_t bidiagonal_memory(std::int64_t columns);
// What either needs besides, while it runs.
std::int64_t reduction_memory(std::int64_t rows, std::int64_t columns);

}  // namespace dodiff::kernels
