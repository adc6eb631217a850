#include "kernels/eigen_bases.hpp"
// After the header that configures Eigen.
#include <Eigen/QR>

namespace dodiff::kernels {

Kernel qr(const Matrices& matrices, bool full) {
  return for_each_matrix(matrices, 4, [full, loops = orthogonal_loops()](const MatrixSlot& slot) {
    const Eigen::Index kept = full ? slot.rows() : std::min(slot.rows(), slot.columns());
    if (slot.columns() == 0) {
      write_matrix(slot, 0, Dense::Identity(slot.rows(), kept));
      return;
    }
    Dense a = read_matrix(slot);
    const double scale = rescale(a);
    const Eigen::HouseholderQR<Eigen::Ref<Dense>> in_place(a);
    write_matrix(slot, 0, expanded(loops, a, in_place.hCoeffs(), 0, kept));
    a *= scale;
    write_matrix(slot, 1, a.topRows(kept).triangularView<Eigen::Upper>());
  });
}

}  // namespace dodiff::kernels
