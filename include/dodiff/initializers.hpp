#pragma once

#include <cstdint>
#include <functional>

#include "dodiff/compiler.h"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup training
/// Initial values for parameters.
///
/// Pass an initialiser to a layer as an option, or call it: `init::he_normal()({.shape = {784, 64}, .seed = 1})`.

namespace dodiff {

/// Describes the tensor that an initialiser must create.
struct InitRequest {
  /// The tensor's shape.
  Sizes shape{};
  /// The tensor's element type.
  DType dtype = float32;
  /// The seed for random values.
  std::uint64_t seed = 0;
  /// The number of inputs that feed one output. If it is 0, it comes from the shape: a matrix is read as `[in, out]`,
  /// and a tensor with more axes as convolution weights `[out, in / groups, *kernel]`.
  std::int64_t fan_in = 0;
  /// The number of outputs that one input feeds. If it is 0, it comes from the shape in the same way.
  std::int64_t fan_out = 0;
  /// The number of groups, for convolution weights.
  std::int64_t groups = 1;
  /// Whether the weights are for conv_transpose(), with shape `[in, out / groups, *kernel]`.
  bool transposed = false;
};

/// Creates a tensor of the requested shape and type. The same request always gives the same values.
using Initializer = std::function<Tensor(const InitRequest&)>;

/// The built-in initialisers.
namespace init {

/// Sets every element to `value`.
DODIFF_API Initializer constant(Scalar value);
/// Creates a matrix with `gain` on its diagonal. For convolution weights, it creates the kernel that passes each
/// channel through, within each group.
DODIFF_API Initializer identity(double gain = 1);
/// Draws from the uniform distribution on `[low, high)`.
DODIFF_API Initializer uniform(double low, double high);
/// Draws from the normal distribution with this mean and standard deviation.
DODIFF_API Initializer normal(double mean = 0, double deviation = 1);
/// Creates a random orthogonal matrix. The first axis gives the rows, and the other axes together give the columns. The
/// rows or the columns, whichever are fewer, are orthogonal and have length `gain`.
DODIFF_API Initializer orthogonal(double gain = 1);

/// Selects the divisor of the variance: InitRequest::fan_in, InitRequest::fan_out or their average.
enum class Fan : std::uint8_t { in, out, average };
/// The distribution that variance_scaling() draws from.
enum class Distribution : std::uint8_t {
  uniform,           ///< A uniform distribution.
  normal,            ///< A normal distribution.
  truncated_normal,  ///< A normal distribution, cut off at two standard deviations and rescaled to keep the variance.
};

/// Options for variance_scaling().
struct Scaling {
  /// The numerator of the variance.
  double scale = 1;
  /// The divisor of the variance.
  Fan fan = Fan::in;
  /// The distribution to draw from.
  Distribution distribution = Distribution::normal;
};
/// Draws values with mean 0 and variance `scale / fan`.
DODIFF_API Initializer variance_scaling(const Scaling& scaling);

/// Draws uniform values with variance `2 / (fan_in + fan_out)` (Xavier or Glorot initialisation).
DODIFF_API Initializer xavier_uniform();
/// Draws normal values with variance `2 / (fan_in + fan_out)`.
DODIFF_API Initializer xavier_normal();
/// Draws uniform values with variance `2 / fan_in` (He or Kaiming initialisation).
DODIFF_API Initializer he_uniform();
/// Draws normal values with variance `2 / fan_in`.
DODIFF_API Initializer he_normal();
/// Draws uniform values with variance `1 / fan_in` (LeCun initialisation).
DODIFF_API Initializer lecun_uniform();
/// Draws normal values with variance `1 / fan_in`.
DODIFF_API Initializer lecun_normal();

}  // namespace init
}  // namespace dodiff
