#include "ops/support/window_rules.hpp"

#include <algorithm>
#include <limits>

namespace dodiff::ops {
namespace {

// Keeps every product of two settings, and so every position, inside 64 bits.
constexpr std::int64_t kLargestSetting = std::numeric_limits<std::int32_t>::max();

void require_range(std::string_view name, const Dims& values, std::int64_t least) {
  for (const Dim value : values) {
    if (value.is_static() && (value.size() < least || value.size() > kLargestSetting)) {
      fail("\"{}\" is {}, but each must be from {} to {}", name, Shape(values), least, kLargestSetting);
    }
  }
}

// `count` values, from a list that has those, one for each of `rank` axes, or one for all.
Dims setting(const InferContext& op, std::string_view name, std::size_t rank, std::size_t count, std::int64_t least) {
  const Dims given = op.dims(name);
  if (given.size() != 1 && given.size() != rank && given.size() != count) {
    fail("\"{}\" has {} values, but a {}-D window takes {}, or one for all", name, given.size(), rank, count);
  }
  require_range(name, given, least);
  Dims values;
  for (std::size_t i = 0; i < count; ++i) values.push_back(given[i % given.size()]);
  return values;
}

Dim output_dim(const SlidingAxis& axis, Dim input, bool ceil) {
  // The last place at which a window may start, counted from the input's end.
  Dim last_start = axis.pad_after - axis.span();
  if (ceil) {
    if (!last_start.is_static() || !axis.stride.is_static()) return Dim::unknown();
    const std::int64_t whole = last_start.size();
    last_start = std::max(whole, std::min<std::int64_t>(whole + axis.stride.size() - 1, -1));
  }
  const Dim output = floor_divide(axis.pad_before + input + last_start, axis.stride) + 1;
  if (!output.is_static() || output.size() > 0) return output;
  if (input == 0) return 0;
  fail("a window that spans {} does not fit an axis of {} with pads of {} and {}", axis.span(), input, axis.pad_before,
       axis.pad_after);
}

}  // namespace

std::vector<AttributeDef> window_attributes(const std::vector<AttributeDef>& others) {
  std::vector<AttributeDef> all{
      {"strides", Sizes{1}}, {"dilations", Sizes{1}}, {"pads", Sizes{0}}, {"same", false}, {"channels_last", false}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

ImageDims image_dims(const Shape& shape, bool channels_last) {
  const Dims& dims = shape.dims();
  if (dims.size() < 3 || dims.size() > 5) {
    fail("an image has a batch axis, a channel axis and 1 to 3 spatial axes, but the shape is {}", shape);
  }
  if (channels_last) return {dims.front(), dims.back(), Dims(dims.begin() + 1, dims.end() - 1)};
  return {dims[0], dims[1], Dims(dims.begin() + 2, dims.end())};
}

Shape image_shape(const ImageDims& image, bool channels_last) {
  Dims dims = image.spatial;
  dims.insert(channels_last ? dims.end() : dims.begin(), image.channels);
  dims.insert(dims.begin(), image.batch);
  return dims;
}

std::vector<SlidingAxis> sliding_axes(const InferContext& op, const Dims& kernel) {
  const std::size_t rank = kernel.size();
  if (rank < 1 || rank > 3) fail("a kernel has 1 to 3 sizes, not {}", rank);
  require_range("kernel", kernel, 1);
  const Dims strides = setting(op, "strides", rank, rank, 1);
  const Dims dilations = setting(op, "dilations", rank, rank, 1);
  const Dims pads = setting(op, "pads", rank, 2 * rank, 0);
  std::vector<SlidingAxis> axes;
  axes.reserve(rank);
  for (std::size_t i = 0; i < rank; ++i) axes.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  return axes;
}

Dims window_output_dims(const InferContext& op, const Dims& input, const Dims& kernel, bool ceil) {
  const std::vector<SlidingAxis> axes = sliding_axes(op, kernel);
  if (input.size() != axes.size()) {
    fail("the kernel {} needs {} spatial axes, but there are {}", Shape(kernel), axes.size(), input.size());
  }
  const bool same = op.attribute<bool>("same");
  Dims output;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim stride = axes[i].stride;
    output.push_back(same ? floor_divide(input[i] + stride - 1, stride) : output_dim(axes[i], input[i], ceil));
  }
  return output;
}

kernels::Window make_window(const InferContext& op, const Shape& image, const Dims& kernel, bool ceil) {
  const bool channels_last = op.attribute<bool>("channels_last");
  const ImageDims dims = image_dims(image, channels_last);
  const Dims output = window_output_dims(op, dims.spatial, kernel, ceil);
  const std::vector<SlidingAxis> axes = sliding_axes(op, kernel);
  kernels::Window window{.batch = dims.batch.size(), .channels = dims.channels.size(), .channels_last = channels_last};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    kernels::WindowAxis& axis = window.axes[window.axes.size() - axes.size() + i];
    axis = {.input = dims.spatial[i].size(),
            .output = output[i].size(),
            .kernel = axes[i].kernel.size(),
            .stride = axes[i].stride.size(),
            .dilation = axes[i].dilation.size(),
            .pad_before = axes[i].pad_before.size(),
            .pad_after = axes[i].pad_after.size()};
    if (op.attribute<bool>("same")) {
      const std::int64_t pads = std::max<std::int64_t>(0, (axis.output - 1) * axis.stride + axis.span() - axis.input);
      axis.pad_before = pads / 2;
      axis.pad_after = pads - axis.pad_before;
    }
  }
  return window;
}

Shape pooled_shape(const InferContext& op, std::size_t input) {
  require_floating(op, input);
  const bool channels_last = op.attribute<bool>("channels_last");
  ImageDims image = image_dims(op.shape(input), channels_last);
  image.spatial = window_output_dims(op, image.spatial, op.dims("kernel"), op.attribute<bool>("ceil"));
  return image_shape(image, channels_last);
}

kernels::Window window_over(const KernelContext& op, std::size_t input) {
  return make_window(op, op.shape(input), op.dims("kernel"), op.attribute<bool>("ceil"));
}

std::optional<Attributes> permute_channels(const InferContext& op, const Sizes& axes) {
  const bool channels_last = op.attribute<bool>("channels_last");
  if (axes.size() < 3) return std::nullopt;
  Sizes flip = iota(std::ssize(axes));
  std::rotate(flip.begin() + 1, channels_last ? flip.end() - 1 : flip.begin() + 2, flip.end());
  if (axes != flip) return std::nullopt;
  return with(op.attributes(), {{"channels_last", !channels_last}});
}

}  // namespace dodiff::ops
