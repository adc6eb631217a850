#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/linalg/view.hpp"

// QR iterations, which diagonalise the bands that are too short to divide.
namespace dodiff::kernels {

// A band of a matrix whose largest element is near 1: `size` elements on its diagonal, and one fewer beside it.
struct Band {
  double* diagonal;
  double* beside;
  std::int64_t size;
  // Whether an upper band has one more column. It then has `size` elements beside its diagonal, and room for one more
  // on it. The last column of its right basis becomes its null vector.
  bool wide = false;
};

// An element beside the diagonal is negligible up to these magnitudes, or if it is lost in rounding its neighbours.
inline constexpr double kNegligibleIfSymmetric = 0x1p-104;
inline constexpr double kNegligibleIfUpper = 0x1p-55;

inline bool splits_after(const Band& band, std::int64_t i, double negligible) {
  const double neighbours = std::abs(band.diagonal[i]) + std::abs(band.diagonal[i + 1]);
  return std::abs(band.beside[i]) <= std::max(negligible, 0x1p-53 * neighbours);
}

struct OrthogonalLoops {
  // Each turns a band into a diagonal by shifted QR steps, and the first columns of its bases with it. The values come
  // in no order, and with either sign. False if they do not converge. The bases have whole groups of rows.
  bool (*diagonalize_symmetric)(const Band& band, const View& basis);
  bool (*diagonalize_upper)(const Band& band, const View& left, const View& right);
};

// Those of the instruction set in use.
OrthogonalLoops orthogonal_loops();

}  // namespace dodiff::kernels
