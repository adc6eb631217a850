#pragma once

#include <cstdint>

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"

// These transforms are ours because Eigen's FFT crashes at length 1, takes quadratic time on a prime length, and is not
// vectorised across lines.
namespace dodiff::kernels {

// From [outer, size, inner] to [outer, count, inner], each with a last axis of 2 unless it is real. Elements from
// `length` on are not read in the input, and are zero in the result.
struct Fourier {
  DType dtype;
  AroundAxis input;
  std::int64_t count;
  std::int64_t length;
  bool real_input;
  bool real_output;
  bool inverse;
  double scale;
};

Kernel fourier_transform(const Fourier& problem);

}  // namespace dodiff::kernels
