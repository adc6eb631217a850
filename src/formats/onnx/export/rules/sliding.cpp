#include "formats/onnx/export/rules/sliding.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::onnx_export {

using ops::Size;
using ops::SizeList;

Sliding::Sliding(const Export& op, const SizeList& spatial, const SizeList& kernel) : graph_(op.graph()) {
  const auto setting = [&](std::string_view name, std::size_t index) {
    const SizeList values = ops::listed_sizes(graph_, op.attribute(name));
    return values[index % values.size()];
  };
  const bool ceil = op.attributes().contains("ceil") && op.attribute<bool>("ceil");
  for (std::size_t i = 0; i < spatial.size(); ++i) {
    Axis axis{.size = spatial[i],
              .kernel = kernel[i],
              .stride = setting("strides", i),
              .dilation = setting("dilations", i),
              .before = setting("pads", i),
              .after = setting("pads", spatial.size() + i),
              .windows = 0};
    if (op.attribute<bool>("same")) {
      axis.windows = (axis.size + axis.stride - 1) / axis.stride;
      const Size pads = axis.stride.is(1) ? axis.span() - 1 : greatest(axis.reach() - axis.size, 0);
      axis.before = pads / 2;
      axis.after = pads - axis.before;
    } else {
      // The last place at which a window may start, counted from the end.
      Size last = axis.after - axis.span();
      if (ceil) last = greatest(last, least(last + axis.stride - 1, -1));
      axis.windows = greatest((axis.before + axis.size + last) / axis.stride + 1, 0);
    }
    axes_.push_back(axis);
  }
}

Sliding::Sliding(const Export& op, const Variable& image)
    : Sliding(op, ops::axis_sizes(image, 2), ops::listed_sizes(op.graph(), op.attribute("kernel"))) {}

SizeList Sliding::each(Size Axis::* member) const {
  SizeList sizes;
  for (const Axis& axis : axes_) sizes.push_back(axis.*member);
  return sizes;
}

std::optional<Attributes> Sliding::attributes() const {
  const std::optional<Sizes> kernel = numbers_of(each(&Axis::kernel));
  const std::optional<Sizes> strides = numbers_of(each(&Axis::stride));
  const std::optional<Sizes> dilations = numbers_of(each(&Axis::dilation));
  if (!kernel || !strides || !dilations) return std::nullopt;
  return Attributes{{"kernel_shape", *kernel}, {"strides", *strides}, {"dilations", *dilations}};
}

Variable Sliding::positions(std::size_t axis) const {
  const Axis& along = axes_[axis];
  const SizeList kernel = each(&Axis::kernel);
  const Size later = ops::product_of({kernel.begin() + static_cast<std::ptrdiff_t>(axis) + 1, kernel.end()});
  const Size taps = ops::product_of(kernel);
  const Variable offsets =
      mod(arange(graph_, taps) / later.scalar(graph_), along.kernel.scalar(graph_)) * along.dilation.scalar(graph_);
  const Variable starts = arange(graph_, along.windows) * along.stride.scalar(graph_) - along.before.scalar(graph_);
  SizeList shape(axes_.size(), 1);
  shape[axis] = along.windows;
  return ops::reshaped(expand_dims(offsets, 1) + starts, SizeList{taps} | shape);
}

Variable Sliding::places() const {
  Variable places = graph_.constant(Tensor::scalar<std::int64_t>(0));
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const Variable position = positions(axis);
    const Variable size = axes_[axis].size.scalar(graph_);
    places = where(logical_and(places >= 0, logical_and(position >= 0, position < size)), places * size + position, -1);
  }
  return places;
}

Variable Sliding::inside_padding() const {
  Variable inside = graph_.constant(Tensor::scalar(true));
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    inside = logical_and(inside, positions(axis) < (axes_[axis].size + axes_[axis].after).scalar(graph_));
  }
  return inside;
}

// The place -1 is one more position at the end, in both directions.
Variable Sliding::cells_of(const Variable& image) const {
  return gather(pad(ops::merge_axes(image, 2, image.rank()), {0, 0, 0, 0, 0, 1}), places(), 2);
}

Variable Sliding::folded(const Variable& cells) const {
  const SizeList leading = ops::axis_sizes(cells, 0, 2);
  const SizeList spatial = each(&Axis::size);
  const Variable zeros = ops::filled(cells, leading | SizeList{ops::product_of(spatial) + 1}, 0);
  return ops::reshaped(slice(scatter_add(zeros, places(), cells, 2), 0, -1, 2), leading | spatial);
}

Variable channels_first(const Export& op, const Variable& image, std::int64_t axis) {
  return op.attribute<bool>("channels_last") ? move_axis(image, -1, axis) : image;
}

Variable in_layout_of(const Export& op, const Variable& image, std::int64_t axis) {
  return op.attribute<bool>("channels_last") ? move_axis(image, axis, -1) : image;
}

std::optional<Sizes> numbers_of(const SizeList& sizes) {
  Sizes numbers;
  for (const Size& size : sizes) {
    if (!size.is_known()) return std::nullopt;
    numbers.push_back(size.number());
  }
  return numbers;
}

}  // namespace dodiff::onnx_export
