#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/kernel.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/conv/geometry.hpp"
#include "kernels/conv/winograd_loops.hpp"

// What Winograd's convolution and its weights' gradient share.
namespace dodiff::kernels {

// One job computes at most this many result channels.
inline constexpr std::int64_t kSliceColumns = 64;

// The result, cut into tiles of 4 by 4 positions. Only the height and the width are transformed: each tap along the
// depth adds its channels to the terms of the products.
class WinogradTiles {
 public:
  WinogradTiles(const Convolution& convolution, bool transposed);

  std::int64_t count() const { return result.sizes[0] * result.sizes[1] * down_ * across_; }
  std::int64_t depth_taps() const { return phase.at(1).taps; }
  // The channels that make at most about this many terms. They fill whole vectors of any length.
  std::int64_t channels_within(std::int64_t terms) const {
    return std::max<std::int64_t>(terms / depth_taps() / 16, 1) * 16;
  }

  // The position of a tile's first result.
  Extents corner(std::int64_t tile) const;
  // Moves a corner to the next tile's.
  void advance(Extents& corner) const;
  std::int64_t position_of(const Extents& corner) const {
    return ((corner[0] * result.sizes[1] + corner[1]) * result.sizes[2] + corner[2]) * result.sizes[3] + corner[3];
  }

  // Transforms some channels of some tiles' sources into [points, tiles, depth taps, channels].
  void transform_sources(const Interval& tiles, const Interval& channels, const float* image, float* points,
                         std::int64_t point_stride, std::int64_t tile_stride) const;

  // Where a tile's results lie. Those beyond the image's edge are at `outside`.
  template <class T>
  std::array<T*, 16> results_of(const Extents& corner, T* image, T* outside) const {
    std::array<T*, 16> square;
    const std::int64_t first = position_of(corner);
    const std::int64_t rows = result.sizes[2] - corner[2];
    const std::int64_t columns = result.sizes[3] - corner[3];
    for (std::int64_t i = 0; i < 4; ++i) {
      DODIFF_UNROLL(4)
      for (std::int64_t j = 0; j < 4; ++j) {
        square[i * 4 + j] =
            i < rows && j < columns ? image + (first + i * result.sizes[3] + j) * result.channels : outside;
      }
    }
    return square;
  }

  alignas(kAlignment) static constexpr std::array<float, kSliceColumns> kZeros{};

  ConvImage source;
  ConvImage result;
  Phase phase;
  const WinogradLoops* loops;

 private:
  std::int64_t down_;
  std::int64_t across_;
};

// The distance between points that have this many elements each. It keeps them in different sets of the cache.
constexpr std::int64_t point_stride(std::int64_t elements) { return round_up(elements, 32) + 16; }

// The transforms mix neighbouring positions. So one element that is not finite, or far larger than the others, would
// spoil results that do not depend on it. This check finds such an image.
class RangeCheck {
 public:
  explicit RangeCheck(std::int64_t elements);

  std::int64_t blocks() const { return blocks_.count(); }
  std::size_t bytes() const { return aligned(static_cast<std::size_t>(blocks()) * sizeof(Magnitudes)); }
  // `findings` has bytes().
  void measure(std::int64_t block, const float* image, std::byte* findings) const;
  bool passes(const std::byte* findings) const;

  // Whether products of two such numbers are far from overflow and underflow.
  static bool is_moderate(float largest) { return largest == 0 || (largest > 0x1p-45F && largest < 0x1p45F); }

 private:
  std::int64_t elements_;
  Blocks blocks_;
  const WinogradLoops* loops_;
};

// `kernel`, with the memory and the threads that `direct` needs too.
Kernel with_room_for(const Kernel& direct, Kernel kernel);

}  // namespace dodiff::kernels
