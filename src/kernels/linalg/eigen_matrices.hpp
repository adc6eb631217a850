#pragma once

// A program may use Eigen too, compiled for another instruction set and so another alignment. In a namespace of its
// own, this copy's templates cannot be merged with that one's by the linker.
#define Eigen dodiff_eigen  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MAX_ALIGN_BYTES 64  // for our own vector loops over its matrices
#define EIGEN_MPL2_ONLY
#define EIGEN_NO_DEBUG

#include <Eigen/Core>
#include <limits>

#include "kernels/linalg/factorizations.hpp"

// What the kernels that use Eigen share. This header comes before any of Eigen's.
namespace dodiff::kernels {

using Dense = Eigen::MatrixXd;

inline Dense read_matrix(const MatrixSlot& slot, std::size_t input = 0) {
  Dense matrix(slot.rows(), slot.columns());
  slot.read(input, matrix.data());
  return matrix;
}

// (a + a^T) / 2 in the lower triangle, which is all that Eigen reads.
inline Dense read_symmetric(const MatrixSlot& slot) {
  Dense a = read_matrix(slot);
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    for (Eigen::Index i = j + 1; i < a.rows(); ++i) a(i, j) = 0.5 * a(i, j) + 0.5 * a(j, i);
  }
  return a;
}

inline void write_matrix(const MatrixSlot& slot, std::size_t output, const Dense& matrix) {
  slot.write(output, matrix.data(), matrix.rows(), matrix.cols());
}

inline Dense not_numbers(Eigen::Index rows, Eigen::Index columns) {
  return Dense::Constant(rows, columns, std::numeric_limits<double>::quiet_NaN());
}

// Negates a column, and says so, if its largest element is negative. The first of those that only rounding tells
// apart counts as the largest.
inline bool make_positive(Dense& vectors, Eigen::Index column) {
  constexpr double kNearly = 1 - 1e-9;
  const double largest = kNearly * vectors.col(column).cwiseAbs().maxCoeff();
  Eigen::Index row = 0;
  while (std::abs(vectors(row, column)) < largest) ++row;
  const bool negative = vectors(row, column) < 0;
  if (negative) vectors.col(column) *= -1;
  return negative;
}

// The cofactors of a square matrix through its inverse, or no elements where that divides by zero or overflows.
Dense regular_cofactors(const MatrixSlot& slot, Dense a);
// The pseudo-inverse of a matrix that is not wide by way of QR, or no elements if a singular value may be `cutoff`
// times the greatest or less.
Dense full_rank_pinv(const MatrixSlot& slot, Dense a, double cutoff);

}  // namespace dodiff::kernels
