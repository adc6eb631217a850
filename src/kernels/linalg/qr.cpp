#include "kernels/linalg/eigen_bases.hpp"
// After the header that configures Eigen.
#include <Eigen/QR>

namespace dodiff::kernels {
namespace {

// Leaves R on and above a's diagonal and Q's reflections below it, and returns their scales.
Eigen::VectorXd triangularize(const MatrixSlot& slot, Dense& a) {
  Eigen::VectorXd scales(std::min(a.rows(), a.cols()));
  for (Eigen::Index k = 0; k < scales.size(); k += kPanelWidth) {
    const Eigen::Index width = std::min(kPanelWidth, scales.size() - k);
    Eigen::Ref<Dense> panel = a.block(k, k, a.rows() - k, width);
    scales.segment(k, width) = Eigen::HouseholderQR<Eigen::Ref<Dense>>(panel).hCoeffs();
    reflect(slot, panel, scales.data() + k, true, a.bottomRightCorner(panel.rows(), a.cols() - k - width));
  }
  return scales;
}

}  // namespace

Kernel qr(const Matrices& matrices, bool full) {
  return for_each_matrix(matrices, 4, [full](const MatrixSlot& slot) {
    const Eigen::Index kept = full ? slot.rows() : std::min(slot.rows(), slot.columns());
    if (slot.columns() == 0) {
      write_matrix(slot, 0, Dense::Identity(slot.rows(), kept));
      return;
    }
    Dense a = read_matrix(slot);
    const double scale = rescale(a);
    const Eigen::VectorXd scales = triangularize(slot, a);
    write_matrix(slot, 0, expanded(slot, a, scales, 0, kept));
    a *= scale;
    write_matrix(slot, 1, a.topRows(kept).triangularView<Eigen::Upper>());
  });
}

Dense full_rank_pinv(const MatrixSlot& slot, Dense a, double cutoff) {
  const double scale = rescale(a);
  const double norm = a.norm();
  const Eigen::VectorXd scales = triangularize(slot, a);
  Dense inverse = Dense::Identity(a.cols(), a.cols());
  solve_in_panels<Eigen::Upper>(slot, a, inverse);
  // The product of the Frobenius norms is at least the greatest singular value over the least.
  const bool is_regular = norm * inverse.norm() * cutoff < 1;
  if (!is_regular) return {};
  return block_product(slot, inverse, expanded(slot, a, scales, 0, a.cols()).transpose()) / scale;
}

}  // namespace dodiff::kernels
