#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/normalize/batch_norm_loops.hpp"

// Batch norm by the batch's own statistics, on float32 or float64 with the channels last. Each direction has three
// kernels: sums over each sample, their combination into a few factors for each channel, and a map of the elements. The
// first and the last can run on any part of the batch.
namespace dodiff::kernels {

// x is [samples, positions, channels], and not empty.
struct BatchNorm {
  DType dtype;
  std::int64_t samples;
  std::int64_t positions;
  std::int64_t channels;
  Rectifier rectifier = Rectifier::none;
};

// From x to float64 moments [samples, kMomentRows, channels].
Kernel sample_moments(const BatchNorm& problem);
// From (x, moments, scale, bias) to the factors, the mean, the variance and the unbiased variance.
Kernel batch_factors(const BatchNorm& problem, double epsilon);
// From (x, factors) to the result, which it finishes tile by tile.
Kernel batch_normalize(const BatchNorm& problem);

// These take the gradient at the rectifier's result.

// From (gradient, x, factors) to float64 sums [samples, kGradientSumRows, channels].
Kernel sample_gradient_sums(const BatchNorm& problem);
// From (sums, factors) to the backward factors and the gradients of the scale and the bias.
Kernel batch_gradient_factors(const BatchNorm& problem);
// From (gradient, x, factors, backward factors) to x's gradient, which it finishes tile by tile.
Kernel batch_normalize_bp(const BatchNorm& problem);

}  // namespace dodiff::kernels
