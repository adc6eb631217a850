#include "dodiff/ops/convolution.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/conv/convolution.hpp"
#include "ops/support/window_rules.hpp"

#include "ops/nn/transposed_overhang.hpp"
#include "ops/nn/window_sparsity.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/shape_rules.hpp"

// A convolution relates three tensors: an input, weights and an output. Each of the three ops here gives one of them
// from the other two, so their derivatives are each other.
namespace dodiff {
namespace ops {
namespace {

std::optional<AxisMap> map_images(const AxisContext& op) { return if_batch_axis(op, {{0, AxisMap::kWhole}, {0}}); }

// Each element of the image meets one slice of the weights' first axis.
double convolution_products(const Shape& image, const Shape& weights) {
  return static_cast<double>(image.element_count().size()) * static_cast<double>(weights.element_count().size()) /
         static_cast<double>(std::max<std::int64_t>(weights[0].size(), 1));
}

bool is_channels_last(const OpContext& op) { return op.attribute<bool>("channels_last"); }

ImageDims image_of(const InferContext& op, std::size_t input) {
  return image_dims(op.shape(input), is_channels_last(op));
}

Dim checked_groups(const InferContext& op) {
  require_floating(op, 0);
  require_same_dtype(op, 0, 1);
  if (op.shape(0).rank() != op.shape(1).rank())
    fail("{} and {} must have the same rank", op.describe(0), op.describe(1));
  const Dims groups = op.dims("groups");
  if (groups.size() != 1 || (groups[0].is_static() && groups[0].size() < 1)) {
    fail("\"groups\" must be one positive number, not {}", Shape(groups));
  }
  return groups[0];
}

// The channels of one group.
Dim group_channels(const InferContext& op, std::size_t input, Dim channels, Dim groups) {
  if (channels.is_static() && groups.is_static() && channels.size() % groups.size() != 0) {
    fail("the {} channels of {} cannot be cut into {} groups", channels, op.describe(input), groups);
  }
  return floor_divide(channels, groups);
}

Dims kernel_of(const Shape& weights) { return {weights.dims().begin() + 2, weights.dims().end()}; }

// Throws unless the window takes an input of these spatial sizes to the image `output`.
void require_output(const InferContext& op, const Dims& input, const Dims& kernel, std::size_t output) {
  const Shape expected = window_output_dims(op, input, kernel);
  if (provably_different(expected, image_of(op, output).spatial)) {
    fail("a kernel of {} takes spatial sizes {} to {}, which {} does not have", Shape(kernel), Shape(input), expected,
         op.describe(output));
  }
}

TensorTypes infer_conv(const InferContext& op) {
  const Dim groups = checked_groups(op);
  const ImageDims x = image_of(op, 0);
  const Shape& weights = op.shape(1);
  group_channels(op, 1, weights[0], groups);
  if (provably_different(group_channels(op, 0, x.channels, groups), weights[1])) {
    fail("cannot convolve {} with {}: it has {} channels, but the weights take {} in each of {} group(s)",
         op.describe(0), op.describe(1), x.channels, weights[1], groups);
  }
  const ImageDims output{x.batch, weights[0], window_output_dims(op, x.spatial, kernel_of(weights))};
  return {{op.dtype(0), image_shape(output, is_channels_last(op))}};
}

Dims transposed_sizes(const InferContext& op, const Dims& sizes, const Dims& kernel) {
  const std::vector<SlidingAxis> axes = sliding_axes(op, kernel);
  const Dims extra = op.dims("output_padding");

  if (extra.size() != 1 && extra.size() != axes.size()) {
    fail("\"output_padding\" has {} values, but there are {} spatial axes", extra.size(), axes.size());
  }
  Dims result;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const SlidingAxis& axis = axes[i];
    const Dim added = extra[i % extra.size()];
    const auto is_within = [&](Dim limit) { return !limit.is_static() || added.size() < limit.size(); };
    if (added.is_static() && (added.size() < 0 || !(is_within(axis.stride) || is_within(axis.dilation)))) {
      fail("\"output_padding\" is {}, but each must be at least 0 and less than its stride or its dilation",
           Shape(extra));
    }
    result.push_back(op.attribute<bool>("same")
                         ? sizes[i] * axis.stride
                         : (sizes[i] - 1) * axis.stride + axis.span() - axis.pad_before - axis.pad_after + added);
  }
  return result;
}

TensorTypes infer_conv_transpose(const InferContext& op) {
  const Dim groups = checked_groups(op);
  const ImageDims x = image_of(op, 0);
  const Shape& weights = op.shape(1);
  if (provably_different(x.channels, weights[0])) {
    fail("cannot convolve {} with {}, transposed: it has {} channels, but the weights take {}", op.describe(0),
         op.describe(1), x.channels, weights[0]);
  }
  group_channels(op, 1, weights[0], groups);
  Dims spatial = op.dims("shape");
  const bool is_given = !spatial.empty();
  if (!is_given) spatial = transposed_sizes(op, x.spatial, kernel_of(weights));
  for (const Dim size : spatial) {
    if (size.is_static() && size.size() < 0) fail("the result would have spatial sizes {}", Shape(spatial));
  }
  if (is_given || !may_overhang(op)) require_output(op, spatial, kernel_of(weights), 0);
  return {{op.dtype(0), image_shape({x.batch, weights[1] * groups, spatial}, is_channels_last(op))}};
}

TensorTypes infer_conv_weight_bp(const InferContext& op) {
  const Dim groups = checked_groups(op);
  const ImageDims x = image_of(op, 0);
  const ImageDims gradient = image_of(op, 1);
  if (provably_different(x.batch, gradient.batch)) {
    fail("{} and {} must have the same batch size", op.describe(0), op.describe(1));
  }
  Dims dims = op.dims("kernel");
  require_output(op, x.spatial, dims, 1);
  group_channels(op, 1, gradient.channels, groups);
  dims.insert(dims.begin(), {gradient.channels, group_channels(op, 0, x.channels, groups)});
  return {{op.dtype(0), dims}};
}

// The attributes that the three ops share, and `others`.
Attributes geometry(const OpContext& op, const Attributes& others = {}) {
  Attributes attributes = op.attributes();
  for (const char* own : {"shape", "output_padding", "kernel"}) attributes.erase(own);
  return with(attributes, others);
}

Integers spatial_sizes(const Variable& x, bool channels_last) {
  if (x.shape().has_rank()) {
    const Shape spatial = image_dims(x.shape(), channels_last).spatial;
    if (spatial.is_static()) return spatial;
  }
  return channels_last ? slice(shape_of(x), 1, -1) : slice(shape_of(x), 2, kMaxRank);
}

Variable output_from(const OpContext& op, const Variable& input, const Variable& weights) {
  return apply_op("conv", {input, weights}, geometry(op));
}

Variable input_from(const OpContext& op, const Variable& output, const Variable& weights, const Variable& like) {
  return apply_op("conv_transpose", {output, weights},
                  geometry(op, {{"shape", spatial_sizes(like, is_channels_last(op))}}));
}

Variable weights_from(const OpContext& op, const Variable& input, const Variable& output, const Variable& like) {
  return apply_op("conv_weight_bp", {input, output}, geometry(op, {{"kernel", spatial_sizes(like, false)}}));
}

bool gives_weights(const OpContext& op) { return op.op().name == "conv_weight_bp"; }

// The same op in the other layout. Only channels-last has kernels.
Variables in_other_layout(const BuildContext& op) {
  const std::int64_t from = is_channels_last(op) ? -1 : 1;
  const Variable second = gives_weights(op) ? move_axis(op.input(1), from, -from) : op.input(1);
  const Variable result = apply_op(op.op().name, {move_axis(op.input(0), from, -from), second},
                                   with(op.attributes(), {{"channels_last", !is_channels_last(op)}}));
  return {gives_weights(op) ? result : move_axis(result, -from, from)};
}

// The size of x's axis, times the attribute "groups".
Attribute times_groups(const OpContext& op, const Variable& x, std::int64_t axis) {
  const Attribute& groups = op.attribute("groups");
  if (groups.kind() != AttributeKind::integer) return size_at(x, axis) * groups.as<Variable>();
  const Dim size = x.shape()[axis] * groups.as<std::int64_t>();
  return size.is_static() ? Attribute(size.size()) : size_at(x, axis) * groups.as<std::int64_t>();
}

// A batch of images joins their own batch. A batch of weights, or of their gradients, becomes groups of channels.
std::vector<Batched> batch_convolution(const BatchContext& op) {
  const std::string& name = op.op().name;
  if (!gives_weights(op) && !op.batched(1)) {
    const Variable result = apply_op(name, {merge_leading_axes(op.input(0)), op.input(1)}, op.attributes());
    return {split_leading_axis(result, op.input(0))};
  }
  Variable second = op.batched_input(1);
  if (second.shape()[0] == 0) {
    // There cannot be no groups, but any one result stands for an empty batch.
    return {{apply_op(name, {sum(op.batched_input(0), 0), sum(second, 0)}, op.attributes()), false}};
  }
  const std::int64_t channels = is_channels_last(op) ? -1 : 1;
  const auto channels_second = [&](const Variable& images) { return move_axis(images, behind_batch(channels), 1); };
  const auto as_groups = [&](const Variable& images) {
    return move_axis(merge_leading_axes(channels_second(images)), 0, channels);
  };
  // One image that feeds every output channel needs no groups.
  const bool transposed = name == "conv_transpose";
  const bool shared = !op.batched(0) && !transposed && op.attribute("groups") == Attribute(1);
  const Variable result =
      apply_op(name,
               {shared ? op.input(0) : as_groups(op.batched_input(0)),
                gives_weights(op) ? as_groups(second) : merge_leading_axes(second)},
               shared ? op.attributes() : with(op.attributes(), {{"groups", times_groups(op, second, 0)}}));
  if (gives_weights(op)) return {split_leading_axis(result, channels_second(second))};
  if (transposed) {
    const Attribute count = times_groups(op, second, 2);
    const Integers sizes = count.kind() == AttributeKind::integer ? Integers(count.as<std::int64_t>()) : count;
    second = full(op.graph(), second.dtype(), op.with_batch(sizes), 0);
  }
  return {move_axis(split_leading_axis(move_axis(result, channels, 0), second), 1, behind_batch(channels))};
}

kernels::Convolution convolution_of(const KernelContext& op, const Shape& input, const Shape& weights) {
  return {make_window(op, input, kernel_of(weights)), weights[0].size(), op.attribute<std::int64_t>("groups")};
}

Gradients differentiate_conv_transpose(const DiffContext& op) {
  const Variable x = covering_input(op);
  const Variable at_x = output_from(op, op.gradient(), op.input(1));
  return {x.is_same(op.input(0)) ? at_x : op.backpropagate({x}, {op.input(0)}, {at_x}).front(),
          weights_from(op, op.gradient(), x, op.input(1))};
}

Variables decompose_conv_transpose(const BuildContext& op) {
  if (!may_overhang(op)) return in_other_layout(op);
  return {apply_op("conv_transpose", {covering_input(op), op.input(1)},
                   with(op.attributes(), {{"output_padding", remaining_padding(op)}}))};
}

OpDef convolution_op(OpDef op) {
  op.inputs = 2;
  op.attributes.emplace_back("groups", 1);
  op.attributes = window_attributes(op.attributes);
  op.traits = op.traits | Trait::costly;
  op.batch = batch_convolution;
  op.sparsity = sparsity_of_convolution;
  if (!op.decompose) op.decompose = in_other_layout;
  if (!op.accepts) op.accepts = is_channels_last;
  return op;
}

}  // namespace

void add_convolution_ops(OpDefs& all) {
  all.push_back(convolution_op({
      .name = "conv",
      .summary =
          "Convolution over 1 to 3 spatial axes with weights [out, in / groups, *kernel], which are not flipped.",
      .onnx_name = "Conv",
      .tensorflow_name = "Conv2D",
      .other_tensorflow_names = {"Conv3D", "DepthwiseConv2dNative"},
      .samediff_names = {"SDCNN.conv1d", "SDCNN.conv2d", "SDCNN.conv3d", "SDCNN.depthWiseConv2d"},
      .traits = Trait::tiled,
      .infer = infer_conv,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {input_from(op, op.gradient(), op.input(1), op.input(0)),
                weights_from(op, op.input(0), op.gradient(), op.input(1))};
      },
      .map_axis = map_images,
      .multiply_adds =
          [](const InferContext& op, std::span<const TensorType> outputs) {
            return convolution_products(outputs[0].shape, op.shape(1));
          },
      .kernel =
          [](const KernelContext& op) {
            return kernels::conv_kernel(op.dtype(0), convolution_of(op, op.shape(0), op.shape(1)));
          },
  }));
  all.push_back(convolution_op({
      .name = "conv_transpose",
      .summary = "The adjoint of conv, which is also its gradient by its input.",
      .onnx_name = "ConvTranspose",
      .tensorflow_name = "Conv2DBackpropInput",
      .other_tensorflow_names = {"Conv3DBackpropInputV2"},
      .samediff_names = {"SDCNN.deconv2d", "SDCNN.deconv3d"},
      .attributes = {{"output_padding", Sizes{0}}, {"shape", Sizes{}}},
      .traits = Trait::tiled,
      .infer = infer_conv_transpose,
      .doDiff = differentiate_conv_transpose,
      .map_axis = map_images,
      .multiply_adds =
          [](const InferContext& op, std::span<const TensorType> /*outputs*/) {
            return convolution_products(op.shape(0), op.shape(1));
          },
      .decompose = decompose_conv_transpose,
      .kernel =
          [](const KernelContext& op) {
            return kernels::conv_transpose_kernel(op.dtype(0), convolution_of(op, op.output_type().shape, op.shape(1)));
          },
      .accepts = [](const InferContext& op) { return is_channels_last(op) && !may_overhang(op); },
  }));
  all.push_back(convolution_op({
      .name = "conv_weight_bp",
      .summary = "The gradient of conv by its weights, from its input and the gradient at its output.",
      .tensorflow_name = "Conv2DBackpropFilter",
      .attributes = {{"kernel", AttributeKind::integers}},
      .infer = infer_conv_weight_bp,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {input_from(op, op.input(1), op.gradient(), op.input(0)), output_from(op, op.input(0), op.gradient())};
      },
      .map_axis = [](const AxisContext& op) { return if_batch_axis(op, {{0, 0}, {AxisMap::kSummed}}); },
      .multiply_adds =
          [](const InferContext& op, std::span<const TensorType> outputs) {
            return convolution_products(op.shape(1), outputs[0].shape);
          },
      .kernel =
          [](const KernelContext& op) {
            return kernels::conv_weight_gradient_kernel(op.dtype(0),
                                                        convolution_of(op, op.shape(0), op.output_type().shape));
          },
  }));
}

