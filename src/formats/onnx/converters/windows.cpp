// Convolution and pooling.
#include <algorithm>

#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/patches.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/resize.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

enum class AutoPad : std::uint8_t { none, valid, upper, lower };

// The attributes that place a window, with ONNX's defaults.
struct Window {
  explicit Window(const Call& call)
      : auto_pad(static_cast<AutoPad>(call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
        strides(call.integers("strides", {1})),
        dilations(call.integers("dilations", {1})),
        pads(auto_pad == AutoPad::none ? call.integers("pads", {0}) : Sizes{0}) {}

  Variable span(const Call& call, const Variable& kernel) const { return (kernel - 1) * call.constant(dilations) + 1; }

  // dodiff's `same` is SAME_UPPER. SAME_LOWER puts the odd pad first.
  Integers pads_for(const Call& call, const Variable& x, const Variable& kernel) const {
    if (auto_pad != AutoPad::lower) return pads;
    Variable total = span(call, kernel) - 1;
    if (std::ranges::max(strides) > 1) total = maximum(total - mod(spatial_sizes(x) - 1, call.constant(strides)), 0);
    return call.as_integers(concatenate({total - total / 2, total / 2}));
  }

  AutoPad auto_pad;
  Sizes strides;
  Sizes dilations;
  Sizes pads;
};

ConvOptions conv_options(const Call& call, const Variable& x, const Variable& weights) {
  const Window window(call);
  return {.strides = window.strides,
          .dilations = window.dilations,
          .pads = window.pads_for(call, x, spatial_sizes(weights)),
          .same = window.auto_pad == AutoPad::upper,
          .groups = call.integer("group", 1)};
}

Variable with_bias(const Variable& y, const Variable& bias) {
  return bias.defined() ? y + along(bias, 1, y.rank()) : y;
}

// An image has the rank of the weights that slide over it.
Call with_image_rank(const Call& call) {
  return call.input(1).shape().has_rank() ? with_ranks(call, {0}, call.input(1).rank()) : call;
}

Variable convert_conv(const Call& node) {
  const Call call = with_image_rank(node);
  return conv(call.input(), call.input(1), call.optional_input(2), conv_options(call, call.input(), call.input(1)));
}

Variable convert_conv_transpose(const Call& node) {
  const Call call = with_image_rank(node);
  const Variable x = call.input();
  const Variable weights = call.input(1);
  const Window window(call);
  const Sizes extra = call.integers("output_padding", {0});
  ConvTransposeOptions options{
      .strides = window.strides, .dilations = window.dilations, .groups = call.integer("group", 1)};
  const bool is_sized = call.has("output_shape") || window.auto_pad >= AutoPad::upper;
  if (!is_sized && std::ranges::max(extra) < std::ranges::min(window.strides)) {
    options.pads = window.pads;
    options.output_padding = extra;
    return conv_transpose(x, weights, call.optional_input(2), options);
  }
  // The other forms are cut out of the whole result, which is extended where they reach past it.
  const Variable whole = conv_transpose(x, weights, options);
  const Variable sizes = spatial_sizes(whole);
  const Variable none = sizes * 0;
  Variable before;
  Variable wanted;
  if (is_sized) {
    wanted = call.has("output_shape") ? slice(call.constant(call.integers("output_shape")), 2 - x.rank(), kMaxRank)
                                      : spatial_sizes(x) * call.constant(window.strides);
    const Variable total = maximum(sizes + call.constant(extra) - wanted, 0);
    before = window.auto_pad == AutoPad::upper ? total / 2 : total - total / 2;
  } else {
    const Variables sides = split(concatenate({none, none}) + call.constant(window.pads), 2);
    before = sides[0];
    wanted = sizes + call.constant(extra) - sides[0] - sides[1];
  }
  const Variable leading = call.constant({0, 0});
  const Variable pads = concatenate({leading, -before, leading, wanted - sizes + before});
  return with_bias(pad_or_crop(call, whole, pads), call.optional_input(2));
}

// Where each cell of each window lies along one spatial axis, as [1, 1, *kernel, *output] with sizes of 1 elsewhere.
Variable cell_places(const Call& call, const Window& window, int axis) {
  const int rank = call.input().rank() - 2;
  const auto of = [axis](const Sizes& setting) { return setting[static_cast<std::size_t>(axis) % setting.size()]; };
  const auto steps = [&](const Variable& x, int place) {
    return along(arange(call.graph(), ops::size_along(x, 2 + axis)), place, 2 * rank);
  };
  return steps(call.input(1), axis) * of(window.dilations) + steps(call.input(2), rank + axis) * of(window.strides) -
         of(window.pads);
}

// Samples the moved cells, a group of offsets at a time, and then convolves them as channels. In float32, a
// whole position would not survive the way to grid coordinates and back.
Variable convert_deform_conv(const Call& call) {
  const Variable x = call.input();
  const Variable weights = call.input(1);
  if (x.rank() != 4) fail(ErrorKind::unsupported, "only images of two spatial axes are supported, not {}", x);
  const Window window(call);
  const auto shaped = [&](const Variable& tensor, const std::vector<Integers>& parts) {
    Variables sizes;
    for (const Integers& part : parts) sizes.push_back(ops::as_variable(call.graph(), part));
    return reshape(tensor, concatenate(sizes));
  };
  const Variable images = ops::size_along(x, 0) * call.integer("offset_group", 1);
  const Variable kernel = spatial_sizes(weights);
  const Variable output = spatial_sizes(call.input(2));
  const Variable offsets = shaped(cast(call.input(2), float64), {images, kernel, 2, output});
  Variables coordinates;
  for (const int axis : {1, 0}) {
    const Variable place = select(offsets, 3, axis) + cast(cell_places(call, window, axis), float64);
    coordinates.push_back((2 * place + 1) / cast(size_at(x, 2 + axis), float64) - 1);
  }
  const Variable points = prod(output, {}, true);
  const Variable grid = shaped(stack(coordinates, -1), {images, -1, points, 2});
  Variable cells = cast(grid_sample(shaped(cast(x, float64), {images, -1, spatial_sizes(x)}), grid), x.dtype());
  if (call.has_input(4)) cells *= shaped(call.input(4), {images, 1, -1, points});
  return conv(shaped(cells, {ops::size_along(x, 0), -1, output}), expand_dims(flatten(weights), {2, 3}),
              call.optional_input(3), {.groups = call.integer("group", 1)});
}

PoolOptions pool_options(const Call& call) {
  const Window window(call);
  return {.strides = window.strides,
          .dilations = window.dilations,
          .pads = window.pads_for(call, call.input(), call.constant(call.integers("kernel_shape"))),
          .same = window.auto_pad == AutoPad::upper,
          .ceil = window.auto_pad == AutoPad::none && call.flag("ceil_mode"),
          .count_pads = call.flag("count_include_pad"),
          .p = call.real("p", 2)};
}

// The same places, counted with the first spatial axis varying fastest.
Variable column_major(const Variable& x, Variable places) {
  Variable result = zeros_like(places);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    result = result * size_at(x, axis) + mod(places, size_at(x, axis));
    places = floor_divide(places, size_at(x, axis));
  }
  return result;
}

// ONNX's indices count through the whole tensor.
Values convert_max_pool(const Call& call) {
  const Variable x = call.input();
  const Variable reals = is_floating(x.dtype()) ? x : cast(x, float32);
  const Sizes kernel = call.integers("kernel_shape");
  if (!call.wants(1)) return {cast(max_pool(reals, kernel, pool_options(call)), x.dtype())};
  const Picked found = max_pool_with_indices(reals, kernel, pool_options(call));
  const Variable channel = positions(x, 0) * size_at(x, 1) + positions(x, 1);
  const Variable places = call.flag("storage_order") ? column_major(x, found.indices) : found.indices;
  return {cast(found.values, x.dtype()), channel * prod(spatial_sizes(x)) + places};
}

Variable convert_max_unpool(const Call& call) {
  const Window window(call);
  Variable sizes;
  if (call.has_input(2)) {
    sizes = slice(call.input(2), 2, kMaxRank);
  } else {
    const Variables pads = split(call.constant(window.pads.size() == 1 ? Sizes{0, 0} : window.pads), 2);
    sizes = (spatial_sizes(call.input()) - 1) * call.constant(window.strides) +
            call.constant(call.integers("kernel_shape")) - pads[0] - pads[1];
  }
  return max_unpool(call.input(), mod(call.input(1), prod(sizes)), sizes);
}

Variable convert_global_lp_pool(const Call& call) {
  const Variable x = call.input();
  const double order = call.real("p", 2);
  const Variable cells = flatten(widened(x), 2);
  const Variable norms = order == 2 ? norm2(cells, 2) : pow(sum(pow(abs(cells), order), 2), 1 / order);
  return cast(reshape(norms, concatenate({shape_of(norms), spatial_sizes(x) * 0 + 1})), x.dtype());
}

}  // namespace

