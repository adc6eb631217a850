// Ops that pick, place and order elements.
#include "dodiff/ops/indexing.hpp"

#include <algorithm>
#include <limits>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/segments.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "formats/onnx/export/rule.hpp"
#include "formats/onnx/export/rules/quantization.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::flat_positions;
using ops::merge_axes;
using ops::sizes_between;
using ops::sizes_of;

Variable counted_from_front(const Variable& indices, const Variable& size) {
  const Variable wide = cast(indices, int64);
  return where(wide < 0, wide + size, wide);
}

// The shared axes are joined with the gathered one, and each index is moved to its own batch's rows.
Variable gathered_in_batches(const Export& op, int shared) {
  const Variable& x = op.input(0);
  const Variable& indices = op.input(1);
  const int axis = normalize_axis(op.fixed<std::int64_t>("axis"), x.rank());
  const Variable size = size_at(x, axis);
  Variable batches = flat_positions(full(op.graph(), int64, sizes_between(x, 0, shared), 0));
  while (batches.rank() < indices.rank()) batches = expand_dims(batches, -1);
  const Variable picked =
      gather(merge_axes(move_axis(x, axis, shared), 0, shared + 1), counted_from_front(indices, size) + batches * size);
  Sizes order = iota(picked.rank());
  std::rotate(order.begin() + shared, order.begin() + indices.rank(), order.begin() + indices.rank() + axis - shared);
  return transpose(picked, order);
}

Variable write_gather(const Export& op) {
  if (Variable rows = write_narrow_gather(op); rows.defined()) return rows;
  if (const auto shared = op.fixed<std::int64_t>("batch_axes"); shared > 0)
    return gathered_in_batches(op, static_cast<int>(shared));
  return op.onnx("Gather", {op.input(0), cast(op.input(1), int64)}, {{"axis", op.fixed<std::int64_t>("axis")}});
}

// ONNX does not broadcast the other axes.
Variable write_gather_elements(const Export& op) {
  const int axis = normalize_axis(op.fixed<std::int64_t>("axis"), op.input(0).rank());
  const auto but_axis = [axis](const Variable& x) {
    Dims dims = x.shape().dims();
    dims[static_cast<std::size_t>(axis)] = 1;
    return Shape(dims);
  };
  const auto spread = [&](const Variable& x, const Variable& other) {
    if (provably_equal(but_axis(x), but_axis(other))) return x;
    const Variable sizes =
        concatenate({sizes_between(other, 0, axis), op.constant({1}), sizes_between(other, axis + 1)});
    return op.onnx({.dtype = x.dtype(), .shape = ops::unknown_dims(x.shape().dims().size())}, "Expand", {x, sizes});
  };
  return op.onnx("GatherElements", {spread(op.input(0), op.input(1)), spread(cast(op.input(1), int64), op.input(0))},
                 {{"axis", axis}});
}

// The matching gather, applied to the elements' positions, tells where each update goes.
Variable write_scatter(const Export& op) {
  const Variable& x = op.input(0);
  Attributes attributes = op.attributes();
  std::string mode = attributes.erase("mode") > 0 ? op.attribute<std::string>("mode") : "add";
  if (mode == "replace") mode = "none";
  if (mode == "multiply") mode = "mul";
  const Variable places = apply_op(op.op().name.ends_with("_elements") ? "gather_elements" : "gather",
                                   {flat_positions(x), op.input(1)}, attributes);
  const DType carrier = carrier_of(x.dtype());
  const Variable flat = cast(reshape(x, -1), carrier);
  const Variable updates = cast(reshape(op.input(2), -1), carrier);
  const Variable result =
      op.onnx(flat.type(), "ScatterElements", {flat, reshape(places, -1), updates}, {{"reduction", mode}});
  return reshape(cast(result, x.dtype()), sizes_of(x));
}

Variable write_one_hot(const Export& op) {
  const Variable depth = reshape(op.vector("depth"), {});
  return cast(equal(expand_dims(counted_from_front(op.input(0), depth), -1), arange(op.graph(), depth)),
              op.result().dtype);
}

Variable write_ravel_index(const Export& op) {
  const Variable sizes = op.vector("shape");
  return sum(counted_from_front(op.input(0), sizes) * cumprod(sizes, 0, {.exclusive = true, .reverse = true}), -1);
}

Variable write_nonzero(const Export& op) {
  // A scalar has no coordinates, which ONNX does not provide for.
  const Variable mask = expand_dims(cast(op.input(0), boolean), 0);
  const Variable places = op.onnx({.dtype = int64, .shape = ops::unknown_dims(2)}, "NonZero", {mask});
  return transpose(slice(places, 1, ops::kToEnd));
}

// NaN counts as greater than everything.
Variable sort_keys(const Variable& x) {
  return is_floating(x.dtype()) ? where(is_nan(x), std::numeric_limits<double>::infinity(), x) : comparable(x);
}

