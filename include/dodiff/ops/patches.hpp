#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that cut images into blocks and windows. Images are [batch, channels, *spatial], or [batch, *spatial, channels]
// with `channels_last`.
namespace dodiff {

struct DepthOptions {
  /// Keeps each channel's block together in the depth, as PyTorch's pixel_shuffle and ONNX's mode CRD do. By default
  /// the channels of each place in the block are together, as in TensorFlow.
  bool channels_outermost = false;
  bool channels_last = false;
};

/// Moves blocks of `block` positions along each spatial axis into the channels, and back.
Variable space_to_depth(const Input& x, Integer block, const DepthOptions& options = {});
Variable depth_to_space(const Input& x, Integer block, const DepthOptions& options = {});

/// Pads the axes after the first, one for each size in `blocks`, and moves the places in a block into the batch, where
/// they are outermost. `pads` has all the starts and then all the ends, or is empty.
Variable space_to_batch(const Input& x, const Integers& blocks, const Integers& pads = {});
/// The inverse, which cuts off `crops`.
Variable batch_to_space(const Input& x, const Integers& blocks, const Integers& crops = {});

/// Where windows lie along 1 to 3 spatial axes, as in ConvOptions.
struct WindowOptions {
  Integers strides = 1;
  Integers dilations = 1;
  Integers pads = 0;
  bool same = false;
  bool channels_last = false;
};

/// An image with a position for each window, whose channels are the window's cells, one cell's after another.
Variable extract_patches(const Input& x, const Integers& kernel, const WindowOptions& options = {});
/// PyTorch's unfold: [batch, channels * cells, windows] in either layout, one channel's cells after another.
Variable im2col(const Input& x, const Integers& kernel, const WindowOptions& options = {});
/// PyTorch's fold: adds such columns up into an image of the spatial sizes `shape`.
Variable col2im(const Input& columns, const Integers& shape, const Integers& kernel, const WindowOptions& options = {});

/// Greyscale dilation: the greatest sum of a window's cells and `weights` [channels, *kernel]. Padding never wins.
Variable morphological_dilation(const Input& x, const Input& weights, const WindowOptions& options = {});

/// Convolves each channel on its own with `depthwise` [channels * multiplier, 1, *kernel], and mixes the results with
/// `pointwise` [out, channels * multiplier, 1, ...]. `bias` is [out], or no variable.
Variable separable_conv(const Input& x, const Input& depthwise, const Input& pointwise, const Variable& bias = {},
                        const WindowOptions& options = {});

}  // namespace dodiff
