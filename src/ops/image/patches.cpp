#include "dodiff/ops/patches.hpp"

#include <limits>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/images.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/window_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

// A tensor whose axes are split into `split`, and put in another `order`.
struct Regrouping {
  SizeList split;
  Sizes order;

  Variable apply(const Variable& x, const SizeList& merged) const {
    return reshaped(transpose(reshaped(x, split), order), merged);
  }
  Variable undo(const Variable& x, const SizeList& merged) const {
    return reshaped(transpose(reshaped(x, permuted(split, order)), inverse_permutation(order)), merged);
  }
};

// The spatial axes of an image, each as (block, place in the block), from the axis `first` on.
struct Tiling {
  Tiling(const SizeList& counts, const SizeList& blocks, std::int64_t first) {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      split = split | SizeList{counts[i], blocks[i]};
      whole.push_back(counts[i] * blocks[i]);
      block_axes.push_back(first++);
      place_axes.push_back(first++);
    }
  }
  SizeList split;
  SizeList whole;
  Sizes block_axes;
  Sizes place_axes;
};

Sizes joined_sizes(std::initializer_list<Sizes> parts) {
  Sizes all;
  for (const Sizes& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

SizeList positive_blocks(SizeList blocks) {
  for (const Size& block : blocks) {
    if (can_check(block.is_known()) && block.number() < 1)
      fail("a block's size must be at least 1, not {}", block.number());
  }
  return blocks;
}

Size divided(const char* what, const Size& size, const Size& block) {
  if (can_check(size.is_known()) && can_check(block.is_known()) && size.number() % block.number() != 0) {
    fail("{} ({}) is not a multiple of the block's {}", what, size.number(), block.number());
  }
  return size / block;
}

SizeList block_counts(const SizeList& sizes, const SizeList& blocks) {
  SizeList counts;
  for (std::size_t i = 0; i < blocks.size(); ++i) counts.push_back(divided("a spatial size", sizes[i], blocks[i]));
  return counts;
}

Regrouping into_depth(const BuildContext& op, const ImageSizes& image, const Size& channels, const Tiling& tiling) {
  const Sizes channel{image.channels_last ? 1 + std::ssize(tiling.split) : 1};
  const Sizes depth = op.attribute<bool>("channels_outermost") ? joined_sizes({channel, tiling.place_axes})
                                                               : joined_sizes({tiling.place_axes, channel});
  return {.split = image.with(channels, tiling.split),
          .order = image.channels_last ? joined_sizes({{0}, tiling.block_axes, depth})
                                       : joined_sizes({{0}, depth, tiling.block_axes})};
}

Variable decompose_space_to_depth(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const SizeList blocks = positive_blocks(image.for_each_axis(op, "block"));
  const SizeList counts = block_counts(image.spatial, blocks);
  return into_depth(op, image, image.channels, Tiling(counts, blocks, image.first_spatial_axis()))
      .apply(op.input(0), image.with(image.channels * product_of(blocks), counts));
}

Variable decompose_depth_to_space(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const SizeList blocks = positive_blocks(image.for_each_axis(op, "block"));
  const Size channels = divided("the number of channels", image.channels, product_of(blocks));
  const Tiling tiling(image.spatial, blocks, image.first_spatial_axis());
  return into_depth(op, image, channels, tiling).undo(op.input(0), image.with(channels, tiling.whole));
}

// The arguments of space_to_batch and batch_to_space.
struct BatchBlocks {
  BatchBlocks(const BuildContext& op, const char* margins_name)
      : blocks(positive_blocks(listed_sizes(op.graph(), op.attribute("blocks")))),
        margins(listed_sizes(op.graph(), op.attribute(margins_name))),
        end(1 + static_cast<int>(blocks.size())) {
    expect_rank("the input", op.input(0), end);
    rest = axis_sizes(op.input(0), end);
    if (margins.empty()) margins.assign(2 * blocks.size(), 0);
    if (margins.size() != 2 * blocks.size())
      fail("\"{}\" needs two values for each of the {} blocks", margins_name, blocks.size());
    for (const Size& margin : margins) {
      if (can_check(margin.is_known()) && margin.number() < 0) fail("\"{}\" must not be negative", margins_name);
    }
  }

  Regrouping into_batch(const Size& batch, const Tiling& tiling) const {
    Sizes later = iota(std::ssize(rest));
    for (std::int64_t& axis : later) axis += 1 + std::ssize(tiling.split);
    return {.split = SizeList{batch} | tiling.split | rest,
            .order = joined_sizes({tiling.place_axes, {0}, tiling.block_axes, later})};
  }

  SizeList blocks;
  SizeList margins;
  // The first axis that has no blocks.
  int end;
  SizeList rest;
};

Variable decompose_space_to_batch(const BuildContext& op) {
  const BatchBlocks given(op, "pads");
  const auto middle = given.margins.begin() + std::ssize(given.blocks);
  const SizeList none(given.rest.size(), 0);
  const Variable x = pad(op.input(0), integers_of(SizeList{0} | SizeList(given.margins.begin(), middle) | none |
                                                  SizeList{0} | SizeList(middle, given.margins.end()) | none));
  const Size batch(x, 0);
  const SizeList counts = block_counts(axis_sizes(x, 1, given.end), given.blocks);
  return given.into_batch(batch, Tiling(counts, given.blocks, 1))
      .apply(x, SizeList{batch * product_of(given.blocks)} | counts | given.rest);
}

Variable decompose_batch_to_space(const BuildContext& op) {
  const BatchBlocks given(op, "crops");
  const Size batch = divided("the batch", Size(op.input(0), 0), product_of(given.blocks));
  const Tiling tiling(axis_sizes(op.input(0), 1, given.end), given.blocks, 1);
  Variable x = given.into_batch(batch, tiling).undo(op.input(0), SizeList{batch} | tiling.whole | given.rest);
  for (std::size_t i = 0; i < given.blocks.size(); ++i) {
    const Size end = tiling.whole[i] - given.margins[given.blocks.size() + i];
    if (const Size left = end - given.margins[i]; can_check(left.is_known()) && left.number() < 0)
      fail("the crops are longer than axis {} of {}", i + 1, x);
    x = sliced(x, static_cast<std::int64_t>(i) + 1, given.margins[i], end);
  }
  return x;
}

// An image with an axis of cells after its batch.
Variable windows_of(const Variable& x, const Attributes& attributes) {
  return cast(apply_op("extract_windows", {as_exact_reals(x)}, attributes), x.dtype());
}

Variable decompose_extract_patches(const BuildContext& op) {
  const Variable cells = windows_of(op.input(0), op.attributes());
  if (!op.attribute<bool>("channels_last")) return merge_axes(cells, 1, 3);
  return merge_axes(move_axis(cells, 1, -2), cells.rank() - 2, cells.rank());
}

// Each channel as an image of its own, [batch * channels, 1, *spatial], so that its cells lie together.
Variable single_channels(const Variable& x) { return expand_dims(merge_axes(x, 0, 2), 1); }

Variable decompose_im2col(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const Variable planes = single_channels(image.channels_last ? move_axis(op.input(0), -1, 1) : op.input(0));
  const Variable cells = windows_of(planes, with(op.attributes(), {{"channels_last", false}}));
  return reshaped(cells, {image.batch, image.channels * Size(cells, 1), product_of(axis_sizes(cells, 3))});
}

Variable decompose_col2im(const BuildContext& op) {
  const Variable& columns = op.input(0);
  expect_rank("the columns", columns, 3, 3);
  const SizeList kernel = positive_blocks(listed_sizes(op.graph(), op.attribute("kernel")));
  const Size channels = divided("the columns' length", Size(columns, 1), product_of(kernel));
  const SizeList sizes = SizeList{Size(columns, 0), channels} | listed_sizes(op.graph(), op.attribute("shape"));
  const Variable planes = single_channels(filled(columns, sizes, 0));
  Attributes geometry = with(op.attributes(), {{"channels_last", false}});
  geometry.erase("shape");
  const Variable frame = windows_of(planes, geometry);
  expect_shape("the columns", columns, {Dim::unknown(), Dim::unknown(), product_of(axis_sizes(frame, 3)).dim()});
  Variable image = reshaped(apply_op("fold_windows", {reshaped(columns, axis_sizes(frame)), planes}, geometry), sizes);
  return op.attribute<bool>("channels_last") ? move_axis(image, 1, -1) : image;
}

Variable decompose_dilation(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable& weights = op.input(1);
  const ImageSizes image(op, x);
  expect_rank("the weights", weights, x.rank() - 1, x.rank() - 1);
  if (provably_different(weights.shape()[0], x.shape()[image.channel_axis()]))
    fail("{} and {} differ in their channels", x, weights);
  const SizeList kernel = axis_sizes(weights, 1);
  const Attributes geometry = with(op.attributes(), {{"kernel", integers_of(kernel)}});
  const Variable by_cell = expand_dims(transpose(merge_axes(weights, 1, weights.rank())), image.spatial_axes());
  const Variable ones = filled(x, image.with(1, image.spatial), 1);
  const Variable present = windows_of(sliced(ones, 0, 0, 1), geometry) > 0;
  return max(where(present, windows_of(x, geometry) + by_cell, -std::numeric_limits<double>::infinity()), 1);
}

Variable decompose_separable_conv(const BuildContext& op) {
  const ImageSizes image(op, op.input(0));
  const Variable each =
      apply_op("conv", {op.input(0), op.input(1)}, with(op.attributes(), {{"groups", Integers(image.channels)}}));
  for (const Size& size : axis_sizes(op.input(2), 2)) {
    if (can_check(size.is_known()) && size.number() != 1)
      fail("the pointwise weights {} must have a kernel of size 1", op.input(2));
  }
  const ConvOptions options{.channels_last = image.channels_last};
  return op.inputs().size() == 4 ? conv(each, op.input(2), op.input(3), options) : conv(each, op.input(2), options);
}

Attributes attributes_of(const WindowOptions& options, const Attributes& others = {}) {
  return with(others, {{"strides", options.strides},
                       {"dilations", options.dilations},
                       {"pads", options.pads},
                       {"same", options.same},
                       {"channels_last", options.channels_last}});
}

Attributes attributes_of(std::int64_t block, const DepthOptions& options) {
  return {
      {"block", block}, {"channels_outermost", options.channels_outermost}, {"channels_last", options.channels_last}};
}

}  // namespace

void add_patch_ops(OpDefs& all) {
  const std::vector<AttributeDef> depth{
      {"block", AttributeKind::integer}, {"channels_outermost", false}, {"channels_last", false}};
  add_composite(all,
                {"space_to_depth",
                 "Moves blocks of positions into the channels.",
                 "SpaceToDepth",
                 "SpaceToDepth",
                 {"SDCNN.spaceToDepth"}},
                {.traits = Trait::any_dtype}, decompose_space_to_depth)
      .attributes = depth;
  add_composite(all,
                {"depth_to_space",
                 "Moves channels into blocks of positions.",
                 "DepthToSpace",
                 "DepthToSpace",
                 {"SDCNN.depthToSpace"}},
                {.traits = Trait::any_dtype}, decompose_depth_to_space)
      .attributes = depth;
  const AttributeDef blocks{"blocks", AttributeKind::integers};
  add_composite(all,
                {"space_to_batch",
                 "Pads the axes after the first, and moves the places in their blocks into the batch.",
                 "",
                 "SpaceToBatchND",
                 {"SDCNN.spaceToBatch"}},
                {.attributes = {blocks, {"pads", Sizes{}}}, .traits = Trait::any_dtype}, decompose_space_to_batch);
  add_composite(all, {"batch_to_space", "The inverse of space_to_batch.", "", "BatchToSpaceND", {"SDCNN.batchToSpace"}},
                {.attributes = {blocks, {"crops", Sizes{}}}, .traits = Trait::any_dtype}, decompose_batch_to_space);

  const AttributeDef kernel{"kernel", AttributeKind::integers};
  add_composite(all,
                {"extract_patches",
                 "An image whose channels are the cells of each window.",
                 "",
                 "ExtractImagePatches",
                 {"SDCNN.extractImagePatches", "SDImage.extractImagePatches"}},
                {}, decompose_extract_patches)
      .attributes = window_attributes({kernel});
  add_composite(
      all, {"im2col", "Each window's cells as a column: [batch, channels * cells, windows].", "", "", {"SDCNN.im2Col"}},
      {}, decompose_im2col)
      .attributes = window_attributes({kernel});
  add_composite(all,
                {"col2im",
                 "Adds im2col's columns up into an image of the spatial sizes `shape`.",
                 "Col2Im",
                 "",
                 {"SDCNN.col2Im"}},
                {.takes = Takes::reals}, decompose_col2im)
      .attributes = window_attributes({kernel, {"shape", AttributeKind::integers}});
  add_composite(all,
                {"morphological_dilation",
                 "The greatest sum of a window's cells and weights [channels, *kernel].",
                 "",
                 "Dilation2D",
                 {"SDCNN.dilation2D"}},
                {.inputs = 2, .takes = Takes::reals}, decompose_dilation)
      .attributes = window_attributes();
  add_composite(
      all,
      {"separable_conv",
       "A convolution of each channel, and then one that mixes them, from (x, depthwise, pointwise) and any bias.",
       "",
       "",
       {"SDCNN.separableConv2d"}},
      {.inputs = {3, 4}, .takes = Takes::reals}, decompose_separable_conv)
      .attributes = window_attributes();
}

}  // namespace ops

