#include "dodiff/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/tiling.hpp"
#include "kernels/resample/resize.hpp"
#include "ops/image/interpolation.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/images.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

constexpr Choice<Coordinates, 7> kCoordinates{"coordinates",
                                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                               "align_corners", "asymmetric", "tf_half_pixel", "crop"}};
constexpr Choice<Rounding, 4> kRounding{"rounding", {"half_down", "half_up", "floor", "ceil"}};
constexpr std::array<const char*, 2> kOptionalResizeInputs{"scales", "region"};

// resize_bp is given the sizes that resize read, as "sizes", and gives a tensor with those.
bool is_adjoint(const OpContext& op) { return op.op().name == "resize_bp"; }

Sizes last_axes(std::int64_t count, bool channels_last) {
  Sizes axes = iota(count);
  for (std::int64_t& axis : axes) axis -= count + (channels_last ? 1 : 0);
  return axes;
}

Sizes resized_axes(const InferContext& op) {
  const std::size_t count = op.dims("sizes").size();
  Sizes axes = Shape(op.dims("axes")).sizes();
  if (axes.empty()) axes = last_axes(static_cast<std::int64_t>(count), op.attribute<bool>("channels_last"));
  if (axes.size() != count) fail("there are {} sizes for {} axes", count, axes.size());
  return normalize_axes(axes, op.shape(0).rank());
}

TensorTypes infer_resize(const InferContext& op) {
  require_floating(op, 0);
  const bool crops = filter_of(op).coordinates == Coordinates::crop;
  const OptionalInputs given(op, op.input_count(), kOptionalResizeInputs);
  if (given.position("region") && !crops) fail("a region needs the coordinates \"crop\"");
  const Dims sizes = shape_attribute(op, "sizes").dims();
  for (const char* name : kOptionalResizeInputs) {
    const std::optional<std::size_t> input = given.position(name);
    if (input) require_floating(op, *input);
    if (input) require_shape(op, *input, {name == kOptionalResizeInputs[0] ? sizes.size() : 2 * sizes.size()});
  }
  Dims dims = op.shape(0).dims();
  const Sizes axes = resized_axes(op);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Dim& dim = dims[static_cast<std::size_t>(axes[i])];
    const Dim from = is_adjoint(op) ? sizes[i] : dim;
    const Dim to = is_adjoint(op) ? dim : sizes[i];
    if (from == 0 && provably_different(to, 0)) fail("cannot make {} positions from an empty axis", to);
    dim = sizes[i];
  }
  return {{op.dtype(0), dims}};
}

Kernel resize_kernel(const KernelContext& op) {
  const OptionalInputs given(op, op.input_count(), kOptionalResizeInputs);
  const auto settings = [&](const char* name) -> std::optional<kernels::Settings> {
    const std::optional<std::size_t> input = given.position(name);
    if (!input) return std::nullopt;
    return kernels::Settings{.input = *input, .dtype = op.dtype(*input), .value = op.facts(*input).value};
  };
  const bool adjoint = is_adjoint(op);
  const Sizes axes = resized_axes(op);
  return kernels::resize({.dtype = op.dtype(0),
                          .sizes = adjoint ? op.output_sizes() : op.sizes(0),
                          .axes = axes,
                          .counts = permuted(adjoint ? op.sizes(0) : op.output_sizes(), axes),
                          .filter = filter_of(op),
                          .fill = op.attribute<double>("fill"),
                          .adjoint = adjoint,
                          .scales = settings("scales"),
                          .region = settings("region")});
}

// x's sizes along the axes that `count` sizes or scales are for.
SizeList sizes_along(const Variable& x, const Integers& given, bool channels_last, std::size_t count) {
  SizeList axes = listed_sizes(x.graph(), given);
  if (axes.empty()) axes = listed_sizes(x.graph(), last_axes(static_cast<std::int64_t>(count), channels_last));
  if (axes.size() != count) fail("there are {} sizes or scales for {} axes", count, axes.size());
  SizeList sizes;
  for (const Size& axis : axes) {
    sizes.push_back(axis.is_known() && x.shape().has_rank() ? Size(x, axis.number()) : Size(size_along(x, axis)));
  }
  return sizes;
}

// Each of the two ops is the other's adjoint.
Gradients differentiate_resize(const DiffContext& op) {
  for (std::size_t input = 1; input < op.inputs().size(); ++input) {
    if (op.wants(input)) fail("it has no gradient by its scales or region; grid_sample and crop_and_resize have one");
  }
  const std::size_t count = listed_sizes(op.graph(), op.attribute("sizes")).size();
  const SizeList sizes = sizes_along(op.input(0), op.attribute("axes"), op.attribute<bool>("channels_last"), count);
  Variables inputs = op.inputs();
  inputs[0] = op.gradient();
  return {apply_op(is_adjoint(op) ? "resize" : "resize_bp", inputs,
                   with(op.attributes(), {{"sizes", integers_of(sizes)}, {"fill", 0.0}}))};
}

