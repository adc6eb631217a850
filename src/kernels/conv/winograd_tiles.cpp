#include "kernels/conv/winograd_tiles.hpp"

#include "dodiff/compiler.h"

namespace dodiff::kernels {

WinogradTiles::WinogradTiles(const Convolution& convolution, bool transposed)
    : source(convolution.source(transposed)),
      result(convolution.result(transposed)),
      phase(convolution.phases(transposed).front()),
      loops(&winograd_loops()),
      down_(ceil_divide(result.sizes[2], 4)),
      across_(ceil_divide(result.sizes[3], 4)) {}

Extents WinogradTiles::corner(std::int64_t tile) const {
  const std::int64_t plane = tile / (down_ * across_);
  return {plane / result.sizes[1], plane % result.sizes[1], tile / across_ % down_ * 4, tile % across_ * 4};
}

void WinogradTiles::advance(Extents& corner) const {
  for (std::size_t axis = kImageAxes; axis-- > 0; corner[axis] = 0) {
    corner[axis] += axis >= 2 ? 4 : 1;
    if (corner[axis] < result.sizes[axis]) return;
  }
}

void WinogradTiles::transform_sources(const Interval& tiles, const Interval& channels, const float* image,
                                      float* points, std::int64_t point_stride, std::int64_t tile_stride) const {
  const auto [samples, depth, height, width] = source.sizes;
  const std::int64_t stride = source.channels;
  std::array<const float*, 36> square;
  Extents at = corner(tiles.begin);
  for (std::int64_t tile = 0; tile < tiles.size(); ++tile, advance(at)) {
    const std::int64_t x = at[3] + phase[3].start;
    const Interval columns = steps_inside(x, 1, 6, width);
    for (std::int64_t tap = 0; tap < depth_taps(); ++tap) {
      const std::int64_t z = at[1] + phase[1].start + tap;
      for (std::int64_t i = 0; i < 6; ++i) {
        const std::int64_t y = at[2] + phase[2].start + i;
        const bool is_inside = z >= 0 && z < depth && y >= 0 && y < height;
        const std::int64_t first = is_inside ? (((at[0] * depth + z) * height + y) * width + x) * stride : 0;
        const Interval read = is_inside ? columns : Interval{};
        DODIFF_UNROLL(6)
        for (std::int64_t j = 0; j < 6; ++j) {
          square[i * 6 + j] =
              j >= read.begin && j < read.end ? image + (first + j * stride + channels.begin) : kZeros.data();
        }
      }
      loops->from_sources(square.data(), points + tile * tile_stride + tap * channels.size(), point_stride,
                          channels.size());
    }
  }
}

RangeCheck::RangeCheck(std::int64_t elements)
    : elements_(elements),
      blocks_(elements, streaming_nanoseconds(real(elements) * sizeof(float)), kAlignment / sizeof(float)),
      loops_(&winograd_loops()) {}

void RangeCheck::measure(std::int64_t block, const float* image, std::byte* findings) const {
  const std::int64_t first = blocks_.begin(block);
  reinterpret_cast<Magnitudes*>(findings)[block] = loops_->measure(image + first, blocks_.end(block) - first);
}

bool RangeCheck::passes(const std::byte* findings) const {
  constexpr double kMostOverMean = 4096;
  float largest = 0;
  double sum = 0;
  for (std::int64_t block = 0; block < blocks(); ++block) {
    const Magnitudes& found = reinterpret_cast<const Magnitudes*>(findings)[block];
    largest = std::max(largest, found.largest);
    sum += found.sum;
  }
  return is_moderate(largest) && largest <= kMostOverMean * sum / real(elements_);
}

Kernel with_room_for(const Kernel& direct, Kernel kernel) {
  kernel.workspace_bytes = std::max(kernel.workspace_bytes, direct.workspace_bytes);
  kernel.scratch_bytes = std::max(kernel.scratch_bytes, direct.scratch_bytes);
  kernel.parallel = kernel.parallel || direct.parallel;
  kernel.flops = direct.flops;
  return kernel;
}

}  // namespace dodiff::kernels
