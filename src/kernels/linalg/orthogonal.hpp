#pragma once

#include <cstdint>

// The iterations that follow Eigen's reduction of a matrix to a band. They are ours because their rotations hold most
// of the work, and Eigen is built for the oldest instruction set. Its BDCSVD is also wrong, in version 3.4.0, for some
// matrices with equal values, and its JacobiSVD is far slower.
namespace dodiff::kernels {

// A column-major matrix, or none if `data` is null.
struct Basis {
  double* data = nullptr;
  std::int64_t rows = 0;
};

// A band whose largest element is near 1: `size` elements on its diagonal, and one fewer beside it.
struct Band {
  double* diagonal;
  double* beside;
  std::int64_t size;
};

struct OrthogonalLoops {
  // Each turns a band into a diagonal by shifted QR steps, and the first columns of its bases with it. The values come
  // in no order, and with either sign. False if they do not converge.
  bool (*diagonalize_symmetric)(const Band& band, const Basis& basis);
  bool (*diagonalize_upper)(const Band& band, const Basis& left, const Basis& right);
};

// Those of the instruction set in use.
OrthogonalLoops orthogonal_loops();

}  // namespace dodiff::kernels