Variable ranked(const Export& op, const Variable& count, bool largest) {
  const Variable keys = sort_keys(op.input(0));
  return op.writer()
      .add_node("TopK", {keys, count}, {{"axis", op.fixed<std::int64_t>("axis")}, {"largest", largest}},
                {{.dtype = keys.dtype(), .shape = op.result().shape}, op.result()})
      .back();
}

Variable write_argsort(const Export& op) {
  return ranked(op, ops::size_along(op.input(0), op.fixed<std::int64_t>("axis")), op.attribute<bool>("descending"));
}

Variable write_searchsorted(const Export& op) {
  const Variable& values = op.input(1);
  const Variable lines = expand_dims(sort_keys(op.input(0)), -2);
  const Variable sought = expand_dims(flatten(sort_keys(values), op.input(0).rank() - 1), -1);
  return reshape(sum(cast(op.attribute<bool>("right") ? lines <= sought : lines < sought, int64), -1),
                 sizes_of(values));
}

Variables write_unique_inverse(const Export& op) {
  const Variable flat = reshape(op.input(0), -1);
  const Variable order = argsort(flat);
  const Variable sorted = gather(flat, order);
  const Variable earlier = slice(sorted, 0, -1);
  Variable differs = not_equal(earlier, slice(sorted, 1, ops::kToEnd));
  if (is_floating(op.dtype())) differs = logical_and(differs, logical_not(is_nan(earlier)));
  const Variable places = slice(cumsum(pad(cast(differs, int64), {1, 0})), 0, shape_of(flat));
  return {reshape(scatter(places, order, places), sizes_of(op.input(0))), max(pad(places + 1, {1, 0}))};
}

Variables write_unique(const Export& op) {
  const Variable places = reshape(op.input(1), -1);
  const Variable count = op.vector("count");
  const Variable firsts = segment_min(flat_positions(places), places, count);
  return {gather(reshape(op.input(0), -1), firsts), firsts, bincount(places, count)};
}

Variable write_roll(const Export& op) {
  if (op.input(0).shape().is_static() && ops::literal(op.attribute("shifts"))) return op.decomposed().front();
  const auto& axes = op.fixed<Sizes>("axes");
  const Variable shifts = broadcast_to(op.vector("shifts"), std::max<std::int64_t>(std::ssize(axes), 1));
  const auto rolled = [&](const Variable& x, std::int64_t entry, std::int64_t axis) {
    const Variable size = maximum(size_at(x, axis), 1);
    const Variable shift = mod(select(shifts, 0, entry), size);
    return gather(x, mod(arange(op.graph(), ops::size_along(x, axis)) - shift, size), axis);
  };
  Variable x = op.input(0);
  if (axes.empty()) return reshape(rolled(reshape(x, -1), 0, 0), sizes_of(x));
  for (std::size_t i = 0; i < axes.size(); ++i) x = rolled(x, static_cast<std::int64_t>(i), axes[i]);
  return x;
}

// ONNX lists (set, class, box) for the boxes that are kept, a set at a time.
Variable write_suppression(const Export& op) {
  const Variable& scores = op.input(1);
  const Variable rows = cast(merge_axes(scores, 0, scores.rank() - 1), float32);
  const Variable boxes = cast(merge_axes(op.input(0), 0, scores.rank() - 1), float32);
  const auto threshold = [&](std::size_t input) { return reshape(cast(op.input(input), float32), 1); };
  const Variable kept =
      op.onnx({.dtype = int64, .shape = {Dim::unknown(), 3}}, "NonMaxSuppression",
              {boxes, expand_dims(rows, 1), op.vector("limit"), clip(threshold(2), 0, 1), threshold(3)},
              {{"center_point_box", op.attribute<bool>("centers")}});
  const Variable sets = select(kept, 1, 0);
  const Variable firsts = cumsum(bincount(sets, ops::size_along(rows, 0)), 0, {.exclusive = true});
  const Variable places = sets * size_at(rows, 1) + flat_positions(sets) - gather(firsts, sets);
  const Variable none = reshape(full(op.graph(), int64, sizes_of(rows), -1), -1);
  return reshape(scatter(none, places, select(kept, 1, 2)), sizes_of(scores));
}

}  // namespace

Rules indexing_rules() {
  return {
      {"argsort", write_argsort},
      {"gather", write_gather},
      {"gather_elements", write_gather_elements},
      {"invert_permutation",
       +[](const Export& op) { return argsort(counted_from_front(op.input(0), size_at(op.input(0), -1))); }},
      {"non_max_suppression", write_suppression},
      {"nonzero", write_nonzero},
      {"one_hot", write_one_hot},
      {"ravel_index", write_ravel_index},
      {"roll", write_roll},
      {"scatter", write_scatter},
      {"scatter_add", write_scatter},
      {"scatter_add_elements", write_scatter},
      {"scatter_elements", write_scatter},
      {"searchsorted", write_searchsorted},
      {"top_k_indices", +[](const Export& op) { return ranked(op, op.vector("k"), !op.attribute<bool>("smallest")); }},
      {"unique", write_unique},
      {"unique_inverse", write_unique_inverse},
  };
}

}  // namespace dodiff::onnx_export
