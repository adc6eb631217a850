#include "dodiff/ops/tiling.hpp"

#include <algorithm>
#include <array>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

constexpr Choice<Border, 4> kBorder{"border", {"reflect", "symmetric", "edge", "wrap"}};

void refuse_negative(const OpContext& op, std::string_view name) {
  const Sizes known = literal(op.attribute(name)).value_or(Sizes{});
  if (std::ranges::any_of(known, [](std::int64_t count) { return count < 0; }))
    fail("the {} {} must not be negative", name, known);
}

// Tiles one axis at a time, for a tensor whose rank is too high for `tiled`. `sizes` and `counts` have the same length.
Variable tiled_axis_by_axis(Variable x, SizeList sizes, const SizeList& counts) {
  Size inner = 1;
  while (!sizes.empty()) {
    const Size& count = counts[sizes.size() - 1];
    inner = inner * sizes.back();
    sizes.pop_back();
    const Size outer = product_of(sizes);
    x = broadcast_to(reshaped(x, {outer, 1, inner}), integers_of({outer, count, inner}));
    inner = inner * count;
  }
  return x;
}

// The copies in their order, in some shape: each repeated axis gets a new one before it.
Variable tiled(const Variable& x, const SizeList& sizes, const SizeList& counts) {
  SizeList spaced;
  SizeList spread;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!counts[axis].is(1)) {
      spaced.emplace_back(1);
      spread.push_back(counts[axis]);
    }
    spaced.push_back(sizes[axis]);
    spread.push_back(sizes[axis]);
  }
  if (std::ssize(spread) > kMaxRank) return tiled_axis_by_axis(x, sizes, counts);
  return broadcast_to(reshaped(x, spaced), integers_of(spread));
}

Variable decompose_tile(const BuildContext& op) {
  refuse_negative(op, "repeats");
  const Variable& x = op.input(0);
  const SizeList repeats = listed_sizes(op.graph(), op.attribute("repeats"));
  SizeList sizes;
  SizeList counts;
  SizeList merged;
  for (std::int64_t axis = -std::max<std::int64_t>(x.rank(), std::ssize(repeats)); axis < 0; ++axis) {
    sizes.push_back(axis < -x.rank() ? Size(1) : Size(x, axis));
    counts.push_back(axis < -std::ssize(repeats) ? Size(1) : repeats.end()[axis]);
    merged.push_back(counts.back() * sizes.back());
  }
  return reshaped(tiled(x, sizes, counts), merged);
}

Variable decompose_repeat(const BuildContext& op) {
  refuse_negative(op, "repeats");
  const Variable& x = op.input(0);
  const int axis = axis_attribute(op, x);
  const Attribute& given = op.attribute("repeats");
  const Variable repeats = as_variable(op.graph(), given);
  if (length_of(given) == 1) {
    const Variable shape = concatenate({sizes_between(x, 0, axis + 1), repeats, sizes_between(x, axis + 1)});
    return merge_axes(broadcast_to(expand_dims(x, axis + 1), shape), axis, axis + 2);
  }
  if (length_of(given) && provably_different(repeats.shape()[0], x.shape()[axis])) {
    fail("it takes one count, or one for each position of axis {} of {}, not {}", axis, x, repeats.shape()[0]);
  }
  const Variable counts = broadcast_to(repeats, size_along(x, axis));
  Integers total = sum(counts);
  if (const std::optional<Sizes> known = literal(given)) {
    Dim known_total = 0;
    for (const std::int64_t count : *known) known_total = known_total + count;
    total = known_total;
  }
  return gather(x, searchsorted(cumsum(counts), arange(op.graph(), total), {.right = true}), axis);
}

TensorTypes infer_roll(const InferContext& op) {
  const std::optional<std::int64_t> shifts = length_of(op.attribute("shifts"));
  const std::optional<std::int64_t> axes = length_of(op.attribute("axes"));
  if (shifts && axes && *shifts != 1 && (*shifts != *axes || *axes == 0)) {
    fail("it takes one shift, or one for each of its {} axes, not {}", *axes, *shifts);
  }
  if (op.shape(0).has_rank()) {
    for (const std::int64_t axis : literal(op.attribute("axes")).value_or(Sizes{}))
      normalize_axis(axis, op.shape(0).rank());
  }
  return {op.type(0)};
}

