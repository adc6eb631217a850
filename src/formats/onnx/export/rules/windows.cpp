// Convolution and pooling. ONNX Runtime has both for float32 only, and neither has a gradient in ONNX.
#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rules/sliding.hpp"
#include "ops/nn/transposed_overhang.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::axis_sizes;
using ops::product_of;
using ops::reshaped;
using ops::Size;
using ops::SizeList;
using Axis = Sliding::Axis;

constexpr std::int64_t kTapAxis = 2;

TensorType image_type(const Variable& like, const Size& channels, const SizeList& spatial) {
  Dims dims{like.shape()[0], channels.dim()};
  for (const Size& size : spatial) dims.push_back(size.dim());
  return {.dtype = like.dtype(), .shape = dims};
}

// ONNX's attributes for a float32 convolution that has any elements to work on.
std::optional<Attributes> native_convolution(const Export& op, const Sliding& sliding) {
  std::optional<Attributes> attributes = sliding.attributes();
  const Size groups(op, "groups");
  const bool is_empty = op.input(0).shape().element_count() == 0;
  if (op.dtype() != float32 || !attributes || !groups.is_known() || is_empty) return std::nullopt;
  return ops::with(*attributes, {{"group", groups.number()}});
}

// An image or its cells as [batch, groups, the rest of a group, windows].
Variable by_groups(const Export& op, const Variable& x, const Sliding& sliding) {
  const Size groups(op, "groups");
  const int first_window_axis = x.rank() - static_cast<int>(sliding.axes().size());
  return reshaped(x, {Size(x, 0), groups, product_of(axis_sizes(x, 1, first_window_axis)) / groups,
                      product_of(axis_sizes(x, first_window_axis))});
}

// The same as [groups, the rest of a group, batch * windows].
Variable over_batch(const Export& op, const Variable& x, const Sliding& sliding) {
  return ops::merge_axes(move_axis(by_groups(op, x, sliding), 0, 2), 2, 4);
}

// Each group's weights, or their transpose, times its part of x, as [batch, groups, rows, windows]. The batch goes into
// the columns, because ONNX Runtime cannot broadcast the weights against an empty one.
Variable weighted_groups(const Export& op, const Variable& x, const Sliding& sliding, bool transposed) {
  const Size groups(op, "groups");
  const Variable& weights = op.input(1);
  const Variable matrices = reshaped(weights, {groups, Size(weights, 0) / groups, product_of(axis_sizes(weights, 1))});
  const Variable product = matmul(matrices, over_batch(op, x, sliding), {.transpose_a = transposed});
  const Size windows = product_of(axis_sizes(x, x.rank() - static_cast<int>(sliding.axes().size())));
  return move_axis(reshaped(product, {groups, Size(product, 1), Size(x, 0), windows}), 2, 0);
}

Variable padded_image(const Variable& image, const SizeList& before, const SizeList& after) {
  return pad(image, ops::integers_of(SizeList{0, 0} | before | SizeList{0, 0} | after));
}

Variable write_conv(const Export& op) {
  Variable x = channels_first(op, op.input(0));
  const Variable& weights = op.input(1);
  const Sliding sliding(op, axis_sizes(x, 2), axis_sizes(weights, 2));
  const SizeList windows = sliding.each(&Axis::windows);
  std::optional<Attributes> attributes = native_convolution(op, sliding);
  if (!attributes) {
    const Variable product = weighted_groups(op, sliding.cells_of(x), sliding, false);
    return in_layout_of(op, reshaped(product, SizeList{Size(x, 0), Size(weights, 0)} | windows));
  }
  if (const std::optional<Sizes> pads = numbers_of(sliding.each(&Axis::before) | sliding.each(&Axis::after))) {
    attributes->emplace("pads", *pads);
  } else {
    x = padded_image(x, sliding.each(&Axis::before), sliding.each(&Axis::after));
  }
  return in_layout_of(op, op.onnx(image_type(x, Size(weights, 0), windows), "Conv", {x, weights}, *attributes));
}