Variable convolve(const Call& call, const Variable& x, const Variable& weights) {
  return conv(x, weights, conv_options(call, x, weights));
}

Converters window_converters() {
  return {
      {"AveragePool",
       [](const Call& call) { return avg_pool(call.input(), call.integers("kernel_shape"), pool_options(call)); }},
      {"Col2Im",
       [](const Call& call) {
         const Window window(call);
         return col2im(call.input(), call.as_integers(call.input(1)), call.as_integers(call.input(2)),
                       {.strides = window.strides, .dilations = window.dilations, .pads = window.pads});
       }},
      {"Conv", convert_conv},
      {"ConvTranspose", convert_conv_transpose},
      {"DeformConv", convert_deform_conv},
      {"GlobalAveragePool", [](const Call& call) { return global_avg_pool(call.input(), {.keep_dims = true}); }},
      {"GlobalLpPool", convert_global_lp_pool},
      {"GlobalMaxPool", [](const Call& call) { return global_max_pool(call.input(), {.keep_dims = true}); }},
      {"LpPool",
       [](const Call& call) {
         return pool(call.input(), PoolType::pnorm, call.integers("kernel_shape"), pool_options(call));
       }},
      {"MaxPool", convert_max_pool},
      {"MaxUnpool", convert_max_unpool},
  };
}

}  // namespace dodiff::onnx
