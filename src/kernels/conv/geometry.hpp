#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/rectifier.hpp"
#include "kernels/common/window.hpp"
#include "kernels/conv/patches.hpp"

// The sizes that every method of convolution works from.
namespace dodiff::kernels {

// One of the two images.
struct ConvImage {
  Extents sizes;
  std::int64_t channels;

  std::int64_t positions() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  std::int64_t elements() const { return positions() * channels; }
};

struct Convolution {
  Window window;
  std::int64_t output_channels;
  std::int64_t groups;

  ConvImage input() const {
    return {{window.batch, window.depth().input, window.height().input, window.width().input}, window.channels};
  }
  ConvImage output() const {
    return {{window.batch, window.depth().output, window.height().output, window.width().output}, output_channels};
  }
  // What the convolution or its transpose reads and writes.
  ConvImage source(bool transposed) const { return transposed ? output() : input(); }
  ConvImage result(bool transposed) const { return transposed ? input() : output(); }
  std::vector<Phase> phases(bool transposed) const {
    return transposed ? adjoint_phases(window) : std::vector{forward_phase(window)};
  }

  double flops() const {
    const std::int64_t depth = window.taps() * (window.channels / groups);
    return 2 * static_cast<double>(output().elements()) * static_cast<double>(depth);
  }
};

// What a convolution does to its sums before it finishes them. The bias is a third input. Only with it may there be a
// rectifier.
struct ConvFinish {
  bool has_bias = false;
  Rectifier rectifier = Rectifier::none;
};

// A count, for estimates of time.
constexpr double real(std::int64_t count) { return static_cast<double>(count); }

// 0, step, 2 step and so on.
inline Sizes multiples(std::int64_t count, std::int64_t step) {
  Sizes values = iota(count);
  for (std::int64_t& value : values) value *= step;
  return values;
}

}  // namespace dodiff::kernels
