// Ops on images: convolution, pooling, resizing and blocks.
#include <algorithm>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/patches.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/resize.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/tensorflow/converters/layout.hpp"

namespace dodiff::tensorflow {
namespace {

// A node's lists have values for all axes, in the order of its data format.
struct Window {
  explicit Window(const Call& given)
      : call(given),
        rank(given.node.op.find("3D") == std::string::npos ? 4 : 5),
        channels_last(is_channels_last(given)) {}

  std::int64_t channel_axis() const { return channels_last ? rank - 1 : 1; }
  std::int64_t first_spatial_axis() const { return channels_last ? 1 : 2; }

  // The spatial axes' values, of a list that has `each` for every axis and `idle` for the batch and the channels.
  Sizes spatial(std::string_view attribute, std::int64_t each = 1, std::int64_t idle = 1) const {
    Sizes all = call.node.integers(attribute);
    if (all.empty()) all.assign(static_cast<std::size_t>(each * rank), idle);
    if (std::ssize(all) != each * rank) fail("\"{}\" is {}, but must have {} values", attribute, all, each * rank);
    const auto first = all.begin() + each * first_spatial_axis();
    const Sizes values(first, first + each * (rank - 2));
    if (std::ranges::count(all, idle) - std::ranges::count(values, idle) != 2 * each) {
      fail("\"{}\" is {}, but must be {} along the batch and the channels", attribute, all, idle);
    }
    return values;
  }

  Attributes attributes() const {
    const std::string padding = call.node.text("padding");
    if (padding != "SAME" && padding != "VALID" && padding != "EXPLICIT")
      fail("the padding \"{}\" is unknown", padding);
    Sizes pads{0};
    if (padding == "EXPLICIT") pads = permuted(spatial("explicit_paddings", 2, 0), {0, 2, 1, 3});
    return {{"strides", spatial("strides")},
            {"dilations", spatial("dilations")},
            {"pads", pads},
            {"same", padding == "SAME"},
            {"channels_last", channels_last}};
  }

  // Our windows take reals, and float64 holds the integers that TensorFlow's take.
  Variable apply(std::string_view op, Variables inputs, Attributes others) const {
    const DType dtype = inputs.front().dtype();
    for (Variable& input : inputs) input = cast(input, is_floating(dtype) ? dtype : float64);
    others.merge(attributes());
    return cast(apply_op(op, inputs, others), dtype);
  }

  // Along an axis that the window does not fit, TensorFlow's result is empty. So is ours, for an input that is.
  Variable image_for(const Dims& kernel) const {
    Variable x = tensor(0);
    if (call.node.text("padding") != "VALID") return x;
    const Sizes dilations = spatial("dilations");
    for (std::size_t i = 0; i < dilations.size(); ++i) {
      const std::int64_t axis = first_spatial_axis() + static_cast<std::int64_t>(i);
      const Dim spare = x.shape()[axis] - (kernel[i] - 1) * dilations[i];
      if (spare.is_static() && spare.size() <= 0) x = slice(x, 0, 0, axis);
    }
    return x;
  }

  Variable tensor(std::size_t input) const { return with_rank(call.input(input), rank); }

  // [*kernel, in, out] as [out, in, *kernel].
  Variable weights(const Variable& filter) const {
    return transpose(filter, rank == 4 ? Sizes{3, 2, 0, 1} : Sizes{4, 3, 0, 1, 2});
  }

  // A filter that takes fewer channels than there are works on groups of them.
  Integers groups(const Variable& channels, const Variable& filter) const {
    return call.as_integers(maximum(cast(channels, int64) / maximum(size_at(filter, -2), 1), 1));
  }

