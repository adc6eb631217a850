#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that split images into blocks and sliding windows.
///
/// Images have shape `[batch, channels, *spatial]`, or `[batch, *spatial, channels]` with the option `channels_last`.

namespace dodiff {

/// Options for space_to_depth() and depth_to_space().
struct DepthOptions {
  /// Orders the depth by channel first and by position in the block second, as PyTorch's `pixel_shuffle` and ONNX's CRD
  /// mode do. The default order is position first and channel second, as in TensorFlow.
  bool channels_outermost = false;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Moves blocks of size `block` along each spatial axis into the channel axis.
DODIFF_API Variable space_to_depth(const Input& x, Integer block, const DepthOptions& options = {});
/// Moves channels into spatial blocks. It is the inverse of space_to_depth().
DODIFF_API Variable depth_to_space(const Input& x, Integer block, const DepthOptions& options = {});

/// Pads the axes after the first, splits them into blocks, and moves the position within a block into the batch axis,
/// where it varies slowest. `blocks` has one size for each axis to split. `pads` lists the padding before each of those
/// axes and then the padding after each, or is empty.
DODIFF_API Variable space_to_batch(const Input& x, const Integers& blocks, const Integers& pads = {});
/// Moves blocks from the batch axis back into the spatial axes, and removes `crops`. It is the inverse of
/// space_to_batch().
DODIFF_API Variable batch_to_space(const Input& x, const Integers& blocks, const Integers& crops = {});

/// The placement of sliding windows along 1 to 3 spatial axes. The options work as in ConvOptions.
struct WindowOptions {
  /// The distance between neighbouring windows.
  Integers strides = 1;
  /// The distance between the cells of one window.
  Integers dilations = 1;
  /// The padding: first the amount before each spatial axis, then the amount after each.
  Integers pads = 0;
  /// Pads so that each axis has `ceil(size / stride)` windows.
  bool same = false;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Returns an image with one position for each window. Its channels hold the window's contents: all channels of the
/// first cell, then all channels of the second, and so on.
DODIFF_API Variable extract_patches(const Input& x, const Integers& kernel, const WindowOptions& options = {});
/// Copies each window into a column, like PyTorch's `unfold`. The result has shape `[batch, channels * cells, windows]`
/// in both layouts. A column holds all cells of the first channel, then those of the second, and so on.
DODIFF_API Variable im2col(const Input& x, const Integers& kernel, const WindowOptions& options = {});
/// Sums columns in the format of im2col() into an image with the spatial sizes `shape`, like PyTorch's `fold`.
DODIFF_API Variable col2im(const Input& columns, const Integers& shape, const Integers& kernel,
                           const WindowOptions& options = {});

/// Computes greyscale dilation: it adds `weights` to each window and takes the maximum. `weights` has shape
/// `[channels, *kernel]`. Padding is never chosen as the maximum.
DODIFF_API Variable morphological_dilation(const Input& x, const Input& weights, const WindowOptions& options = {});

/// Computes a depthwise separable convolution. It convolves each channel separately with `depthwise`, of shape
/// `[channels * multiplier, 1, *kernel]`. It then mixes the results with `pointwise`, of shape
/// `[out, channels * multiplier, 1, ...]`. The optional `bias` has shape `[out]`.
DODIFF_API Variable separable_conv(const Input& x, const Input& depthwise, const Input& pointwise,
                                   const Variable& bias = {}, const WindowOptions& options = {});

}  // namespace dodiff
