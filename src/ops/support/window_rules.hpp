#pragma once

#include <optional>
#include <vector>

#include "kernels/common/window.hpp"
#include "ops/support/rules.hpp"

// What pooling and convolution share: the attributes "strides", "dilations", "pads", "same" and "channels_last".
// A list of one value stands for every axis. "pads" has all the starts and then all the ends, or one value an axis
// for both, and `same` overrides it.
namespace dodiff::ops {

// Those five with their defaults, and then `others`.
std::vector<AttributeDef> window_attributes(const std::vector<AttributeDef>& others = {});

// An image's shape in parts, whichever its layout.
struct ImageDims {
  Dim batch;
  Dim channels;
  Dims spatial;
};
// Throws unless there are 1 to 3 spatial axes.
ImageDims image_dims(const Shape& shape, bool channels_last);
Shape image_shape(const ImageDims& image, bool channels_last);

// The attributes for one spatial axis. Those that come from a variable may not be static yet.
struct SlidingAxis {
  Dim kernel;
  Dim stride;
  Dim dilation;
  Dim pad_before;
  Dim pad_after;

  Dim span() const { return (kernel - 1) * dilation + 1; }
};
// One for each size in `kernel`. Throws if a list has the wrong length or a value is out of range.
std::vector<SlidingAxis> sliding_axes(const InferContext& op, const Dims& kernel);

// The number of windows along each spatial axis of `input`. Throws if a window provably does not fit. With `ceil`
// there is a last, partial window, if it starts before the input ends.
Dims window_output_dims(const InferContext& op, const Dims& input, const Dims& kernel, bool ceil = false);

// The geometry over an image of static shape, in the op's layout, with the pads of `same` worked out.
kernels::Window make_window(const InferContext& op, const Shape& image, const Dims& kernel, bool ceil = false);

// For an op that also has the attributes "kernel" and "ceil": the shape that pooling one of its inputs gives, and the
// geometry over that input.
Shape pooled_shape(const InferContext& op, std::size_t input);
kernels::Window window_over(const KernelContext& op, std::size_t input);

// The permute rule of an op whose inputs and outputs are all images: it flips "channels_last".
std::optional<Attributes> permute_channels(const InferContext& op, const Sizes& axes);

}  // namespace dodiff::ops
