#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/rectifier.hpp"

// The vector loops of convolutions with narrow groups. Each lane is one channel.
namespace dodiff::kernels {

inline constexpr std::int64_t kStripResults = 8;

// Memory that is needed next. The loops prefetch `lines` cache lines of it for each vector of channels of each row.
struct Upcoming {
  std::uintptr_t address = 0;
  std::int64_t lines = 0;
};

// Up to kStripResults neighbouring results in each of a few rows, with all their channels. A row is a sum over lines. A
// line is some neighbouring taps along the width, and the source positions that they read. The loops take one vector of
// channels down all the rows, so that the lines which rows share stay in the first cache.
template <class T>
struct DepthwiseStrip {
  // DepthwiseLoops::span positions for each line. Padding points to zeros.
  const T* const* sources;
  std::int64_t rows;
  // The lines of one row, and how many lines later the next row's begin.
  std::int64_t lines;
  std::int64_t line_step;
  std::int64_t results;
  // The distances between two results, and between two rows of them.
  std::int64_t result_stride;
  std::int64_t row_stride;
  std::int64_t channels;
  std::int64_t group_channels;
  // Weights are [lines, taps of a line, group_channels, width].
  std::int64_t width;
  // Of the source and of the result.
  std::array<Upcoming, 2> upcoming;
};

template <class T>
struct DepthwiseLoops {
  // Result i reads the positions from i * step on, one for each tap. With one tap, the step is 1.
  std::int64_t taps;
  std::int64_t step;
  // The bias may be null.
  void (*convolve)(const DepthwiseStrip<T>& strip, const T* weights, const T* bias, Rectifier rectifier, T* results);
  // Adds to the weights' gradient.
  void (*add_gradient)(const DepthwiseStrip<T>& strip, const T* gradients, T* sums);

  std::int64_t span() const { return (kStripResults - 1) * step + taps; }
};

// What the loops are chosen for. The taps are those along the width.
struct DepthwiseShape {
  std::int64_t taps;
  std::int64_t step;
  std::int64_t dilation;
  std::int64_t channels;
  std::int64_t group_channels;
};

// Loops for lines of all these taps if there are such, or else of one.
DepthwiseLoops<float> depthwise_loops(float /*type*/, const DepthwiseShape& shape);
DepthwiseLoops<double> depthwise_loops(double /*type*/, const DepthwiseShape& shape);

}  // namespace dodiff::kernels