std::vector<Batched> batch_resize(const BatchContext& op) {
  for (std::size_t input = 1; input < op.inputs().size(); ++input) {
    if (op.batched(input)) return {};
  }
  return {apply_op(op.op().name, op.inputs(),
                   with(op.attributes(), {{"axes", axes_behind_batch(op.graph(), op.attribute("axes"))}}))};
}

std::optional<Attributes> permute_resize(const InferContext& op, const Sizes& axes) {
  return with(op.attributes(), {{"axes", permuted(inverse_permutation(axes), resized_axes(op))}});
}

Variable decompose_upsample(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const SizeList factors = image.for_each_axis(op, "factors");
  SizeList sizes = factors;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (can_check(sizes[i].is_known()) && sizes[i].number() < 1)
      fail("a factor must be at least 1, not {}", sizes[i].number());
    sizes[i] = sizes[i] * image.spatial[i];
  }
  if (!is_floating(op.input(0).dtype())) {
    Variable x = op.input(0);
    for (std::size_t i = 0; i < factors.size(); ++i) x = repeat(x, factors[i], image.spatial_axes()[i]);
    return x;
  }
  return resize(op.input(0), integers_of(sizes),
                {.mode = Interpolation::nearest,
                 .axes = image.spatial_axes(),
                 .coordinates = Coordinates::asymmetric,
                 .rounding = Rounding::floor});
}

Variable add_resize(const Variable& x, const Integers& sizes, const Variable& scales, const ResizeOptions& options) {
  const DType dtype = x.dtype();
  if (!is_floating(dtype)) {
    return cast(round(add_resize(cast(x, size_of(dtype) == 1 ? float32 : float64), sizes, scales, options)), dtype);
  }
  return add_with_optional("resize", {x}, kOptionalResizeInputs, {scales, options.region},
                           {{"sizes", sizes},
                            {"axes", options.axes},
                            {"channels_last", options.channels_last},
                            kInterpolation.set(options.mode),
                            kCoordinates.set(options.coordinates),
                            kRounding.set(options.rounding),
                            {"antialias", options.antialias},
                            {"exclude_outside", options.exclude_outside},
                            {"cubic_coefficient", options.cubic_coefficient},
                            {"fill", options.fill}})
      .front();
}

// Returns floor(kernels::scaled_size), for float64 scalars that are known only when the graph runs.
Variable scaled_count(const Variable& size, const Variable& scale, double offset) {
  const Variable steps = scale * kernels::kExactScaleSteps;
  const Variable product = size * scale;
  const Variable is_narrow = equal(cast(cast(scale, float32), float64), scale);
  const Variable error = where(is_narrow, product * kernels::kFloat32ScaleError, product * kernels::kFloat64ScaleError);
  const Variable count = product + offset;
  const Variable nearest = floor(count + 0.5);
  const Variable is_whole = logical_and(not_equal(steps, floor(steps)), abs(nearest - count) <= error);
  return cast(where(is_whole, nearest, floor(count)), int64);
}

// Resizes to floor(size * scale + offset). The result has static sizes wherever that is possible.
Variable add_rescale(const Variable& x, const Variable& scales, double offset, const ResizeOptions& options) {
  if (!is_floating(scales.dtype()) || !scales.shape().is_static() || scales.rank() != 1) {
    fail("the scales {} must be a floating vector of known length", scales);
  }
  SizeList sizes =
      sizes_along(x, options.axes, options.channels_last, static_cast<std::size_t>(scales.shape()[0].size()));
  const std::vector<double> known =
      scales.kind() == VariableKind::constant ? scales.value().to_vector<double>() : std::vector<double>();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    constexpr double kMostScale = 1e9;
    if (!known.empty() && !(known[i] > 0 && known[i] <= kMostScale)) fail("cannot scale by {}", known[i]);
    if (!known.empty() && known[i] == std::floor(known[i])) {
      sizes[i] = sizes[i] * static_cast<std::int64_t>(known[i]);
    } else if (!known.empty() && sizes[i].is_known()) {
      sizes[i] = Tensor::scalar(kernels::scaled_size(static_cast<double>(sizes[i].number()), known[i], offset))
                     .item<std::int64_t>();
    } else {
      const Variable scale = cast(select(scales, 0, static_cast<std::int64_t>(i)), float64);
      sizes[i] = Size(scaled_count(sizes[i].scalar(x.graph(), float64), scale, offset));
    }
  }
  return add_resize(x, integers_of(sizes), scales, options);
}

