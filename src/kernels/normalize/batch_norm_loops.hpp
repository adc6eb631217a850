#pragma once

#include <cstdint>

#include "kernels/common/rectifier.hpp"

// The vector loops of batch norm. Each lane is one channel.
namespace dodiff::kernels {

// The rows of the factors, which are [rows, channels]. With t = x * zoom - center, the result is t * slope + shift.
// The zoom is a power of two that brings t near 1. x is standardised by (t - offset) * inverse_deviation.
enum ForwardFactor : std::uint8_t {
  kZoom,
  kCenter,
  kSlope,
  kShift,
  kOffset,
  kInverseDeviation,
  kChannelScale,
  kForwardFactors
};
// x's gradient is (gradient - t * trend - level) * gain.
enum BackwardFactor : std::uint8_t { kTrend, kLevel, kGain, kBackwardFactors };

// The rows of a sample's moments: a value near the mean, the mean's distance from it, and the sum of squared
// deviations.
inline constexpr std::int64_t kMomentRows = 3;
// Those of its gradient sums: of the gradient, and of the gradient times t.
inline constexpr std::int64_t kGradientSumRows = 2;

// Some neighbouring positions of the images, and the factors that a loop needs.
template <class T>
struct ChannelRows {
  std::int64_t rows;
  std::int64_t channels;
  Rectifier rectifier;
  const T* x;
  const T* factors = nullptr;
  const T* gradient = nullptr;
  const T* backward_factors = nullptr;
};

// Each writes a matrix [rows, channels].
template <class T>
struct BatchNormLoops {
  using Function = void (*)(const ChannelRows<T>& part, T* result);

  // Three rows: a value near the mean, and the sums of the distances from it and of their squares.
  Function moments;
  Function normalize;
  // kGradientSumRows rows.
  Function gradient_sums;
  Function normalize_bp;
};

// Those of the instruction set in use.
const BatchNormLoops<float>& batch_norm_loops(float /*type*/);
const BatchNormLoops<double>& batch_norm_loops(double /*type*/);

}  // namespace dodiff::kernels
