// Ops that make, measure and rearrange tensors.
#include <algorithm>

#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/ranges.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/import/batch.hpp"
#include "formats/import/known_values.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

// In a Reshape, 0 stands for the input's size at that place. Going size by size keeps what is known of each.
Variable with_zeros_copied(const Variable& x, const Variable& shape) {
  const Variable length = shape_of(shape);
  const Variable sizes = concatenate({shape_of(x), zeros_like(shape)});
  if (!shape.shape().is_static()) return where(equal(shape, 0), slice(sizes, 0, length), shape);
  Variables parts;
  for (std::int64_t axis = 0; axis < std::min<std::int64_t>(shape.shape()[0].size(), kMaxRank + 1); ++axis) {
    const Variable given = slice(shape, axis, axis + 1);
    const Variable copied = reshape(slice(sizes, axis, axis + 1), 1);
    const std::optional<Dims> size = contents_of(given);
    if (size) {
      parts.push_back(size->front() == 0 ? copied : given);
    } else {
      parts.push_back(where(equal(given, 0), copied, given));
    }
  }
  return parts.empty() ? shape : concatenate(parts);
}

Variable convert_reshape(const Call& call) {
  const Variable x = call.input();
  const bool copies = !call.flag("allowzero");
  std::optional<Sizes> target = ops::literal(call.integers_or_input("shape", 1));
  if (!target) return reshape(x, copies ? with_zeros_copied(x, call.input(1)) : call.input(1));
  if (copies && std::ranges::count(*target, 0) > 0) return reshape(x, with_zeros_copied(x, call.constant(*target)));
  return reshape(x, call.batch().reshaped(x.shape(), std::move(*target)));
}

Variable convert_flatten(const Call& call) {
  const Variable x = call.input();
  const std::int64_t axis = call.integer("axis", 1);
  if (x.shape().has_rank()) {
    const Variable inner = flatten(x, axis);
    return inner.rank() == 2 ? inner : ops::merge_axes(inner, 0, inner.rank() - 1);
  }
  const Variable sizes = shape_of(x);
  return reshape(x, stack({prod(slice(sizes, 0, axis)), prod(slice(sizes, axis, kMaxRank))}));
}

Variable convert_squeeze(const Call& call) {
  const Variable x = call.input();
  const Integers axes = call.integers_or_input("axes", 1);
  if (ops::length_of(axes) != 0) return squeeze(x, axes);
  if (!x.shape().is_static()) return reshape(x, boolean_mask(shape_of(x), not_equal(shape_of(x), 1)));
  Sizes sizes = x.shape().sizes();
  std::erase(sizes, 1);
  return reshape(x, sizes);
}

// The input and the shape are broadcast against each other.
Variable convert_expand(const Call& call) {
  const Variable x = call.input();
  if (const std::optional<Dims> sizes = contents_of(call.input(1)); sizes && x.shape().has_rank()) {
    const Shape target = broadcast(x.shape(), *sizes);
    if (target == Shape(*sizes)) return broadcast_to(x, call.input(1));
    if (std::ranges::none_of(target.dims(), &Dim::is_unknown)) return broadcast_to(x, target);
  }
  return where(full(call.graph(), boolean, call.input(1), 1), x, x);
}

Variable convert_concat(const Call& call) {
  const std::int64_t axis = call.integer("axis");
  const Variables given = call.inputs();
  const auto open = std::ranges::find_if(given, [](const Variable& part) { return !part.shape().is_static(); });
  Variables parts;
  for (const Variable& part : given)
    parts.push_back(open == given.end() ? part : for_each_sample(call, part, *open, axis));
  return concatenate(parts, axis);
}

Variable convert_shape(const Call& call) {
  const Variable sizes = shape_of(call.input());
  return call.has("start") || call.has("end") ? slice(sizes, call.integer("start", 0), call.integer("end", kMaxRank))
                                              : sizes;
}

Values convert_split(const Call& call) {
  const Variable x = call.input();
  const std::int64_t axis = call.integer("axis", 0);
  const auto count = static_cast<std::int64_t>(call.output_count());
  const Integers sizes = call.integers_or_input("split", 1);
  if (sizes.kind() == AttributeKind::variable) return values_of(split_sizes(x, reshape(call.input(1), count), axis));
  if (ops::length_of(sizes) != 0) return values_of(split_sizes(x, sizes, axis));
  if (call.opset() < 18) return values_of(split(x, count, axis));
  // The last part may be shorter.
  const Variable each = floor_divide(ops::size_along(x, axis) + (count - 1), count);
  Values parts;
  for (std::int64_t part = 0; part < count; ++part) parts.emplace_back(slice(x, each * part, each * (part + 1), axis));
  return parts;
}

