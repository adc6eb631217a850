#pragma once

#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <algorithm>
#include <cmath>

#include "kernels/orthogonal.hpp"

// What the factorisations into orthonormal bases share.
namespace dodiff::kernels {

inline Basis basis_of(Dense& matrix) { return {matrix.data(), matrix.rows(), matrix.cols()}; }

// Divides a matrix by the power of two that brings its largest element near 1, and returns that. Its squares then
// neither overflow nor underflow.
inline double rescale(Dense& a) {
  const double largest = a.cwiseAbs().maxCoeff();
  if (largest == 0 || !std::isfinite(largest)) return 1;
  const double scale = std::ldexp(1.0, std::max(std::ilogb(largest), std::numeric_limits<double>::min_exponent));
  a *= 1 / scale;
  return scale;
}

// The first `columns` of the product of the reflections that are packed below a diagonal.
inline Dense expanded(const OrthogonalLoops& loops, const Dense& packed, const Eigen::VectorXd& scales,
                      Eigen::Index shift, Eigen::Index columns) {
  Dense basis = Dense::Identity(packed.rows(), columns);
  loops.expand({.packed = packed.data(), .scales = scales.data(), .count = scales.size(), .shift = shift},
               basis_of(basis));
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
