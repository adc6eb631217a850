#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "images/decoder.hpp"
#include "images/preprocessing.hpp"

namespace dodiff::tools {

// Red, green and blue, from 0 to 255.
using Pixel = std::array<float, 3>;

// The luma of ITU-R BT.601, written so that a grey pixel keeps its exact value.
inline float grey_of(const Pixel& pixel) {
  return pixel[1] + 0.299F * (pixel[0] - pixel[1]) + 0.114F * (pixel[2] - pixel[1]);
}

// An upright, opaque image.
struct Picture {
  Pixel& at(std::int64_t x, std::int64_t y) { return pixels[static_cast<std::size_t>(y * width + x)]; }

  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<Pixel> pixels;
};

// A stretch of one axis.
struct Extent {
  double start = 0;
  double length = 1;
};

// A part of an upright image, in shares of its width and height.
struct Region {
  Extent x;
  Extent y;
};

// Decodes the image, and fits the region to the size in `form`. It holds only a row at the image's own size.
Picture read_picture(Decoder& image, const Preprocessing& form, const Region& region);

}  // namespace dodiff::tools