// It needs concrete or symbolic sizes, so the op has its own rules for all else.
Variable decompose_roll(const BuildContext& op) {
  const auto& shifts = op.attribute<Sizes>("shifts");
  const auto& axes = op.attribute<Sizes>("axes");
  Variable x = op.input(0);
  if (axes.empty()) return reshape(roll(reshape(x, -1), shifts, 0), sizes_of(x));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t shift = shifts[i % shifts.size()];
    // A plan for many sizes cannot cut an axis at a place that depends on the size in this way.
    if (is_symbolic(x.shape()[axes[i]])) {
      const Variable size = size_at(x, axes[i]);
      x = gather(x, mod(arange(op.graph(), size) - mod(shift, size), size), axes[i]);
      continue;
    }
    const std::int64_t size = std::max<std::int64_t>(x.shape()[axes[i]].size(), 1);
    const std::int64_t cut = (size - shift % size) % size;
    x = concatenate({slice(x, cut, kToEnd, axes[i]), slice(x, 0, cut, axes[i])}, axes[i]);
  }
  return x;
}

bool is_padded(const SizeList& pads, int axis) { return !pads[axis].is(0) || !pads[pads.size() / 2 + axis].is(0); }

// The positions of an axis of `size` that stand for `places`, which may lie outside it.
Variable folded(const Variable& places, const Variable& size, Border border) {
  if (border == Border::edge) return clip(places, 0, size - 1);
  if (border == Border::wrap) return mod(places, size);
  const Variable period = border == Border::reflect ? maximum(2 * size - 2, 1) : 2 * size;
  const Variable phase = mod(places, period);
  return minimum(phase, border == Border::reflect ? period - phase : period - 1 - phase);
}

TensorTypes infer_pad_border(const InferContext& op) {
  kBorder.of(op);
  TensorTypes types = op_named("pad").infer(op);
  for (int axis = 0; op.shape(0).has_rank() && axis < op.shape(0).rank(); ++axis) {
    if (op.shape(0)[axis] == 0 && provably_different(types[0].shape[axis], 0)) {
      fail("axis {} of {} has no element to pad with", axis, op.describe(0));
    }
  }
  return types;
}

Variable decompose_pad_border(const BuildContext& op) {
  const SizeList pads = listed_sizes(op.graph(), op.attribute("pads"));
  Variable x = op.input(0);
  const int rank = x.rank();
  const auto sources = [&](int axis) {
    const Size size(x, axis);
    const Variable places = arange(op.graph(), pads[axis] + size + pads[rank + axis]) - pads[axis].scalar(op.graph());
    return folded(places, size.scalar(op.graph()), kBorder.of(op));
  };
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!is_padded(pads, axis)) continue;
    if (axis == rank - 1 && axis > 0 && is_padded(pads, axis - 1)) {
      // One list of sources serves each whole image in one pass.
      const Variable pixels = expand_dims(sources(axis - 1) * size_along(x, axis), 1) + sources(axis);
      x = gather(merge_axes(x, axis - 1, rank), pixels, axis - 1);
      --axis;
    } else {
      x = gather(x, sources(axis), axis);
    }
  }
  return identity(x);
}

Variable decompose_pad_constant(const BuildContext& op) {
  const Variable& x = op.input(0);
  if (provably_different(op.input(1).shape(), Shape())) fail("the value {} must be a scalar", op.input(1));
  const Variable padded = pad(x, op.attribute("pads"));
  // The mask is broadcast along the axes that have no pads.
  const SizeList pads = listed_sizes(op.graph(), op.attribute("pads"));
  SizeList sizes = axis_sizes(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_padded(pads, axis)) sizes[axis] = 1;
  }
  return where(pad(full(op.graph(), boolean, integers_of(sizes), 1), op.attribute("pads")), padded, op.input(1));
}

TensorTypes infer_split_sizes(const InferContext& op) {
  refuse_negative(op, "sizes");
  const Dims sizes = op.dims("sizes");
  if (sizes.empty()) fail("there must be at least one size");
  const auto axis = static_cast<std::size_t>(normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank()));
  TensorTypes parts;
  Dim total = 0;
  for (const Dim size : sizes) {
    Dims dims = op.shape(0).dims();
    dims[axis] = size;
    parts.push_back({op.dtype(0), dims});
    total = total + size;
  }
  if (provably_different(total, op.shape(0).dims()[axis])) {
    fail("the sizes {} do not add up to axis {} of {}", Shape(sizes), axis, op.describe(0));
  }
  return parts;
}

Variables decompose_split_sizes(const BuildContext& op) {
  Variables parts;
  Size start = 0;
  for (const Size& size : listed_sizes(op.graph(), op.attribute("sizes"))) {
    const Size end = start + size;
    parts.push_back(slice(op.input(0), start, end, op.attribute("axis")));
    start = end;
  }
  return parts;
}

