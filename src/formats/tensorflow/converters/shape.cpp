// Ops that make tensors, tell their shapes, or rearrange all of their elements.
#include "dodiff/ops/shape.hpp"

#include <algorithm>
#include <set>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/patches.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/ranges.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

// Beside a size of 0, the open size is what is left of the sizes that are not 0.
Variable completed_if_empty(const Variable& x, const Variable& shape) {
  const Variable rest = prod(maximum(shape_of(x), 1)) / prod(maximum(shape, 1));
  return where(logical_and(equal(shape, -1), any(equal(shape, 0))), rest, shape);
}

Variable convert_reshape(const Call& call) {
  const Variable& x = call.input(0);
  const Variable given = cast(reshape(call.input(1), -1), int64);
  const std::optional<Sizes> shape = call.literal(call.input(1));
  if (shape && std::ranges::count(*shape, 0) == 0) return reshape(x, call.batch.reshaped(x.shape(), *shape));
  // Sizes that are computed from others stay as they are, so that they keep their names.
  const Dims sizes = Access::data(given).facts.contents.value_or(Dims());
  if (!shape && !std::ranges::all_of(sizes, &Dim::is_unknown)) return reshape(x, given);
  return reshape(x, call.as_integers(completed_if_empty(x, given)));
}

Variable convert_squeeze(const Call& call) {
  const Variable& x = call.input();
  const Shape shape = x.shape();
  std::set<std::int64_t> axes;
  for (const std::int64_t axis : call.node.integers("squeeze_dims")) {
    axes.insert(shape.has_rank() ? normalize_axis(axis, shape.rank()) : axis);
  }
  if (axes.empty() && !shape.is_static()) {
    const Variable sizes = shape_of(x);
    return reshape(x, boolean_mask(sizes, not_equal(sizes, 1)));
  }
  if (axes.empty()) {
    for (const std::int64_t axis : iota(shape.rank())) {
      if (shape[axis] == 1) axes.insert(axis);
    }
  }
  return squeeze(x, Sizes(axes.begin(), axes.end()));
}

// The input number `axis` is the axis, and the others are the parts.
Variable join(const Call& call, std::size_t axis) {
  const Attribute along = call.integer(axis);
  Variables parts = call.inputs;
  parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(axis));
  return apply_op("concatenate", parts, {{"axis", along}});
}

Variable convert_range(const Call& call) {
  const auto bound = [&](std::size_t index) {
    const Tensor value = call.known(call.scalar(index));
    return value.defined() ? call.graph.constant(value) : call.scalar(index);
  };
  return range(call.graph, call.input().dtype(), bound(0), bound(1), bound(2));
}

// Nothing is worked out from a state, so a default that sets sizes or switches can still be overridden by a feed.
Variable convert_default(const Call& call) {
  const Tensor value = is_floating(call.input().dtype()) ? Tensor() : call.known(call.input());
  return value.defined() ? call.graph.state({}, value) : call.input();
}

Variable convert_mirror_pad(const Call& call) {
  const std::string mode = call.node.text("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC") fail("the mode \"{}\" is unknown", mode);
  return pad_border(call.input(0), call.margins(1), mode == "REFLECT" ? Border::reflect : Border::symmetric);
}

Variable as_out_type(const Call& call, const Variable& sizes) {
  return cast(sizes, call.node.dtype("out_type", int32));
}

Variables convert_shapes(const Call& call) {
  Variables shapes;
  for (const Variable& x : call.inputs) shapes.push_back(as_out_type(call, shape_of(x)));
  return shapes;
}

}  // namespace

Converters shape_converters() {
  return {
      {"BatchToSpaceND",
       +[](const Call& call) { return batch_to_space(call.input(0), call.integers(1), call.margins(2)); }},
      {"BroadcastTo", +[](const Call& call) { return broadcast_to(call.input(0), call.integers(1)); }},
      {"Concat", +[](const Call& call) { return join(call, 0); }},
      {"ConcatV2", +[](const Call& call) { return join(call, std::max<std::size_t>(call.inputs.size(), 1) - 1); }},
      {"ExpandDims", +[](const Call& call) { return expand_dims(call.input(0), call.as_integers(call.scalar(1))); }},
      {"Fill", +[](const Call& call) { return broadcast_to(call.scalar(1), call.integers(0)); }},
      {"Identity", "identity"},
      {"IdentityN", +[](const Call& call) { return call.inputs; }},
      {"MirrorPad", convert_mirror_pad},
      {"NoOp", +[](const Call& /*call*/) { return Variables(); }},
      {"OnesLike", "ones_like"},
      {"Pack", +[](const Call& call) { return stack(call.inputs, call.node.integer("axis", 0)); }},
      {"Pad", +[](const Call& call) { return pad(call.input(0), call.margins(1)); }},
      {"PadV2", +[](const Call& call) { return pad_constant(call.input(0), call.margins(1), call.scalar(2)); }},
      {"ParallelConcat", "concatenate"},
      {"PlaceholderWithDefault", convert_default},
      {"RandomStandardNormal",
       +[](const Call& call) { return random_normal(call.graph, call.node.dtype("dtype"), call.integers(0)); }},
      {"RandomUniform",
       +[](const Call& call) { return random_uniform(call.graph, call.node.dtype("dtype"), call.integers(0)); }},
      {"Range", convert_range},
      {"Rank", +[](const Call& call) { return cast(rank_of(call.input()), int32); }},
      {"Reshape", convert_reshape},
      {"ReverseV2", +[](const Call& call) { return flip(call.input(0), call.integers(1)); }},
      {"Shape", convert_shapes},
      {"ShapeN", convert_shapes},
      {"Size", +[](const Call& call) { return as_out_type(call, element_count(call.input())); }},
      {"Snapshot", "identity"},
      {"SpaceToBatchND",
       +[](const Call& call) { return space_to_batch(call.input(0), call.integers(1), call.margins(2)); }},
      {"Squeeze", convert_squeeze},
      {"StopGradient", "stop_gradient"},
      {"Tile", +[](const Call& call) { return tile(call.input(0), call.integers(1)); }},
      {"Transpose", +[](const Call& call) { return transpose(call.input(0), call.integers(1)); }},
      {"ZerosLike", "zeros_like"},
  };
}

}  // namespace dodiff::tensorflow