// The one scale that `options.aspect` asks for, for each axis.
Variable common_scale(const Variable& x, const Integers& given, const ResizeOptions& options) {
  const SizeList counts = listed_sizes(x.graph(), given);
  const SizeList sizes = sizes_along(x, options.axes, options.channels_last, counts.size());
  const bool least = options.aspect == Aspect::not_larger;
  if (counts.empty() || !std::ranges::all_of(counts | sizes, &Size::is_known)) {
    const Variable ratios =
        cast(as_variable(x.graph(), given), float64) / cast(as_variable(x.graph(), integers_of(sizes)), float64);
    return broadcast_to(least ? min(ratios) : max(ratios), counts.size());
  }
  std::vector<double> ratios;
  ratios.reserve(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i)
    ratios.push_back(static_cast<double>(counts[i].number()) / static_cast<double>(sizes[i].number()));
  return x.graph().constant(
      Tensor::full(float64, {std::ssize(ratios)}, least ? std::ranges::min(ratios) : std::ranges::max(ratios)));
}

}  // namespace

kernels::Filter filter_of(const OpContext& op) {
  return {.mode = kInterpolation.of(op),
          .coordinates = kCoordinates.of(op),
          .rounding = kRounding.of(op),
          .antialias = op.attribute<bool>("antialias"),
          .exclude_outside = op.attribute<bool>("exclude_outside"),
          .cubic_coefficient = real(op, "cubic_coefficient")};
}

void add_resize_ops(OpDefs& all) {
  const ResizeOptions usual;
  OpDef record{
      .name = "resize_bp",
      .summary = "resize's gradient, from that of its result; `sizes` are those of its input.",
      .inputs = {1, 3},
      .attributes = {{"sizes", AttributeKind::integers},
                     {"axes", Sizes{}},
                     {"channels_last", false},
                     {"given", ""},
                     kInterpolation.declared(usual.mode),
                     kCoordinates.declared(usual.coordinates),
                     kRounding.declared(usual.rounding),
                     {"antialias", false},
                     {"exclude_outside", false},
                     {"cubic_coefficient", usual.cubic_coefficient},
                     {"fill", 0.0}},
      .infer = infer_resize,
      .doDiff = differentiate_resize,
      .batch = batch_resize,
      .permute = permute_resize,
      .sparsity = [](const SparsityContext& op) { depends_except_along(op, 0, resized_axes(op)); },
      .kernel = resize_kernel,
  };
  all.push_back(record);
  record.name = "resize";
  record.summary = "Interpolates `axes` to `sizes`, with any of scales and region that `given` names.";
  record.onnx_name = "Resize";
  record.tensorflow_name = "ResizeBilinear";
  record.other_onnx_names = {"Upsample"};
  record.other_tensorflow_names = {"ResizeNearestNeighbor"};
  record.samediff_names = {"SDImage.imageResize"};
  all.push_back(record);
  add_composite(all,
                {"upsample",
                 "Repeats each position of an image by whole factors.",
                 "",
                 "",
                 {"SDCNN.upsampling2d", "SDCNN.upsampling3d"}},
                {.attributes = {{"factors", AttributeKind::integers}, {"channels_last", false}}}, decompose_upsample);
}

}  // namespace ops

Variable resize(const Input& x, const Integers& sizes, const ResizeOptions& options) {
  return ops::all_or_nothing("resize", x.graph(), [&] {
    if (options.aspect == Aspect::stretch) return ops::add_resize(x, sizes, {}, options);
    return ops::add_rescale(x, ops::common_scale(x, sizes, options), 0.5, options);
  });
}

Variable rescale(const Input& x, const std::vector<double>& scales, const ResizeOptions& options) {
  return ops::all_or_nothing("rescale", x.graph(), [&] {
    return ops::add_rescale(x, x.graph().constant(Tensor({std::ssize(scales)}, scales)), 0, options);
  });
}

Variable rescale(const Input& x, const Input& scales, const ResizeOptions& options) {
  return ops::all_or_nothing("rescale", x.graph(), [&] { return ops::add_rescale(x, scales, 0, options); });
}

Variable upsample(const Input& x, const Integers& factors, const UpsampleOptions& options) {
  return apply_op("upsample", {x}, {{"factors", factors}, {"channels_last", options.channels_last}});
}

}  // namespace dodiff
