#pragma once

#include "kernels/linalg/eigen_panels.hpp"
// After the header that configures Eigen.
#include <algorithm>
#include <cmath>

#include "kernels/linalg/orthogonal.hpp"

// What the factorisations into orthonormal bases share.
namespace dodiff::kernels {

inline Basis basis_of(Dense& matrix) { return {matrix.data(), matrix.rows()}; }

// Divides a matrix by the power of two that brings its largest element near 1, and returns that. Its squares then
// neither overflow nor underflow.
inline double rescale(Dense& a) {
  const double largest = a.cwiseAbs().maxCoeff();
  if (largest == 0 || !std::isfinite(largest)) return 1;
  const double scale = std::ldexp(1.0, std::max(std::ilogb(largest), std::numeric_limits<double>::min_exponent));
  a *= 1 / scale;
  return scale;
}

// Multiplies `target` by the product of a panel's reflections, or by its transpose. Reflection i is 1 - scales[i] v
// v^T, where v is column i of the panel's unit lower triangle V. Their product is 1 - V T V^T for an upper triangle T.
inline void reflect(const MatrixSlot& slot, const Eigen::Ref<const Dense>& panel, const double* scales, bool transpose,
                    const Eigen::Ref<Dense>& target) {
  if (target.size() == 0) return;
  const Dense v = panel.triangularView<Eigen::UnitLower>();
  const Dense overlaps = block_product(slot, v.transpose(), v);
  Dense t = Dense::Zero(v.cols(), v.cols());
  for (Eigen::Index i = 0; i < v.cols(); ++i) {
    for (Eigen::Index j = 0; j < i; ++j) t.col(i).head(j + 1) -= (scales[i] * overlaps(j, i)) * t.col(j).head(j + 1);
    t(i, i) = scales[i];
  }
  if (transpose) t.transposeInPlace();
  subtract_product(slot, block_product(slot, v, t), block_product(slot, v.transpose(), target), target);
}

// The first `columns` of the product of the reflections that are packed below the diagonal that starts at row `shift`.
inline Dense expanded(const MatrixSlot& slot, const Dense& packed, const Eigen::VectorXd& scales, Eigen::Index shift,
                      Eigen::Index columns) {
  Dense basis = Dense::Identity(packed.rows(), columns);
  for (Eigen::Index end = scales.size(); end > 0; end -= kPanelWidth) {
    const Eigen::Index k = std::max<Eigen::Index>(end - kPanelWidth, 0);
    const Eigen::Index rows = packed.rows() - k - shift;
    reflect(slot, packed.block(k + shift, k, rows, end - k), scales.data() + k, false,
            basis.bottomRightCorner(rows, columns - k - shift));
  }
  return basis;
}

// Sorts the values, and the first columns of each basis with them.
inline void sort_values(Eigen::VectorXd& values, bool rising, std::initializer_list<Dense*> bases) {
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const double* first = values.data() + i;
    const double* end = values.data() + values.size();
    const Eigen::Index best = (rising ? std::min_element(first, end) : std::max_element(first, end)) - values.data();
    std::swap(values[i], values[best]);
    for (Dense* basis : bases) {
      if (basis->size() > 0) basis->col(i).swap(basis->col(best));
    }
  }
}

}  // namespace dodiff::kernels
