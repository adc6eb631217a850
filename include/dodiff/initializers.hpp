#pragma once

#include <cstdint>
#include <functional>

#include "dodiff/tensor.hpp"

// First values for parameters: `init::he_normal()({.shape = {784, 64}, .seed = 1})`, or as a layer's option.
namespace dodiff {

/// The tensor that an initialiser is asked for.
struct InitRequest {
  Sizes shape{};
  DType dtype = float32;
  std::uint64_t seed = 0;
  /// How many inputs feed an output, and how many outputs an input feeds. With 0, a matrix is taken as [in, out], and
  /// more axes as a convolution's [out, in / groups, *kernel].
  std::int64_t fan_in = 0;
  std::int64_t fan_out = 0;
  /// For a convolution's weights: its groups, and whether they are conv_transpose's [in, out / groups, *kernel].
  std::int64_t groups = 1;
  bool transposed = false;
};

/// Gives a tensor of the requested shape and type, the same one for the same request.
using Initializer = std::function<Tensor(const InitRequest&)>;

namespace init {

Initializer constant(Scalar value);
/// `gain` on a matrix's diagonal. For a convolution's weights, the kernel that passes each channel through, in
/// each of its groups.
Initializer identity(double gain = 1);
/// Draws from [low, high).
Initializer uniform(double low, double high);
Initializer normal(double mean = 0, double deviation = 1);
/// Seen as a matrix of the first axis by the others, its rows or its columns, whichever are fewer, are orthogonal and
/// of length `gain`.
Initializer orthogonal(double gain = 1);

/// Which count of InitRequest divides the variance.
enum class Fan : std::uint8_t { in, out, average };
enum class Distribution : std::uint8_t {
  uniform,
  normal,
  truncated_normal,  ///< cut off at two deviations, and widened to keep the variance
};

struct Scaling {
  double scale = 1;
  Fan fan = Fan::in;
  Distribution distribution = Distribution::normal;
};
/// Draws with mean 0 and variance scale / fan.
Initializer variance_scaling(const Scaling& scaling);

/// Variance 2 / (fan_in + fan_out).
Initializer xavier_uniform();
Initializer xavier_normal();
/// Variance 2 / fan_in.
Initializer he_uniform();
Initializer he_normal();
/// Variance 1 / fan_in.
Initializer lecun_uniform();
Initializer lecun_normal();

}  // namespace init
}  // namespace dodiff
