#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/QR>
#include <algorithm>

namespace dodiff::kernels {

Kernel qr(const Matrices& matrices, bool full) {
  return for_each_matrix(matrices, 4, [full](const MatrixSlot& slot) {
    const Eigen::Index kept = full ? slot.rows() : std::min(slot.rows(), slot.columns());
    Dense q = Dense::Identity(slot.rows(), kept);
    if (slot.columns() > 0) {
      const Dense a = read_matrix(slot);
      // A reflection sums squares, which must neither overflow nor underflow. A power of two rounds nothing.
      const double largest = a.cwiseAbs().maxCoeff();
      const double scale = std::isnormal(largest) ? std::ldexp(1.0, std::ilogb(largest)) : 1;
      const Eigen::HouseholderQR<Dense> factors(a / scale);
      factors.householderQ().applyThisOnTheLeft(q);
      const Dense r = factors.matrixQR().topRows(kept).triangularView<Eigen::Upper>();
      write_matrix(slot, 1, r * scale);
    }
    write_matrix(slot, 0, q);
  });
}

}  // namespace dodiff::kernels
