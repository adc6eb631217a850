#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/Cholesky>

#include "base/message.hpp"

namespace dodiff::kernels {

Kernel cholesky(const Matrices& matrices) {
  return for_each_matrix(matrices, 1.0 / 3, [](const MatrixSlot& slot) {
    Dense a = read_symmetric(slot);
    const Eigen::LLT<Eigen::Ref<Dense>> in_place(a);
    if (in_place.info() != Eigen::Success) fail("{} is not positive definite", slot.describe());
    a.triangularView<Eigen::StrictlyUpper>().setZero();
    write_matrix(slot, 0, a);
  });
}

}  // namespace dodiff::kernels
