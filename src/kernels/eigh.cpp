#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/Eigenvalues>

#include "base/message.hpp"

namespace dodiff::kernels {

Kernel eigh(const Matrices& matrices, Vectors vectors) {
  const bool with_vectors = vectors != Vectors::none;
  return for_each_matrix(matrices, with_vectors ? 9 : 2, [with_vectors](const MatrixSlot& slot) {
    const Dense a = read_symmetric(slot);
    if (!a.allFinite()) {
      write_matrix(slot, 0, not_numbers(a.rows(), 1));
      if (with_vectors) write_matrix(slot, 1, not_numbers(a.rows(), a.rows()));
      return;
    }
    const Eigen::SelfAdjointEigenSolver<Dense> solver(
        a, with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    if (solver.info() != Eigen::Success) fail("the eigenvalues of {} do not converge", slot.describe());
    slot.write(0, solver.eigenvalues().data(), a.rows(), 1);
    if (!with_vectors) return;
    Dense basis = solver.eigenvectors();
    for (Eigen::Index column = 0; column < basis.cols(); ++column) make_positive(basis, column);
    write_matrix(slot, 1, basis);
  });
}

}  // namespace dodiff::kernels
