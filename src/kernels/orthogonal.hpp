#pragma once

#include <cstdint>

// What follows Eigen's reductions by Householder reflections. Eigen is built for the oldest instruction set, and these
// loops hold most of the work. Its own BDCSVD is also wrong, in version 3.4.0, for some matrices with equal values.
namespace dodiff::kernels {

// A column-major matrix, or none if `data` is null.
struct Basis {
  double* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

// Reflection k is 1 - scales[k] v v^T, where v is 1 at row k + shift, and below that is column k of `packed`.
struct Reflections {
  const double* packed;
  const double* scales;
  std::int64_t count;
  std::int64_t shift;
};

// A band whose largest element is near 1: `size` elements on its diagonal, and one fewer beside it.
struct Band {
  double* diagonal;
  double* beside;
  std::int64_t size;
};

struct OrthogonalLoops {
  // Turns the first columns of the identity into those of the reflections' product. Both have as many rows.
  void (*expand)(const Reflections& reflections, const Basis& identity);
  // Each turns a band into a diagonal by shifted QR steps, and the first columns of its bases with it. The values come
  // in no order, and with either sign. False if they do not converge.
  bool (*diagonalize_symmetric)(const Band& band, const Basis& basis);
  bool (*diagonalize_upper)(const Band& band, const Basis& left, const Basis& right);
};

// Those of the instruction set in use.
OrthogonalLoops orthogonal_loops();

}  // namespace dodiff::kernels
