// Resizing, sampling and boxes.
#include "dodiff/ops/image.hpp"

#include <algorithm>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/patches.hpp"
#include "dodiff/ops/resize.hpp"
#include "formats/import/batch.hpp"
#include "formats/import/known_values.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "ops/support/rules.hpp"

namespace dodiff::onnx {
namespace {

// The names that opsets have had for nearest, linear and cubic.
Interpolation interpolation_of(const Call& call, std::string_view otherwise) {
  const std::string mode = call.text("mode", otherwise);
  if (mode == "nearest") return Interpolation::nearest;
  if (mode == "linear" || mode == "bilinear" || mode == "trilinear") return Interpolation::linear;
  if (mode == "cubic" || mode == "bicubic") return Interpolation::cubic;
  fail(R"(attribute "mode" is "{}", and must be nearest, linear or cubic)", mode);
}

// Opset 11 marks an input that is not used by leaving it empty.
bool is_given(const Call& call, std::size_t input) {
  return call.has_input(input) && call.input(input).shape() != Shape{0};
}

// Axes that keep their size are left out, unless they take part in cropping or in keeping the aspect.
bool axes_are_independent(const ResizeOptions& options) {
  return options.coordinates != Coordinates::crop && options.aspect == Aspect::stretch;
}

// The standard's text, PyTorch and ONNX Runtime align corners with the rounded size, and not with the scale.
Variable with_corners_aligned(const Call& call, const Variable& x, const Variable& by_scale,
                              const ResizeOptions& options) {
  if (options.coordinates != Coordinates::align_corners || options.antialias) return by_scale;
  return resize(x, call.as_integers(gather(shape_of(by_scale), ops::as_variable(call.graph(), options.axes))), options);
}

Variable scale_axes(const Call& call, const Variable& x, const Variable& scales, const Sizes& axes,
                    ResizeOptions options) {
  options.axes = axes;
  const Tensor known = call.known(scales);
  if (!known.defined()) return with_corners_aligned(call, x, rescale(x, stop_gradient(scales), options), options);
  const std::vector<double> all = known.to_vector<double>();
  if (all.size() != axes.size()) fail("{} does not have a scale for each of the axes {}", scales, axes);
  Sizes changed;
  std::vector<double> factors;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] == 1 && axes_are_independent(options)) continue;
    changed.push_back(axes[i]);
    factors.push_back(all[i]);
  }
  options.axes = changed;
  return changed.empty() ? x : with_corners_aligned(call, x, rescale(x, factors, options), options);
}

Variable size_axes(const Call& call, const Variable& sizes, const Sizes& axes, ResizeOptions options) {
  const Variable x = call.input();
  if (provably_different(sizes.shape(), {axes.size()}))
    fail("{} does not have a size for each of the axes {}", sizes, axes);
  Sizes changed;
  Variables parts;
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    const std::int64_t axis = axes[static_cast<std::size_t>(i)];
    const Variable size = slice(sizes, i, i + 1);
    const Dim wanted = contents_of(size).value_or(Dims{Dim::unknown()}).front();
    const Dim present = x.shape()[axis];
    const bool stays =
        provably_equal(wanted, present) || (wanted.is_static() && call.batch().stands_for(wanted.size(), present));
    if (stays && axes_are_independent(options)) continue;
    changed.push_back(axis);
    parts.push_back(size);
  }
  options.axes = changed;
  return changed.empty() ? x : resize(x, concatenate(parts), options);
}

// Upsample, and Resize in opset 10. The nearest element is the one below when enlarging, and above when shrinking.
Variable convert_upsample(const Call& call) {
  const Variable x = call.input();
  const auto listed = [&] {
    if (!call.has("height_scale")) return call.attribute("scales").reals;
    return std::vector<float>{1, 1, static_cast<float>(call.real("height_scale", 1)),
                              static_cast<float>(call.real("width_scale", 1))};
  };
  const Variable scales = call.has_input(1) ? call.input(1) : call.graph().constant({{std::ssize(listed())}, listed()});
  const Sizes axes = iota(x.rank());
  ResizeOptions options{
      .mode = interpolation_of(call, "nearest"), .coordinates = Coordinates::asymmetric, .rounding = Rounding::ceil};
  if (options.mode != Interpolation::nearest) return scale_axes(call, x, scales, axes, options);
  const Variable shrunk = scale_axes(call, x, minimum(scales, 1), axes, options);
  options.rounding = Rounding::floor;
  return scale_axes(call, shrunk, maximum(scales, 1), axes, options);
}

