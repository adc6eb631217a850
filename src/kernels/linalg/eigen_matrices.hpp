#pragma once

// A program may use Eigen too, compiled for another instruction set and so another alignment. In a namespace of its
// own, this copy's templates cannot be merged with that one's by the linker.
#define Eigen dodiff_eigen  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MAX_ALIGN_BYTES 64  // for our own products of its matrices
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

// The cofactors of a square matrix through its inverse, or no elements where that divides by zero or overflows.
Dense regular_cofactors(const MatrixSlot& slot, Dense a);

}  // namespace dodiff::kernels