  const Call& call;
  int rank;
  bool channels_last;
};

Variable convert_conv(const Call& call) {
  const Window window(call);
  const Variable filter = window.tensor(1);
  const Variable x = window.image_for(filter.shape().dims());
  return window.apply("conv", {x, window.weights(filter)},
                      {{"groups", window.groups(size_at(x, window.channel_axis()), filter)}});
}

// The filter is [*kernel, channels, multiplier].
Variable convert_depthwise_conv(const Call& call) {
  const Window window(call);
  const Variable filter = window.tensor(1);
  const Variable weights = window.weights(expand_dims(flatten(filter, 2), 2));
  return window.apply("conv", {window.image_for(filter.shape().dims()), weights},
                      {{"groups", call.as_integers(size_at(filter, 2))}});
}

// The first input has all the result's sizes, or only the spatial ones.
Variable convert_conv_transpose(const Call& call) {
  const Window window(call);
  const Variable filter = window.tensor(1);
  const Variable& sizes = call.input(0);
  Attributes attributes{{"shape", call.as_integers(sizes)}};
  if (sizes.shape() != Shape{window.rank - 2}) {
    const std::int64_t first = window.first_spatial_axis();
    attributes = {{"shape", call.as_integers(slice(sizes, first, first + window.rank - 2))},
                  {"groups", window.groups(select(sizes, 0, window.channel_axis()), filter)}};
  }
  return window.apply("conv_transpose", {window.tensor(2), window.weights(filter)}, attributes);
}

Variable pool(const Call& call, const char* type) {
  const Window window(call);
  const Sizes kernel = window.spatial("ksize");
  return window.apply("pool", {window.image_for(Shape(kernel).dims())}, {{"type", type}, {"kernel", kernel}});
}

// It may also pool runs of channels, instead of positions.
Variable convert_max_pool(const Call& call) {
  const Sizes kernel = call.node.integers("ksize");
  if (!is_channels_last(call) || kernel.size() != 4 || kernel != Sizes{1, 1, 1, kernel[3]} || kernel[3] <= 1 ||
      call.node.integers("strides") != kernel) {
    return pool(call, "max");
  }
  const Variable x = with_rank(call.input(), 4);
  const Variable sizes = shape_of(x) / call.constant(kernel);
  return max(reshape(x, call.as_integers(concatenate({sizes, call.constant({kernel[3]})}))), -1);
}

Coordinates coordinates_of(const Call& call) {
  const bool centers = call.node.flag("half_pixel_centers");
  if (!call.node.flag("align_corners")) return centers ? Coordinates::half_pixel : Coordinates::asymmetric;
  if (centers) fail("align_corners and half_pixel_centers exclude each other");
  return Coordinates::align_corners;
}

Variable convert_resize_bilinear(const Call& call) {
  return resize(cast(with_rank(call.input(0), 4), float32), call.as_integers(reshape(call.input(1), 2)),
                {.channels_last = true, .coordinates = coordinates_of(call)});
}

// TensorFlow finds the nearest element in float32, whose rounding decides where a position lies on a boundary.
Variable convert_resize_nearest(const Call& call) {
  const Coordinates coordinates = coordinates_of(call);
  const int corner = coordinates == Coordinates::align_corners ? 1 : 0;
  Variable x = with_rank(call.input(0), 4);
  for (const std::int64_t axis : {1, 2}) {
    const Variable size = size_at(x, axis);
    const Variable count = select(call.input(1), 0, axis - 1);
    const Variable scale = cast(size - corner, float32) / cast(maximum(count - corner, 1), float32);
    const Variable places = cast(arange(call.graph, call.as_integers(count)), float32);
    const Variable sources = (places + (coordinates == Coordinates::half_pixel ? 0.5 : 0.0)) * scale;
    x = gather(x, minimum(cast(floor(cast(sources, float64) + 0.5 * corner), int64), size - 1), axis);
  }
  return x;
}

Variable move_blocks(const Call& call, Variable (*move)(const Input&, Integer, const DepthOptions&)) {
  return move(with_rank(call.input(), 4), call.node.integer("block_size"), {.channels_last = is_channels_last(call)});
}

}  // namespace

Converters window_converters() {
  return {
      {"AvgPool", +[](const Call& call) { return pool(call, "avg"); }},
      {"AvgPool3D", +[](const Call& call) { return pool(call, "avg"); }},
      {"Conv2D", convert_conv},
      {"Conv2DBackpropInput", convert_conv_transpose},
      {"Conv3D", convert_conv},
      {"Conv3DBackpropInputV2", convert_conv_transpose},
      {"DepthToSpace", +[](const Call& call) { return move_blocks(call, depth_to_space); }},
      {"DepthwiseConv2dNative", convert_depthwise_conv},
      {"MaxPool", convert_max_pool},
      {"MaxPool3D", +[](const Call& call) { return pool(call, "max"); }},
      {"ResizeBilinear", convert_resize_bilinear},
      {"ResizeNearestNeighbor", convert_resize_nearest},
      {"SpaceToDepth", +[](const Call& call) { return move_blocks(call, space_to_depth); }},
  };
}

}  // namespace dodiff::tensorflow
