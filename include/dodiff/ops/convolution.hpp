#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Convolution over 1, 2 or 3 spatial axes. As in other engines, the kernel is not flipped.
namespace dodiff {

/// A list has a value for each spatial axis, or one for all.
struct ConvOptions {
  Integers strides = 1;
  Integers dilations = 1;
  /// The zeros before each axis, and then those after.
  Integers pads = 0;
  /// Pads so that there are ceil(size / stride) outputs, with the odd zero at the end.
  bool same = false;
  /// Input and output channels are cut into this many groups, each convolved on its own.
  std::int64_t groups = 1;
  /// x and the result are [batch, *spatial, channels] instead of [batch, channels, *spatial].
  bool channels_last = false;
};

/// `weights` are [out, in / groups, *kernel] in either layout. `bias` is [out], or no variable.
Variable conv(const Input& x, const Input& weights, const ConvOptions& options = {});
Variable conv(const Input& x, const Input& weights, const Input& bias, const ConvOptions& options = {});

/// The options of the convolution that is transposed, and which of its possible input sizes is meant.
struct ConvTransposeOptions {
  Integers strides = 1;
  Integers dilations = 1;
  Integers pads = 0;
  /// The result has size * stride positions, unless `shape` says otherwise.
  bool same = false;
  std::int64_t groups = 1;
  bool channels_last = false;
  /// Positions added at the end of each axis: fewer than its stride or than its dilation.
  Integers output_padding = 0;
  /// The result's spatial sizes, instead of `output_padding`.
  Integers shape{};
};

/// The adjoint of conv, which is also its gradient by x. `weights` are that convolution's, so from here they are
/// [in, out / groups, *kernel]. `bias` is [out], or no variable.
Variable conv_transpose(const Input& x, const Input& weights, const ConvTransposeOptions& options = {});
Variable conv_transpose(const Input& x, const Input& weights, const Input& bias,
                        const ConvTransposeOptions& options = {});

}  // namespace dodiff