// The gradients at all results, joined along "axis".
Gradients joined_gradients(const DiffContext& op, std::int64_t count, bool has_axis) {
  Variables parts;
  for (const std::int64_t part : iota(count)) {
    const Variable gradient = unrounded(op.gradient(static_cast<std::size_t>(part)));
    parts.push_back(has_axis ? gradient : expand_dims(gradient, op.attribute("axis")));
  }
  return {apply_op("concatenate", parts, {{"axis", op.attribute("axis")}})};
}

Variable decompose_reverse_sequence(const BuildContext& op) {
  const Variable& x = op.input(0);
  const int axis = axis_attribute(op, x);
  const int batch_axis = axis_attribute(op, x, "batch_axis");
  if (axis == batch_axis) fail("the axis and the batch axis are both {}", axis);
  if (provably_different(op.input(1).shape(), Shape{x.shape()[batch_axis]})) {
    fail("{} must hold one length for each position of axis {} of {}", op.input(1), batch_axis, x);
  }
  const Variable checked =
      ensured_up_to(as_int64(op.input(1)), size_at(x, axis), "a length is out of range for the axis");
  const Variable lengths = lying_along(checked, batch_axis, x.rank());
  const Variable positions = positions_along(x, axis);
  Variable sources = where(positions < lengths, lengths - 1 - positions, positions);
  if (sources.rank() < x.rank()) sources = expand_dims(sources, iota(x.rank() - sources.rank()));
  return gather_elements(x, sources, axis);
}

void add_repeating_ops(OpDefs& all) {
  const AttributeDef repeats{"repeats", AttributeKind::integers};
  add_composite(all,
                {"tile",
                 "Copies of the input side by side, `repeats` of them along each axis.",
                 "Tile",
                 "Tile",
                 {"SDBaseOps.tile"}},
                {.attributes = {repeats}, .traits = Trait::any_dtype}, decompose_tile);
  add_composite(all,
                {"repeat", "Each position of `axis` several times in a row; `repeats` is one count, or one for each."},
                {.attributes = {repeats, {"axis", 0}}, .traits = Trait::any_dtype}, decompose_repeat);

  OpDef& rolled = add_composite(
      all, {"roll", "Shifts the elements along `axes`, or in row-major order without any, and wraps them around."},
      {.attributes = {{"shifts", AttributeKind::integers}, {"axes", Sizes{}}}, .traits = Trait::any_dtype},
      decompose_roll);
  rolled.infer = infer_roll;
  rolled.doDiff = [](const DiffContext& op) -> Gradients {
    return {roll(unrounded(op.gradient()), -as_variable(op.graph(), op.attribute("shifts")), op.attribute("axes"))};
  };
  rolled.batch = [](const BatchContext& op) -> std::vector<Batched> {
    const Variable& x = op.input(0);
    const std::optional<std::int64_t> axes = length_of(op.attribute("axes"));
    if (!axes) return {};
    if (*axes == 0) return {reshape(roll(flatten(x), op.attribute("shifts"), 1), sizes_of(x))};
    return {roll(x, op.attribute("shifts"), axes_behind_batch(op.graph(), op.attribute("axes")))};
  };

  const AttributeDef pads{"pads", AttributeKind::integers};
  add_composite(all,
                {"pad_border",
                 "As pad, with the input's own elements; `border` is reflect, symmetric, edge or wrap.",
                 "",
                 "MirrorPad",
                 {"SDNN.pad"}},
                {.attributes = {pads, kBorder.declared(Border::reflect)}, .traits = Trait::any_dtype},
                decompose_pad_border)
      .infer = infer_pad_border;
  add_composite(all, {"pad_constant", "As pad, with the scalar that is the second input.", "", "PadV2", {"SDNN.pad"}},
                {.inputs = 2, .attributes = {pads}, .traits = Trait::any_dtype}, decompose_pad_constant);
}

