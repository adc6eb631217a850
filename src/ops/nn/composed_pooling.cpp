#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "kernels/pool/pool_indices.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/images.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/window_rules.hpp"

// Pooling with indices, over whole images and to given sizes.
namespace dodiff {
namespace ops {
namespace {

Variables decompose_pool_with_indices(const BuildContext& op) {
  const Variable x = as_exact_reals(op.input(0));
  return {cast(apply_op("pool", {x}, with(op.attributes(), {{"type", "max"}})), op.input(0).dtype()),
          apply_op("max_pool_indices", {x}, op.attributes())};
}

Variable decompose_unpool(const BuildContext& op) {
  const Variable& values = op.input(0);
  expect_integers("the indices", op.input(1));
  expect_shape("the indices", op.input(1), values.shape());
  const ImageSizes image(op, values);
  const SizeList spatial = image.for_each_axis(op, "shape");
  const Size positions = product_of(spatial);
  const Variable indices =
      ensured_up_to(op.input(1), (positions - 1).scalar(op.graph()), "an index lies outside the image");
  const SizeList flat = image.with(image.channels, {product_of(image.spatial)});
  const Variable zeros = filled(values, image.with(image.channels, {positions}), 0);
  return reshaped(scatter_elements(zeros, reshaped(indices, flat), reshaped(values, flat), image.first_spatial_axis()),
                  image.with(image.channels, spatial));
}

// The first greatest element along an axis, which alone takes the gradient.
Variable first_maximum(const Variable& x, int axis) {
  return Size(x, axis).is(0) ? max(x, axis) : squeeze(gather_elements(x, argmax(x, axis, true), axis), axis);
}

Variable decompose_global_max(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const Variable flat = reshaped(op.input(0), image.with(image.channels, {product_of(image.spatial)}));
  Variable result = first_maximum(flat, image.first_spatial_axis());
  return op.attribute<bool>("keep_dims") ? expand_dims(result, image.spatial_axes()) : result;
}

Variable decompose_adaptive_avg(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  return apply_op(
      "resize", op.inputs(),
      {{"sizes", integers_of(image.for_each_axis(op, "shape"))}, {"axes", image.spatial_axes()}, {"mode", "adaptive"}});
}

// The positions in each of `count` windows in turn, where a short window repeats its last up to `longest`.
Variable adaptive_windows(const Graph& graph, const Size& size, const Size& count, const Size& longest) {
  const Variable windows = expand_dims(arange(graph, count), 1);
  const Variable divisor = greatest(count, 1).scalar(graph);
  const Variable first = floor_divide(windows * size.scalar(graph), divisor);
  const Variable last = floor_divide((windows + 1) * size.scalar(graph) - 1, divisor);
  return reshaped(minimum(first + arange(graph, longest), last), {count * longest});
}

// Lays the windows out side by side, unless they are so already.
Variable decompose_adaptive_max(const BuildContext& op) {
  Variable x = op.input(0);
  const ImageSizes image(op, x);
  const SizeList counts = image.for_each_axis(op, "shape");
  SizeList kernel = counts;
  for (std::size_t i = counts.size(); i-- > 0;) {
    const Size& size = image.spatial[i];
    if (size.is(0)) fail("{} has no elements to pool", op.input(0));
    const Size divisor = greatest(counts[i], 1);
    kernel[i] = size / divisor;
    if ((size - kernel[i] * counts[i]).is(0)) continue;
    kernel[i] = least(size, (size + divisor - 1) / divisor + 1);
    x = gather(x, adaptive_windows(op.graph(), size, counts[i], kernel[i]),
               image.first_spatial_axis() + static_cast<int>(i));
  }
  return max_pool(x, integers_of(kernel), {.strides = integers_of(kernel), .channels_last = image.channels_last});
}

}  // namespace

void add_composed_pooling_ops(OpDefs& all) {
  const std::vector<AttributeDef> geometry = window_attributes({{"kernel", AttributeKind::integers}, {"ceil", false}});
  all.push_back({
      .name = "max_pool_indices",
      .summary = "Where each maximum of pool lies among the flattened spatial axes of its channel.",
      .tensorflow_name = "MaxPoolWithArgmax",

      .attributes = geometry,
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes { return {{int64, pooled_shape(op, 0)}}; },
      .dtypes = gives_int64,
      .batch = batch_merged,
      .permute = permute_channels,
      .kernel = [](const KernelContext& op) { return kernels::max_pool_indices(op.dtype(0), window_over(op, 0)); },
  });
  OpDef& with_indices =
      add_composite(all,
                    {"max_pool_with_indices",
                     "Each window's maximum, and its place among the flattened spatial axes of its channel.",
                     "",
                     "",
                     {"SDCNN.maxPoolWithArgmax"}},
                    {.outputs = 2, .takes = Takes::numbers, .traits = Trait::any_dtype}, decompose_pool_with_indices);
  with_indices.attributes = geometry;
  with_indices.dtypes = [](const InferContext& op) { return std::vector{op.dtype(0), int64}; };
  const AttributeDef layout{"channels_last", false};
  const AttributeDef shape{"shape", AttributeKind::integers};
  add_composite(all, {"max_unpool", "Puts values at max_pool_indices' places in an image of zeros.", "MaxUnpool"},
                {.inputs = 2, .attributes = {shape, layout}, .takes = Takes::reals}, decompose_unpool);
  add_composite(all, {"global_avg_pool", "The mean over all spatial axes.", "GlobalAveragePool"},
                {.attributes = {{"keep_dims", false}, layout}, .takes = Takes::reals}, [](const BuildContext& op) {
                  // A plan can change the layout of a reduction that keeps its axes.
                  const Sizes axes = ImageSizes(op, op.input(0)).spatial_axes();
                  Variable result = mean(op.input(0), axes, true);
                  return op.attribute<bool>("keep_dims") ? result : squeeze(result, axes);
                });
  add_composite(all, {"global_max_pool", "The maximum over all spatial axes.", "GlobalMaxPool"},
                {.attributes = {{"keep_dims", false}, layout}, .takes = Takes::numbers}, decompose_global_max);
  add_composite(all, {"adaptive_avg_pool", "The mean of each of the windows that give the spatial sizes `shape`."},
                {.attributes = {shape, layout}, .takes = Takes::reals}, decompose_adaptive_avg);
  add_composite(all, {"adaptive_max_pool", "The maximum of each of the windows that give the spatial sizes `shape`."},
                {.attributes = {shape, layout}, .takes = Takes::reals}, decompose_adaptive_max);
}

}  // namespace ops

Picked max_pool_with_indices(const Input& x, const Integers& kernel, const PoolOptions& options) {
  const Variables results = add_node(x.graph(), "max_pool_with_indices", {x},
                                     {{"kernel", kernel},
                                      {"strides", options.strides},
                                      {"dilations", options.dilations},
                                      {"pads", options.pads},
                                      {"same", options.same},
                                      {"ceil", options.ceil},
                                      {"channels_last", options.channels_last}});
  return {.values = results[0], .indices = results[1]};
}

Variable max_unpool(const Input& values, const Input& indices, const Integers& shape, const MaxUnpoolOptions& options) {
  return apply_op("max_unpool", {values, indices}, {{"shape", shape}, {"channels_last", options.channels_last}});
}

Variable global_avg_pool(const Input& x, const GlobalPoolOptions& options) {
  return apply_op("global_avg_pool", {x}, {{"keep_dims", options.keep_dims}, {"channels_last", options.channels_last}});
}

Variable global_max_pool(const Input& x, const GlobalPoolOptions& options) {
  return apply_op("global_max_pool", {x}, {{"keep_dims", options.keep_dims}, {"channels_last", options.channels_last}});
}

Variable adaptive_avg_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options) {
  return apply_op("adaptive_avg_pool", {x}, {{"shape", shape}, {"channels_last", options.channels_last}});
}

Variable adaptive_max_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options) {
  return apply_op("adaptive_max_pool", {x}, {{"shape", shape}, {"channels_last", options.channels_last}});
}

}  // namespace dodiff