// The spatial sizes of conv_transpose's result.
SizeList transposed_sizes(const Export& op, const SizeList& windows, const SizeList& kernel) {
  SizeList sizes = ops::listed_sizes(op.graph(), op.attribute("shape"));
  if (!sizes.empty()) return sizes;
  const SizeList extra = ops::listed_sizes(op.graph(), op.attribute("output_padding"));
  const Sliding settings(op, windows, kernel);
  for (std::size_t i = 0; i < windows.size(); ++i) {
    Axis axis = settings.axes()[i];
    axis.windows = windows[i];
    sizes.push_back(op.attribute<bool>("same") ? windows[i] * axis.stride
                                               : axis.reach() - axis.before - axis.after + extra[i % extra.size()]);
  }
  return sizes;
}

Variable write_conv_transpose(const Export& op) {
  const Variable x = channels_first(op, ops::covering_input(op));
  const Variable& weights = op.input(1);
  const SizeList kernel = axis_sizes(weights, 2);
  const SizeList sizes = transposed_sizes(op, axis_sizes(channels_first(op, op.input(0)), 2), kernel);
  const Size channels = Size(weights, 1) * Size(op, "groups");
  const Sliding sliding(op, sizes, kernel);
  const std::optional<Attributes> attributes = native_convolution(op, sliding);
  if (!attributes) {
    const Variable cells = weighted_groups(op, x, sliding, true);
    return in_layout_of(
        op, sliding.folded(reshaped(cells, SizeList{Size(x, 0), channels, product_of(kernel)} | axis_sizes(x, 2))));
  }
  // All that the windows reach is extended with zeros, where that falls short, and cut to size.
  SizeList reach;
  SizeList missing;
  SizeList ends;
  for (const Axis& axis : sliding.axes()) {
    reach.push_back(axis.reach());
    ends.push_back(axis.before + axis.size);
    missing.push_back(greatest(ends.back() - reach.back(), 0));
  }
  Variable image = op.onnx(image_type(x, channels, reach), "ConvTranspose", {x, weights}, *attributes);
  if (numbers_of(missing) != Sizes(missing.size(), 0))
    image = padded_image(image, SizeList(missing.size(), 0), missing);
  for (std::size_t i = 0; i < ends.size(); ++i)
    image = ops::sliced(image, static_cast<std::int64_t>(i) + 2, sliding.axes()[i].before, ends[i]);
  return in_layout_of(op, image);
}

Variable write_conv_weight_bp(const Export& op) {
  const Variable x = channels_first(op, op.input(0));
  const Variable gradient = channels_first(op, op.input(1));
  const Sliding sliding(op, x);
  const Variable product =
      matmul(over_batch(op, gradient, sliding), over_batch(op, sliding.cells_of(x), sliding), {.transpose_b = true});
  return reshaped(product, SizeList{Size(gradient, 1), Size(x, 1) / Size(op, "groups")} | sliding.each(&Axis::kernel));
}

// A pooling of the op's first input.
class Pooling {
 public:
  explicit Pooling(const Export& op) : op_(op), image_(channels_first(op, op.input(0))), sliding_(op, image_) {}

  Variable result() const {
    if (const std::optional<Attributes> attributes = native_attributes()) {
      const TensorType type = image_type(image_, Size(image_, 1), sliding_.each(&Axis::windows));
      return op_.onnx(type, is("max") ? "MaxPool" : "AveragePool", {image_}, *attributes);
    }
    if (is("max")) return max(contenders(), kTapAxis);
    return is("avg") ? sum(cells(), kTapAxis) / counts() : squeeze(norms(), kTapAxis);
  }

  Variable gradient() const {
    const Variable incoming = expand_dims(channels_first(op_, op_.input(1)), kTapAxis);
    if (is("max")) return sliding_.folded(where(winners(), incoming, 0));
    if (is("avg")) return sliding_.folded(where(sliding_.places() >= 0, incoming / counts(), 0));
    const Variable all = cells();
    const Variable slopes = sign(all) * pow(abs(all) / norms(), op_.attribute<double>("p") - 1);
    return sliding_.folded(chain(where(equal(all, 0), 0, slopes), incoming));
  }

