#pragma once

#include "kernels/linalg/eigen_bases.hpp"

namespace dodiff::kernels {

struct Spectrum {
  Eigen::VectorXd values;  // in rising order
  Dense vectors;
};

// Of a finite symmetric matrix, of which the lower triangle is read.
Spectrum spectrum_of(const OrthogonalLoops& loops, const MatrixSlot& slot, Dense a, bool with_vectors);

}  // namespace dodiff::kernels