void add_cutting_ops(OpDefs& all) {
  OpDef& by_sizes = add_composite(all, {"split_sizes", "Cuts `axis` into parts of the given sizes.", "Split", "SplitV"},
                                  {.outputs = {1, Arity::kAny},
                                   .attributes = {{"sizes", AttributeKind::integers}, {"axis", 0}},
                                   .traits = Trait::any_dtype},
                                  decompose_split_sizes);
  by_sizes.infer = infer_split_sizes;
  by_sizes.dtypes = [](const InferContext& op) { return std::vector(op.dims("sizes").size(), op.dtype(0)); };
  by_sizes.doDiff = [](const DiffContext& op) {
    return joined_gradients(op, length_of(op.attribute("sizes")).value_or(0), true);
  };

  const Signature counted{.outputs = {1, Arity::kAny},
                          .attributes = {{"count", AttributeKind::integer}, {"axis", 0}},
                          .traits = Trait::any_dtype};
  add_composite(all, {"split", "Cuts `axis` into `count` equal parts.", "", "Split", {"SDBaseOps.split"}}, counted,
                [](const BuildContext& op) {
                  return split(op.input(0), static_cast<std::int64_t>(result_count(op)),
                               axis_attribute(op, op.input(0)));
                })
      .dtypes = counted_dtypes;

  OpDef& unstacked = add_composite(all,
                                   {"unstack",
                                    "The input at each of the `count` positions of `axis`, without that axis.",
                                    "",
                                    "Unpack",
                                    {"SDBaseOps.unstack"}},
                                   counted, [](const BuildContext& op) {
                                     const int axis = axis_attribute(op, op.input(0));
                                     Variables parts = split_sizes(op.input(0), Sizes(result_count(op), 1), axis);
                                     for (Variable& part : parts) part = squeeze(part, axis);
                                     return parts;
                                   });
  unstacked.dtypes = counted_dtypes;
  unstacked.doDiff = [](const DiffContext& op) {
    return joined_gradients(op, op.attribute<std::int64_t>("count"), false);
  };

  add_composite(all, {"stack", "Joins tensors of one shape along a new axis.", "", "Pack", {"SDBaseOps.stack"}},
                {.inputs = {1, Arity::kAny}, .attributes = {{"axis", 0}}, .traits = Trait::any_dtype},
                [](const BuildContext& op) { return stack(op.inputs(), op.attribute<std::int64_t>("axis")); });
}

}  // namespace

void add_tiling_ops(OpDefs& all) {
  add_repeating_ops(all);
  add_cutting_ops(all);
  add_composite(all, {"flip", "Reverses the given axes.", "", "ReverseV2", {"SDBaseOps.reverse"}},
                {.attributes = {{"axes", AttributeKind::integers}}, .traits = Trait::any_dtype},
                [](const BuildContext& op) { return flip(op.input(0), op.attribute("axes")); });
  add_composite(
      all,
      {"reverse_sequence",
       "Given x and lengths: reverses the first lengths[b] positions of `axis` at each position b of `batch_axis`.",
       "ReverseSequence",
       "",
       {"SDBaseOps.reverseSequence"}},
      {.inputs = 2, .attributes = {{"axis", 1}, {"batch_axis", 0}}, .traits = Trait::any_dtype},
      decompose_reverse_sequence);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable tile(const Input& x, const Integers& repeats) { return apply_op("tile", {x}, {{"repeats", repeats}}); }

Variable repeat(const Input& x, const Integers& repeats, Integer axis) {
  return apply_op("repeat", {x}, {{"repeats", repeats}, {"axis", axis}});
}

Variable roll(const Input& x, const Integers& shifts, const Integers& axes) {
  return apply_op("roll", {x}, {{"shifts", shifts}, {"axes", axes}});
}

Variable pad_border(const Input& x, const Integers& pads, Border border) {
  return apply_op("pad_border", {x}, {{"pads", pads}, ops::kBorder.set(border)});
}

Variable pad_constant(const Input& x, const Integers& pads, const Operand& value) {
  return ops::apply_operands("pad_constant", {x, value}, {{"pads", pads}});
}

Variables split_sizes(const Input& x, const Integers& sizes, Integer axis) {
  return add_node(x.graph(), "split_sizes", {x}, {{"sizes", sizes}, {"axis", axis}});
}

Variables unstack(const Input& x, Integer axis) {
  const Shape shape = x.shape();
  if (!shape.has_rank() || axis < -shape.rank() || axis >= shape.rank() || !shape[axis].is_static()) {
    fail("unstack: {} has no axis {} of a known size", x, axis);
  }
  if (shape[axis] == 0) return {};
  return add_node(x.graph(), "unstack", {x}, {{"count", shape[axis].size()}, {"axis", axis}});
}

Variable reverse_sequence(const Input& x, const Input& lengths, Integer axis, Integer batch_axis) {
  return apply_op("reverse_sequence", {x, lengths}, {{"axis", axis}, {"batch_axis", batch_axis}});
}

}  // namespace dodiff