  Variable indices() const { return max(where(winners(), sliding_.places(), -1), kTapAxis); }

 private:
  bool is(std::string_view type) const { return op_.attribute<std::string>("type") == type; }
  Variable cells() const { return sliding_.cells_of(image_); }
  Variable contenders() const {
    return where(sliding_.places() >= 0, cells(), -std::numeric_limits<double>::infinity());
  }

  // The first of each window's greatest cells.
  Variable winners() const {
    const Variable all = contenders();
    const Variable has_nan = any(is_nan(all), kTapAxis, true);
    const Variable tied =
        logical_and(sliding_.places() >= 0, where(has_nan, is_nan(all), equal(all, max(all, kTapAxis, true))));
    return logical_and(tied, equal(cumsum(cast(tied, int32), kTapAxis), 1));
  }

  Variable counts() const {
    return sum(
        cast(op_.attribute<bool>("count_pads") ? sliding_.inside_padding() : sliding_.places() >= 0, image_.dtype()),
        0);
  }

  // Dividing by the greatest cell keeps the powers in range.
  Variable norms() const {
    const double p = op_.attribute<double>("p");
    const Variable sizes = abs(cells());
    const Variable greatest = max(sizes, kTapAxis, true);
    const Variable unit = where(logical_and(greatest > 0, is_finite(greatest)), greatest, 1);
    return unit * pow(sum(pow(sizes / unit, p), kTapAxis, true), 1 / p);
  }

  // Runtimes differ on `ceil` and on windows of padding alone, so an overhang is written as padding, and each window
  // must hold some of the image.
  std::optional<Attributes> native_attributes() const {
    std::optional<Attributes> attributes = sliding_.attributes();
    if (!attributes || is("pnorm") || image_.dtype() != float32 || image_.shape().element_count() == 0)
      return std::nullopt;
    const bool counts_pads = is("avg") && op_.attribute<bool>("count_pads");
    const bool ceil = op_.attribute<bool>("ceil");
    SizeList after;
    for (const Axis& axis : sliding_.axes()) {
      after.push_back(ceil ? greatest(axis.after, axis.reach() - axis.before - axis.size) : axis.after);
      const Size widest = greatest(axis.before, after.back());
      if (!axis.dilation.is(1) || !widest.is_known() || widest.number() >= axis.kernel.number() ||
          (ceil && counts_pads))
        return std::nullopt;
    }
    attributes->erase("dilations");
    attributes->emplace("pads", numbers_of(sliding_.each(&Axis::before) | after).value_or(Sizes()));
    if (counts_pads) attributes->emplace("count_include_pad", 1);
    return attributes;
  }

  const Export& op_;
  Variable image_;
  Sliding sliding_;
};

// Our cells have their taps before the channels.
Variable write_extract_windows(const Export& op) {
  const Variable image = channels_first(op, op.input(0));
  return in_layout_of(op, move_axis(Sliding(op, image).cells_of(image), 1, 2), 2);
}

Variable write_fold_windows(const Export& op) {
  const Sliding sliding(op, channels_first(op, op.input(1)));
  return in_layout_of(op, sliding.folded(move_axis(channels_first(op, op.input(0), 2), 2, 1)));
}

}  // namespace

Rules window_rules() {
  return {
      {"conv", write_conv},
      {"conv_transpose", write_conv_transpose},
      {"conv_weight_bp", write_conv_weight_bp},
      {"extract_windows", write_extract_windows},
      {"fold_windows", write_fold_windows},
      {"max_pool_indices", +[](const Export& op) { return in_layout_of(op, Pooling(op).indices()); }},
      {"pool", +[](const Export& op) { return in_layout_of(op, Pooling(op).result()); }},
      {"pool_bp", +[](const Export& op) { return in_layout_of(op, Pooling(op).gradient()); }},
  };
}

}  // namespace dodiff::onnx_export
