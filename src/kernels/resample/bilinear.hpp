#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// Images [batch, channels, height, width] of float32 or float64. A channel has pixels, and the type can count them.
struct Bilinear {
  DType dtype;
  std::int64_t batch;
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  std::int64_t points;
};

// From the images, and rows and columns [batch, points], to [batch, channels, points]. Each lane reads one point, which
// suits images with too few channels to fill a vector.
Kernel read_bilinear(const Bilinear& problem);

}  // namespace dodiff::kernels
