#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/sizes.hpp"

namespace dodiff::kernels {

// The integers [begin, end), where begin <= end.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - begin; }
};

// The i in [0, count) for which first + i * step lies in [0, limit). The step is positive.
constexpr Interval steps_inside(std::int64_t first, std::int64_t step, std::int64_t count, std::int64_t limit) {
  const auto steps_to = [&](std::int64_t bound) {
    if (first >= bound) return std::int64_t{0};
    if (first + (count - 1) * step < bound) return count;
    return step == 1 ? bound - first : ceil_divide(bound - first, step);
  };
  return {steps_to(0), steps_to(limit)};
}

// How a window slides along one axis. Its cells are called taps. The default is an axis that is not there.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  // The last window may stop short of this padding, or under `ceil` hang over it.
  std::int64_t pad_after = 0;

  // From a window's first tap to its last.
  constexpr std::int64_t span() const { return (kernel - 1) * dilation + 1; }
  // Where in the input a tap of an output's window lies. It is padding unless in [0, input).
  constexpr std::int64_t position(std::int64_t output_index, std::int64_t tap = 0) const {
    return output_index * stride + tap * dilation - pad_before;
  }
  // The taps of an output's window that lie in the input.
  constexpr Interval taps_of(std::int64_t output_index) const {
    return steps_inside(position(output_index), dilation, kernel, input);
  }
  // The outputs for which a tap lies in the input.
  constexpr Interval outputs_of(std::int64_t tap) const {
    return steps_inside(position(0, tap), stride, output, input);
  }
  // The outputs whose windows lie wholly in the input.
  constexpr Interval interior() const {
    const std::int64_t begin = outputs_of(0).begin;
    return {begin, std::max(begin, outputs_of(kernel - 1).end)};
  }
};

// A window that slides over [batch, channels, spatial...], or over [batch, spatial..., channels].
struct Window {
  std::int64_t batch = 1;
  // The input's.
  std::int64_t channels = 1;
  bool channels_last = false;
  // Depth, height and width. A window of fewer axes has the last ones.
  std::array<WindowAxis, 3> axes{};

  constexpr const WindowAxis& depth() const { return axes[0]; }
  constexpr const WindowAxis& height() const { return axes[1]; }
  constexpr const WindowAxis& width() const { return axes[2]; }
  constexpr std::int64_t input_positions() const { return axes[0].input * axes[1].input * axes[2].input; }
  constexpr std::int64_t output_positions() const { return axes[0].output * axes[1].output * axes[2].output; }
  constexpr std::int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
};

}  // namespace dodiff::kernels