namespace {

template <class Options>
Attributes shared_attributes(const Options& options) {
  return {{"strides", options.strides}, {"dilations", options.dilations}, {"pads", options.pads},
          {"same", options.same},       {"groups", options.groups},       {"channels_last", options.channels_last}};
}

// Checks a bias before any node is added.
void require_bias(std::string_view op, const Variable& bias, const Variable& weights, int axis, Dim scale) {
  if (!bias.defined()) return;
  const Shape shape = weights.shape();
  const Dim channels = shape.has_rank() && shape.rank() > axis ? shape[axis] * scale : Dim::unknown();
  if (bias.dtype() != weights.dtype() || provably_different(bias.shape(), Shape{channels})) {
    fail("{}: the bias {} must be {}, to match the weights {}", op, bias, TensorType{weights.dtype(), {channels}},
         weights);
  }
}

Variable add_bias(const Variable& image, const Variable& bias, bool channels_last) {
  if (!bias.defined()) return image;
  if (channels_last) return image + bias;
  if (!image.shape().has_rank()) return move_axis(move_axis(image, 1, -1) + bias, -1, 1);
  return image + expand_dims(bias, behind_batch(iota(image.rank() - 2)));
}

}  // namespace
}  // namespace ops

Variable conv(const Input& x, const Input& weights, const ConvOptions& options) {
  return apply_op("conv", {x, weights}, ops::shared_attributes(options));
}

Variable conv(const Input& x, const Input& weights, const Input& bias, const ConvOptions& options) {
  ops::require_bias("conv", bias, weights, 0, 1);
  return ops::add_bias(conv(x, weights, options), bias, options.channels_last);
}

Variable conv_transpose(const Input& x, const Input& weights, const ConvTransposeOptions& options) {
  return apply_op("conv_transpose", {x, weights},
                  ops::with(ops::shared_attributes(options),
                            {{"output_padding", options.output_padding}, {"shape", options.shape}}));
}

Variable conv_transpose(const Input& x, const Input& weights, const Input& bias, const ConvTransposeOptions& options) {
  ops::require_bias("conv_transpose", bias, weights, 1, options.groups);
  return ops::add_bias(conv_transpose(x, weights, options), bias, options.channels_last);
}

}  // namespace dodiff
