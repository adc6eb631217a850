#include "kernels/linalg/eigen_panels.hpp"
// After the header that configures Eigen.
#include <Eigen/Cholesky>

#include "base/message.hpp"

namespace dodiff::kernels {

Kernel cholesky(const Matrices& matrices) {
  return for_each_matrix(matrices, 1.0 / 3, [](const MatrixSlot& slot) {
    Dense a = read_symmetric(slot);
    for (Eigen::Index k = 0; k < a.rows(); k += kPanelWidth) {
      const Eigen::Index width = std::min(kPanelWidth, a.rows() - k);
      const Eigen::Index rest = a.rows() - k - width;
      Eigen::Ref<Dense> corner = a.block(k, k, width, width);
      const Eigen::LLT<Eigen::Ref<Dense>> in_place(corner);
      if (in_place.info() != Eigen::Success) fail(ErrorKind::numerical, "{} is not positive definite", slot.describe());
      if (rest == 0) break;
      auto panel = a.block(k + width, k, rest, width);
      in_place.matrixU().solveInPlace<Eigen::OnTheRight>(panel);
      // Strips of columns leave most of the upper triangle out.
      constexpr Eigen::Index kStripWidth = 64;
      for (Eigen::Index j = 0; j < rest; j += kStripWidth) {
        const Eigen::Index strip = std::min(kStripWidth, rest - j);
        subtract_product(slot, panel.bottomRows(rest - j), panel.middleRows(j, strip).transpose(),
                         a.bottomRightCorner(rest - j, rest - j).leftCols(strip));
      }
    }
    a.triangularView<Eigen::StrictlyUpper>().setZero();
    write_matrix(slot, 0, a);
  });
}

}  // namespace dodiff::kernels
