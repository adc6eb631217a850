#pragma once

#include <optional>
#include <vector>

#include "formats/onnx/export/rule.hpp"
#include "ops/support/size.hpp"

namespace dodiff::onnx_export {

// The windows of a convolution or pooling over an image. Where ONNX has no op for them, their cells are gathered.
// Images here are [batch, channels, *spatial], whatever the op's layout, and cells [batch, channels, taps, *windows].
class Sliding {
 public:
  struct Axis {
    ops::Size size;
    ops::Size kernel;
    ops::Size stride;
    ops::Size dilation;
    ops::Size before;
    ops::Size after;
    ops::Size windows;

    ops::Size span() const { return (kernel - 1) * dilation + 1; }
    // From the start of the first window to the end of the last.
    ops::Size reach() const { return (windows - 1) * stride + span(); }
  };

  Sliding(const Export& op, const ops::SizeList& spatial, const ops::SizeList& kernel);
  // For an op that has the attribute "kernel".
  Sliding(const Export& op, const Variable& image);

  const std::vector<Axis>& axes() const { return axes_; }
  ops::SizeList each(ops::Size Axis::* member) const;
  // ONNX's "kernel_shape", "strides" and "dilations", if they are known.
  std::optional<Attributes> attributes() const;

  // [taps, *windows]: each cell's place among the image's flattened spatial axes, or -1 in the padding.
  Variable places() const;
  // The same shape: false only for the cells that hang over the padding too.
  Variable inside_padding() const;
  // With zeros for the padding.
  Variable cells_of(const Variable& image) const;
  // The image to which the cells add up.
  Variable folded(const Variable& cells) const;

 private:
  // The same shape: each cell's position along one axis.
  Variable positions(std::size_t axis) const;

  Graph graph_;
  std::vector<Axis> axes_;
};

// Between the op's layout and ONNX's. The channels stand at `axis` there.
Variable channels_first(const Export& op, const Variable& image, std::int64_t axis = 1);
Variable in_layout_of(const Export& op, const Variable& image, std::int64_t axis = 1);

// The numbers, if all are known.
std::optional<Sizes> numbers_of(const ops::SizeList& sizes);

}  // namespace dodiff::onnx_export
