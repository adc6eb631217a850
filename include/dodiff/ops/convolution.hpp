#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Convolution over 1, 2 or 3 spatial axes. As in other frameworks, the kernel is not flipped (cross-correlation).

namespace dodiff {

/// Options for conv(). A list has one value for each spatial axis, or a single value for all of them.
struct ConvOptions {
  /// The distance between neighbouring windows.
  Integers strides = 1;
  /// The distance between the cells of one window.
  Integers dilations = 1;
  /// The zero padding: first the amount before each spatial axis, then the amount after each. With one value for each
  /// axis, both ends get that amount.
  Integers pads = 0;
  /// Pads so that each axis has `ceil(size / stride)` outputs. If the padding is odd, the extra zero goes at the end.
  bool same = false;
  /// The number of groups that the input and output channels are split into. Each group is convolved separately.
  std::int64_t groups = 1;
  /// Uses the layout `[batch, *spatial, channels]` for `x` and the result, instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Convolves `x` with `weights`, which have shape `[out, in / groups, *kernel]` in both layouts.
DODIFF_API Variable conv(const Input& x, const Input& weights, const ConvOptions& options = {});
/// Convolves `x` with `weights` and adds `bias`, which has shape `[out]`. An undefined `bias` adds nothing.
DODIFF_API Variable conv(const Input& x, const Input& weights, const Input& bias, const ConvOptions& options = {});

/// Options for conv_transpose(). They describe the forward convolution. Several input sizes of that convolution give
/// the same output size, so `output_padding` or `shape` selects one.
struct ConvTransposeOptions {
  /// The strides of the forward convolution.
  Integers strides = 1;
  /// The dilations of the forward convolution.
  Integers dilations = 1;
  /// The padding of the forward convolution. See ConvOptions::pads.
  Integers pads = 0;
  /// Gives each axis of the result `size * stride` positions, unless `shape` is set.
  bool same = false;
  /// The number of channel groups. See ConvOptions::groups.
  std::int64_t groups = 1;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
  /// The number of positions to add at the end of each axis. It must be less than the axis's stride or its dilation.
  Integers output_padding = 0;
  /// The spatial sizes of the result. Use it instead of `output_padding`.
  Integers shape{};
};

/// Computes a transposed convolution, which is the gradient of conv() with respect to its input. `weights` are those of
/// the forward convolution, so for this op they have shape `[in, out / groups, *kernel]`.
DODIFF_API Variable conv_transpose(const Input& x, const Input& weights, const ConvTransposeOptions& options = {});
/// Computes a transposed convolution and adds `bias`, which has shape `[out]`. An undefined `bias` adds nothing.
DODIFF_API Variable conv_transpose(const Input& x, const Input& weights, const Input& bias,
                                   const ConvTransposeOptions& options = {});

}  // namespace dodiff