// Pads for some axes, as pads for all.
Variable on_all_axes(const Call& call, const Variable& x, const Variable& pads, const Variable& axes) {
  const Variable none = call.graph().constant(Tensor::zeros(int64, {2, x.rank()}));
  return reshape(scatter_add(none, axes, reshape(pads, {2, -1}), 1), 2 * x.rank());
}

// x without what the negative pads take off.
Variable cropped(const Call& call, const Variable& x, const Variable& pads) {
  const Tensor crops = call.known(any(pads < 0));
  if (crops.defined() && !crops.item<bool>()) return x;
  const Variables sides = split(pads, 2);
  return slice(x, call.as_integers(maximum(-sides[0], 0)),
               call.as_integers(where(sides[1] < 0, sides[1], ops::kToEnd)));
}

Variable convert_pad(const Call& call) {
  Variable pads = call.has_input(1) ? call.input(1) : call.constant(call.integers("pads", call.integers("paddings")));
  if (call.has_input(3)) pads = on_all_axes(call, call.input(), pads, call.input(3));
  const Variable x = cropped(call, call.input(), pads);
  const Integers added = call.as_integers(maximum(pads, 0));
  switch (call.choice("mode", {"constant", "reflect", "edge", "wrap"})) {
    case 1: return pad_border(x, added, Border::reflect);
    case 2: return pad_border(x, added, Border::edge);
    case 3: return pad_border(x, added, Border::wrap);
    default: break;
  }
  const Variable fill = call.has_input(2) ? as_scalar(call.input(2)) : call.scalar(x.dtype(), call.real("value", 0));
  const Tensor value = call.known(fill);
  return value.defined() && identical(value, Tensor::zeros(x.dtype(), {})) ? pad(x, added)
                                                                           : pad_constant(x, added, fill);
}

Variable convert_center_crop_pad(const Call& call) {
  const Variable x = call.input();
  const Variable axes = call.constant(call.integers("axes", iota(x.rank())));
  const Variable growth = cast(call.input(1), int64) - gather(shape_of(x), axes);
  return pad_or_crop(call, x, on_all_axes(call, x, concatenate({growth / 2, growth - growth / 2}), axes));
}

Variable convert_constant_of_shape(const Call& call) {
  if (call.has("value") && call.attribute("value").tensor.nibbles) fail(ErrorKind::unsupported, "its value has 4 bits");
  const Tensor value = call.has("value") ? call.attribute("value").tensor.get() : Tensor::scalar(0.0F);
  return broadcast_to(call.graph().constant(value.reshaped({})), call.as_integers(call.input()));
}

Variable convert_range(const Call& call) {
  const auto bound = [&](std::size_t input) {
    const Variable given = as_scalar(call.input(input));
    const Tensor value = call.known(given);
    return value.defined() ? call.graph().constant(value) : given;
  };
  return range(call.graph(), call.input().dtype(), bound(0), bound(1), bound(2));
}

}  // namespace

Variable pad_or_crop(const Call& call, const Variable& x, const Variable& pads) {
  return pad(cropped(call, x, pads), call.as_integers(maximum(pads, 0)));
}

Converters shape_converters() {
  return {
      {"CenterCropPad", convert_center_crop_pad},
      {"Concat", convert_concat},
      {"ConstantOfShape", convert_constant_of_shape},
      {"Expand", convert_expand},
      {"EyeLike",
       [](const Call& call) {
         const Variable x = call.input();
         return eye(call.graph(), call.dtype("dtype", x.dtype()), ops::sizes_of(x), call.integer("k", 0));
       }},
      {"Flatten", convert_flatten},
      {"Identity",
       [](const Call& call) {
         return Values{call.node().stops_gradient ? stop_gradient(call.input()) : call.value(0)};
       }},
      {"Pad", convert_pad},
      {"Range", convert_range},
      {"Reshape", convert_reshape},
      {"Shape", convert_shape},
      {"Size", [](const Call& call) { return element_count(call.input()); }},
      {"Slice",
       [](const Call& call) {
         return slice(call.input(), call.integers_or_input("starts", 1), call.integers_or_input("ends", 2),
                      call.integers_or_input("axes", 3), call.integers_or_input("steps", 4));
       }},
      {"Split", convert_split},
      {"Squeeze", convert_squeeze},
      {"Tile",
       [](const Call& call) {
         if (call.opset() < 6) fail(ErrorKind::unsupported, "its form before opset 6 is not supported");
         return tile(call.input(), call.as_integers(call.input(1)));
       }},
      {"Transpose", [](const Call& call) { return transpose(call.input(), call.integers("perm")); }},
      {"Trilu",
       [](const Call& call) {
         const Integers offset = call.has_input(1) ? call.as_integers(call.input(1)) : 0;
         return call.flag("upper", true) ? triu(call.input(), offset) : tril(call.input(), offset);
       }},
      {"Unsqueeze", [](const Call& call) { return expand_dims(call.input(), call.integers_or_input("axes", 1)); }},
  };
}

}  // namespace dodiff::onnx