Variable convert_resize(const Call& call) {
  if (call.opset() < 11) return convert_upsample(call);
  ResizeOptions options{.mode = interpolation_of(call, "nearest"),
                        .coordinates = static_cast<Coordinates>(
                            call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
                        .rounding = static_cast<Rounding>(
                            call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
                        .antialias = call.flag("antialias"),
                        .exclude_outside = call.flag("exclude_outside"),
                        .cubic_coefficient = call.real("cubic_coeff_a", -0.75),
                        .fill = call.real("extrapolation_value", 0)};
  if (options.coordinates == Coordinates::crop) options.region = stop_gradient(call.input(1));
  const Sizes axes = call.integers("axes", iota(call.input().rank()));
  if (!is_given(call, 3)) return scale_axes(call, call.input(), call.input(2), axes, options);
  options.aspect =
      static_cast<Aspect>(call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  return size_axes(call, call.input(3), axes, options);
}

Variable convert_grid_sample(const Call& call) {
  const Variable x = call.input();
  return grid_sample(
      x, call.input(1),
      {.mode = interpolation_of(call, "linear"),
       .padding = static_cast<GridPadding>(call.choice("padding_mode", {"zeros", "border", "reflection"})),
       .align_corners = call.flag("align_corners")});
}

// [regions, bins, size]: how much of each row, or column, of the image goes into each bin's mean.
Variable bin_weights(const Call& call, std::int64_t coordinate, std::int64_t bins) {
  const Variable x = call.input();
  const std::int64_t axis = 3 - coordinate;
  const auto real = [&](const Variable& integers) { return cast(integers, x.dtype()); };
  const bool centred =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  const auto edge = [&](std::int64_t column) {
    return along(select(call.input(1), 1, column), 0, 4) * call.real("spatial_scale", 1) - (centred ? 0.5 : 0);
  };
  const Variable start = edge(coordinate);
  const Variable length = edge(coordinate + 2) - start;
  const Variable bin = (centred ? length : maximum(length, 1)) / bins;
  const std::int64_t ratio = call.integer("sampling_ratio", 0);
  const Variable count = ratio > 0 ? call.scalar(x.dtype(), static_cast<double>(ratio)) : ceil(bin);
  const Variable most = cast(maximum(max(count), 0), int64);
  const Variable sample = along(real(arange(call.graph(), call.as_integers(most))), 2, 4);
  const Variable place =
      start + bin * (along(real(arange(call.graph(), bins)), 1, 4) + (sample + 0.5) / maximum(count, 1));
  const Variable size = real(size_at(x, axis));
  const Variable counts = logical_and(sample < count, logical_and(place >= -1, place <= size));
  const Variable distance = abs(clip(place, 0, size - 1) - real(arange(call.graph(), ops::size_along(x, axis))));
  return sum(where(counts, maximum(1 - distance, 0), 0) / maximum(count, 1), 2);
}

Variable convert_roi_align(const Call& call) {
  if (call.choice("mode", {"avg", "max"}) == 1) fail(ErrorKind::unsupported, "the mode \"max\" is not supported");
  const ScanBody pool_region = [&](const Variables& /*carries*/, const Variables& region) {
    const Variable rows = matmul(region[1], gather(call.input(), region[0]));
    return ScanResult{.outputs = {matmul(rows, region[2], {.transpose_b = true})}};
  };
  const Variable rows = bin_weights(call, 1, call.integer("output_height", 1));
  const Variable columns = bin_weights(call, 0, call.integer("output_width", 1));
  return scan(pool_region, {}, {call.input(2), rows, columns}).outputs.front();
}

Variable convert_non_max_suppression(const Call& call) {
  SuppressionOptions options{.limit = call.has_input(2) ? call.as_integers(call.input(2)) : 0,
                             .iou_threshold = 0,
                             .centers = call.flag("center_point_box")};
  if (call.has_input(3)) options.iou_threshold = as_scalar(call.input(3));
  if (call.has_input(4)) options.score_threshold = as_scalar(call.input(4));
  return non_max_suppression(expand_dims(call.input(), 1), call.input(1), options);
}

}  // namespace

Converters image_converters() {
  return {
      {"AffineGrid",
       [](const Call& call) {
         return affine_grid(call.input(), slice(call.input(1), 2, kMaxRank),
                            {.align_corners = call.flag("align_corners")});
       }},
      {"DepthToSpace",
       [](const Call& call) {
         return depth_to_space(call.input(), call.integer("blocksize"),
                               {.channels_outermost = call.choice("mode", {"DCR", "CRD"}) == 1});
       }},
      {"GridSample", widely<convert_grid_sample>},
      {"NonMaxSuppression", convert_non_max_suppression},
      {"Resize", convert_resize},
      {"RoiAlign", widely<convert_roi_align>},
      {"SpaceToDepth", [](const Call& call) { return space_to_depth(call.input(), call.integer("blocksize")); }},
      {"Upsample", convert_upsample},
  };
}

}  // namespace dodiff::onnx
