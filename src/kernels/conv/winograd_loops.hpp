#pragma once

#include <cstdint>

// The vector loops of Winograd's F(4x4, 3x3). A tile of 4 by 4 results, its 6 by 6 sources and the 3 by 3 taps are each
// transformed to 36 points, at which the convolution is a plain product.
namespace dodiff::kernels {

inline constexpr std::int64_t kWinogradPoints = 36;

struct Magnitudes {
  // It is infinite if an element is not finite.
  float largest = 0;
  float sum = 0;
};

// Each transform does `count` neighbouring channels, in whole vectors. The positions of a square are listed in
// row-major order, and the points lie `stride` apart.
struct WinogradLoops {
  using Forward = void (*)(const float* const* square, float* points, std::int64_t stride, std::int64_t count);
  using Backward = void (*)(const float* points, std::int64_t stride, float* const* square, std::int64_t count);

  Forward from_sources;
  // The convolution multiplies these points by the sources'.
  Forward from_taps;
  Backward to_results;
  // The weights' gradient does the same with the results' gradient in the place of the taps.
  Forward from_results;
  Backward to_taps;

  // Of whole vectors.
  Magnitudes (*measure)(const float* elements, std::int64_t count);
};

// Those of the instruction set in use.
const WinogradLoops& winograd_loops();

}  // namespace dodiff::kernels
