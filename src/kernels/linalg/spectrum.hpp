#pragma once

#include <cstdint>

#include "kernels/linalg/workspace.hpp"

namespace dodiff::kernels {

struct Spectrum {
  // If the matrix is not, the values and the vectors are NaN.
  bool finite;
  // One column, in rising order.
  View values;
  View vectors;
};

// Of (a + a^T) / 2, where a is the first input.
Spectrum spectrum_of(Workspace& space, bool with_vectors);
std::int64_t spectrum_memory(std::int64_t size, bool with_vectors);

}  // namespace dodiff::kernels
