#include "kernels/linalg/eigen_spectrum.hpp"
// After the header that configures Eigen.
#include <Eigen/Eigenvalues>

#include "base/message.hpp"

namespace dodiff::kernels {

Spectrum spectrum_of(const OrthogonalLoops& loops, const MatrixSlot& slot, Dense a, bool with_vectors) {
  const Eigen::Index size = a.rows();
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  const double scale = rescale(a);
  const Eigen::Tridiagonalization<Dense> reduced(a);
  Eigen::VectorXd values = reduced.packedMatrix().diagonal();
  Eigen::VectorXd beside = reduced.packedMatrix().diagonal(-1);
  Dense basis;
  if (with_vectors)
    basis = expanded(slot, reduced.packedMatrix(), reduced.householderCoefficients().head(size - 1), 1, size);
  if (!loops.diagonalize_symmetric({values.data(), beside.data(), size}, basis_of(basis))) {
    fail(ErrorKind::numerical, "the eigenvalues of {} do not converge", slot.describe());
  }
  sort_values(values, true, {&basis});
  return {.values = values * scale, .vectors = std::move(basis)};
}

Kernel eigh(const Matrices& matrices, Vectors vectors) {
  const bool with_vectors = vectors != Vectors::none;
  return for_each_matrix(matrices, with_vectors ? 9 : 2,
                         [with_vectors, loops = orthogonal_loops()](const MatrixSlot& slot) {
                           Dense a = read_symmetric(slot);
                           const Eigen::Index size = a.rows();
                           if (!a.allFinite()) {
                             write_matrix(slot, 0, not_numbers(size, 1));
                             if (with_vectors) write_matrix(slot, 1, not_numbers(size, size));
                             return;
                           }
                           auto [values, basis] = spectrum_of(loops, slot, std::move(a), with_vectors);
                           write_matrix(slot, 0, values);
                           for (Eigen::Index column = 0; column < basis.cols(); ++column) make_positive(basis, column);
                           if (with_vectors) write_matrix(slot, 1, basis);
                         });
}

}  // namespace dodiff::kernels
