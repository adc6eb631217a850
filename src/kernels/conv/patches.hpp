#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/window.hpp"

// The geometry that turns a convolution into matrix products. Images are [batch, depth, height, width, channels].
namespace dodiff::kernels {

inline constexpr std::size_t kImageAxes = 4;
using Extents = std::array<std::int64_t, kImageAxes>;

// Positions of a result image that follow one another in memory.
struct Box {
  std::array<Interval, kImageAxes> axes;
  std::int64_t first;
  std::int64_t positions;
};

// A result image cut into nearly equal boxes, in order.
class Boxes {
 public:
  // No size is 0.
  Boxes(const Extents& sizes, std::int64_t wanted_positions);

  std::int64_t count() const { return outer_ * pieces_; }
  Box operator[](std::int64_t index) const;
  Extents largest() const;

 private:
  Extents sizes_;
  // Boxes are one position thick along the axes before this one, and whole along those after it.
  std::size_t axis_ = kImageAxes - 1;
  std::int64_t outer_ = 1;
  std::int64_t pieces_ = 1;
  std::int64_t inner_ = 1;
};

// Along one axis, result position origin + q * spacing is a sum over t < taps: of source position
// start + q * step + t * dilation, times one of the kernel's taps. For t = 0 that is first_tap.
struct PatchAxis {
  std::int64_t source_size = 1;
  std::int64_t result_size = 1;
  std::int64_t kernel_size = 1;
  std::int64_t taps = 1;
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  std::int64_t origin = 0;
  std::int64_t spacing = 1;
  std::int64_t first_tap = 0;

  // The q of the results that lie in a range of positions.
  Interval results_within(const Interval& range) const;
};

// Result positions that all use the same taps.
using Phase = std::array<PatchAxis, kImageAxes>;

// A convolution has one phase.
Phase forward_phase(const Window& window);
// Its adjoint has one for each remainder by the strides that some tap reaches, so no product is of inserted zeros.
std::vector<Phase> adjoint_phases(const Window& window);

// The patches that one phase reads for a box, as a matrix of listed offsets: a position's plus a tap's. Where they
// reach outside the source, the part of it that the box needs is first copied, with zeros around it.
class Patches {
 public:
  Patches(const Phase& phase, const Boxes& boxes, std::int64_t channels, std::size_t element_bytes);

  // Where each tap lies in a patch.
  Sizes tap_offsets() const;

  // A multiple of 64.
  std::size_t scratch_bytes() const { return 2 * list_bytes_ + copy_bytes_; }

  struct View {
    const void* data;
    std::int64_t positions;
    const std::int64_t* offsets;
    // In a result of `result_channels` channels; or nothing, where the phase has all of the box.
    const std::int64_t* result_offsets;
  };
  // Only the source channels in `channels` may be read through it.
  View view(const Box& box, const void* source, const Interval& channels, std::int64_t result_channels,
            std::byte* scratch) const;

 private:
  // How the copy is laid out, or the source where there is none. Strides are in elements.
  struct Axis {
    // Each position has its own taps side by side, because that takes less room than the range that holds them.
    bool gathered = false;
    std::int64_t stride = 0;
    std::int64_t source_stride = 0;
    std::int64_t position_stride = 0;
    std::int64_t tap_stride = 0;
  };
  using Ranges = std::array<Interval, kImageAxes>;

  void copy(std::size_t axis, const Ranges& ranges, const Interval& channels, const std::byte* source,
            std::byte* target) const;

  Phase phase_;
  std::array<Axis, kImageAxes> axes_{};
  std::int64_t element_bytes_;
  std::size_t list_bytes_ = 0;
  std::size_t copy_bytes_ = 0;
};

}  // namespace dodiff::kernels