Variable space_to_depth(const Input& x, Integer block, const DepthOptions& options) {
  return apply_op("space_to_depth", {x}, ops::attributes_of(block, options));
}

Variable depth_to_space(const Input& x, Integer block, const DepthOptions& options) {
  return apply_op("depth_to_space", {x}, ops::attributes_of(block, options));
}

Variable space_to_batch(const Input& x, const Integers& blocks, const Integers& pads) {
  return apply_op("space_to_batch", {x}, {{"blocks", blocks}, {"pads", pads}});
}

Variable batch_to_space(const Input& x, const Integers& blocks, const Integers& crops) {
  return apply_op("batch_to_space", {x}, {{"blocks", blocks}, {"crops", crops}});
}

Variable extract_patches(const Input& x, const Integers& kernel, const WindowOptions& options) {
  return apply_op("extract_patches", {x}, ops::attributes_of(options, {{"kernel", kernel}}));
}

Variable im2col(const Input& x, const Integers& kernel, const WindowOptions& options) {
  return apply_op("im2col", {x}, ops::attributes_of(options, {{"kernel", kernel}}));
}

Variable col2im(const Input& columns, const Integers& shape, const Integers& kernel, const WindowOptions& options) {
  return apply_op("col2im", {columns}, ops::attributes_of(options, {{"kernel", kernel}, {"shape", shape}}));
}

Variable morphological_dilation(const Input& x, const Input& weights, const WindowOptions& options) {
  return apply_op("morphological_dilation", {x, weights}, ops::attributes_of(options));
}

Variable separable_conv(const Input& x, const Input& depthwise, const Input& pointwise, const Variable& bias,
                        const WindowOptions& options) {
  Variables inputs{x, depthwise, pointwise};
  if (bias.defined()) inputs.push_back(bias);
  return apply_op("separable_conv", inputs, ops::attributes_of(options));
}

}  // namespace dodiff
