#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "kernels/resample/bilinear.hpp"
#include "ops/image/interpolation.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/images.hpp"
#include "ops/support/shape_rules.hpp"

// Reading images at points that are computed.
namespace dodiff {
namespace ops {
namespace {

constexpr Choice<GridPadding, 3> kPadding{"padding", {"zeros", "border", "reflection"}};
// A position that stays negative whatever is added to it, so that weighted_gather passes over it.
constexpr double kOffImage = -std::numeric_limits<double>::infinity();

// What points read along one axis, or along several that are flattened: a position, as a whole real, and a weight for
// each tap.
struct Taps {
  Variables positions;
  Variables weights;
};

// Keys' filter with PyTorch's and ONNX's parameter, at distances up to 1 and from 1 to 2.
constexpr double kKeys = -0.75;
Variable near_cubic(const Variable& x) { return ((kKeys + 2) * x - (kKeys + 3)) * square(x) + 1; }
Variable far_cubic(const Variable& x) { return (((x - 5) * x + 8) * x - 4) * kKeys; }

Taps taps_around(Interpolation mode, const Variable& place) {
  if (mode == Interpolation::nearest) return {.positions = {round(place)}, .weights = {ones_like(place)}};
  const Variable below = floor(place);
  const Variable past = place - below;
  if (mode == Interpolation::linear) return {.positions = {below, below + 1}, .weights = {1 - past, past}};
  return {.positions = {below - 1, below, below + 1, below + 2},
          .weights = {far_cubic(past + 1), near_cubic(past), near_cubic(1 - past), far_cubic(2 - past)}};
}

// The taps of `outer`'s axes and then of one more, which has `size` positions. They are counted in the type `counting`.
Taps flattened(const Taps& outer, const Taps& inner, const Size& size, DType counting) {
  Taps all;
  for (std::size_t i = 0; i < outer.positions.size(); ++i) {
    const Variable start = cast(outer.positions[i], counting) * size.scalar(outer.positions[i].graph(), counting);
    for (std::size_t j = 0; j < inner.positions.size(); ++j) {
      all.positions.push_back(start + cast(inner.positions[j], counting));
      all.weights.push_back(outer.weights[i] * inner.weights[j]);
    }
  }
  return all;
}

// [batch, points, channels], from a table [batch, rows, channels] and taps whose parts are [batch, points].
Variable interpolated(const Variable& table, const Taps& taps) {
  return apply_op("weighted_gather", {cast(stack(taps.positions, 1), int64), stack(taps.weights, 1), table});
}

Variable is_outside(const Variable& place, const Variable& size) { return logical_or(place > size - 1, place < 0); }

Variable padded(const BuildContext& op, const Variable& place, const Variable& size) {
  const GridPadding padding = kPadding.of(op);
  if (padding == GridPadding::zeros) return place;
  if (padding == GridPadding::border) return clip(place, 0, size - 1);
  const double margin = op.attribute<bool>("align_corners") ? 0 : 0.5;
  const Variable span = maximum(size + (2 * margin - 1), 1);
  return clip(span - abs(mod(place + margin, 2 * span) - span) - margin, 0, size - 1);
}

// Where a coordinate lies, in pixels. As in PyTorch, a cubic pads each of its taps, and the others their point.
Variable grid_place(const BuildContext& op, const Variable& coordinate, const Variable& size) {
  Variable place =
      op.attribute<bool>("align_corners") ? (coordinate + 1) * ((size - 1) / 2) : ((coordinate + 1) * size - 1) / 2;
  return kInterpolation.of(op) == Interpolation::cubic ? place : padded(op, place, size);
}

Variable as_table(const ImageSizes& image, const Variable& x) {
  const Variable flat = reshaped(x, image.with(image.channels, {product_of(image.spatial)}));
  return image.channels_last ? flat : transpose(flat, {0, 2, 1});
}

// Reads the op's image at `places`, which are [batch, points] for each spatial axis. The result has the image's layout.
Variable read_at_places(const BuildContext& op, Interpolation mode, const Variables& places) {
  const Variable& x = op.input(0);
  const ImageSizes image(op, x);
  Taps taps;
  for (std::size_t axis = 0; axis < places.size(); ++axis) {
    const Variable size = image.spatial[axis].scalar(op.graph(), x.dtype());
    Taps own = taps_around(mode, places[axis]);
    for (Variable& position : own.positions) {
      if (mode == Interpolation::cubic) position = padded(op, position, size);
      position = stop_gradient(where(is_outside(position, size), kOffImage, position));
    }
    taps = axis == 0 ? own
                     : flattened(taps, own, image.spatial[axis], counting_type(product_of(image.spatial), x.dtype()));
  }
  Variable rows = interpolated(as_table(image, x), taps);
  return image.channels_last ? rows : transpose(rows, {0, 2, 1});
}

// With more channels than this, a vector is better filled with one point's channels than with several points.
constexpr std::int64_t kFewChannels = 6;

Variable decompose_read_bilinear(const BuildContext& op) {
  expect_rank("the image", op.input(0), 4, 4);
  expect_shape("the rows", op.input(1), {op.input(0).shape()[0], Dim::unknown()});
  expect_shape("the columns", op.input(2), op.input(1).shape());
  if (const Size channels(op.input(0), -1);
      op.attribute<bool>("channels_last") && channels.is_known() && channels.number() <= kFewChannels) {
    return move_axis(apply_op("read_bilinear", {move_axis(op.input(0), -1, 1), op.input(1), op.input(2)}), 1, -1);
  }
  return read_at_places(op, Interpolation::linear, {op.input(1), op.input(2)});
}

bool suits_bilinear_kernel(const InferContext& op) {
  const Sizes sizes = op.shape(0).sizes();
  const std::int64_t pixels = sizes[2] * sizes[3];
  return !op.attribute<bool>("channels_last") && sizes[1] <= kFewChannels && pixels > 0 &&
         counting_type(pixels) == float32;
}

Kernel bilinear_kernel(const KernelContext& op) {
  const Sizes sizes = op.sizes(0);
  return kernels::read_bilinear({.dtype = op.dtype(0),
                                 .batch = sizes[0],
                                 .channels = sizes[1],
                                 .height = sizes[2],
                                 .width = sizes[3],
                                 .points = op.sizes(1)[1]});
}

Variable decompose_grid_sample(const BuildContext& op) {
  const Interpolation mode = kInterpolation.of(op);
  if (mode > Interpolation::cubic) fail("the mode must be nearest, linear or cubic");
  const Variable& x = op.input(0);
  const Variable& grid = op.input(1);
  const ImageSizes image(op, x);
  const std::int64_t axes = std::ssize(image.spatial);
  expect_rank("the image", x, 3, 5);
  expect_rank("the grid", grid, 2);
  Dims expected = grid.shape().dims();
  expected.front() = x.shape()[0];
  expected.back() = axes;
  expect_shape("the grid", grid, expected);
  if (grid.dtype() != x.dtype()) fail("{} and {} must have the same type; cast one of them", x, grid);

  const SizeList points = axis_sizes(grid, 1, -1);
  const Variable coordinates = reshaped(grid, {image.batch, product_of(points), axes});
  Variables places;
  for (const Size& size : image.spatial) {
    const Variable coordinate = select(coordinates, 2, axes - 1 - std::ssize(places));
    places.push_back(grid_place(op, coordinate, size.scalar(op.graph(), x.dtype())));
  }
  const Variable read =
      mode == Interpolation::linear && axes == 2
          ? apply_op("read_bilinear", {x, places[0], places[1]}, {{"channels_last", image.channels_last}})
          : read_at_places(op, mode, places);
  return reshaped(read, image.with(image.channels, points));
}

// `count` reals from 0 to 1, or the middle if there is only one.
Variable fractions(const Variable& like, const Size& count) {
  const Variable last = (count - 1).scalar(like.graph(), like.dtype());
  return where(last > 0, cast(arange(like.graph(), count), like.dtype()) / last, 0.5);
}

Variable decompose_affine_grid(const BuildContext& op) {
  const Variable& theta = op.input(0);
  const SizeList sizes = listed_sizes(op.graph(), op.attribute("shape"));
  const std::int64_t axes = std::ssize(sizes);
  expect_shape("theta", theta, {Dim::unknown(), axes, axes + 1});
  Variables columns{filled(theta, sizes, 1)};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Variable line = fractions(theta, sizes[axis]) * 2 - 1;
    if (!op.attribute<bool>("align_corners")) line *= 1 - 1 / sizes[axis].scalar(op.graph(), theta.dtype());
    SizeList along(sizes.size(), 1);
    along[axis] = sizes[axis];
    columns.insert(columns.begin(), broadcast_to(reshaped(line, along), integers_of(sizes)));
  }
  const Variable points = reshaped(stack(columns, -1), {product_of(sizes), axes + 1});
  return reshaped(matmul(points, theta, {.transpose_b = true}), SizeList{Size(theta, 0)} | sizes | SizeList{axes});
}

Variable decompose_crop_and_resize(const BuildContext& op) {
  const Variable& boxes = op.input(1);
  expect_rank("the images", op.input(0), 4, 4);
  expect_shape("the boxes", boxes, {Dim::unknown(), 4});
  expect_integers("the image indices", op.input(2));
  expect_shape("the image indices", op.input(2), {boxes.shape()[0]});
  const Interpolation mode = kInterpolation.of(op);
  if (mode > Interpolation::linear) fail("the mode must be nearest or linear");
  const ImageSizes image(op, op.input(0));
  const SizeList counts = image.for_each_axis(op, "shape");
  const Size rows = image.batch * product_of(image.spatial);
  const Variable owners =
      ensured_up_to(op.input(2), (image.batch - 1).scalar(op.graph()), "a box's index is not one of the images");

  // Each part broadcasts to [boxes, height, width].
  Taps taps{.positions = {expand_dims(owners, {1, 2})}, .weights = {scalar_like(boxes, 1)}};
  Variable outside;
  for (const int axis : {0, 1}) {
    const Size& size = image.spatial[static_cast<std::size_t>(axis)];
    const Variable length = size.scalar(op.graph(), boxes.dtype());
    const Variable share = fractions(boxes, counts[static_cast<std::size_t>(axis)]);
    const Variable line = sliced(boxes, 1, axis, axis + 1) * (1 - share) + sliced(boxes, 1, axis + 2, axis + 3) * share;
    const Variable place = expand_dims(line * (length - 1), 2 - axis);
    Taps own = taps_around(mode, mode == Interpolation::nearest ? floor(place + 0.5) : place);
    for (Variable& position : own.positions)
      position = stop_gradient(where(is_outside(position, length), kOffImage, position));
    taps = flattened(taps, own, size, counting_type(rows, boxes.dtype()));
    outside = outside.defined() ? logical_or(outside, is_outside(place, length)) : is_outside(place, length);
  }
  const SizeList points = SizeList{Size(boxes, 0)} | counts;
  for (Variables* parts : {&taps.positions, &taps.weights}) {
    for (Variable& part : *parts) part = reshaped(part, {1, product_of(points)});
  }
  const Variable read = interpolated(reshaped(as_table(image, op.input(0)), {1, rows, image.channels}), taps);
  Variable crops =
      where(expand_dims(outside, -1), op.attribute<double>("fill"), reshaped(read, points | SizeList{image.channels}));
  return image.channels_last ? crops : move_axis(crops, -1, 1);
}

}  // namespace

void add_sampling_ops(OpDefs& all) {
  const AttributeDef mode = kInterpolation.declared(Interpolation::linear);
  const AttributeDef shape{"shape", AttributeKind::integers};
  add_composite(
      all, {"grid_sample", "Reads an image at the points of a grid, whose coordinates run from -1 to 1.", "GridSample"},
      {.inputs = 2,
       .attributes = {mode, kPadding.declared(GridPadding::zeros), {"align_corners", false}, {"channels_last", false}},
       .takes = Takes::reals},
      decompose_grid_sample);
  OpDef& bilinear = add_composite(
      all,
      {"read_bilinear",
       "Reads an image between its pixels, at rows and columns [batch, points], with zeros outside it."},
      {.inputs = 3, .attributes = {{"channels_last", false}}, .takes = Takes::reals, .traits = Trait::infallible},
      decompose_read_bilinear);
  bilinear.kernel = bilinear_kernel;
  bilinear.accepts = suits_bilinear_kernel;
  add_composite(
      all, {"affine_grid", "The grid over the spatial sizes `shape` under affine maps, for grid_sample.", "AffineGrid"},
      {.attributes = {shape, {"align_corners", false}}, .takes = Takes::reals}, decompose_affine_grid);
  add_composite(
      all,
      {"crop_and_resize",
       "Resizes boxes to `shape`, from (images, boxes, each box's image).",
       "",
       "CropAndResize",
       {"SDImage.cropAndResize"}},
      {.inputs = 3, .attributes = {shape, mode, {"fill", 0.0}, {"channels_last", false}}, .takes = Takes::reals},
      decompose_crop_and_resize);
}

}  // namespace ops

Variable grid_sample(const Input& x, const Input& grid, const GridSampleOptions& options) {
  return apply_op("grid_sample", {x, grid},
                  {ops::kInterpolation.set(options.mode),
                   ops::kPadding.set(options.padding),
                   {"align_corners", options.align_corners},
                   {"channels_last", options.channels_last}});
}

Variable affine_grid(const Input& theta, const Integers& shape, const AffineGridOptions& options) {
  return apply_op("affine_grid", {theta}, {{"shape", shape}, {"align_corners", options.align_corners}});
}

Variable crop_and_resize(const Input& images, const Input& boxes, const Input& image_indices, const Integers& shape,
                         const CropAndResizeOptions& options) {
  return apply_op("crop_and_resize", {images, boxes, image_indices},
                  {{"shape", shape},
                   ops::kInterpolation.set(options.mode),
                   {"fill", options.fill},
                   {"channels_last", options.channels_last}});
}

}  // namespace dodiff
