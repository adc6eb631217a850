// Ops that rearrange, cut and extend tensors.
#include <algorithm>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rule.hpp"
#include "formats/onnx/export/writer.hpp"
#include "formats/onnx/model.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::length_of;
using ops::literal;

Variable first_input(const Export& op) { return op.input(0); }

// Other readers see an Identity, and an import sees the note.
Variable write_stop_gradient(const Export& op) {
  if (!is_floating(op.dtype())) return op.input(0);
  Variable result = op.onnx("Identity", op.inputs());
  op.writer().annotate(onnx::kStopGradientNote);
  return result;
}

// ONNX has no assertion, but runtimes refuse an index that is out of range. Integers may be sizes, which a reader has
// to follow, so they pass unchecked.
Variable write_ensure(const Export& op) {
  if (!is_floating(op.dtype())) return op.input(0);
  const Variable one = op.graph().constant(Tensor::full(op.dtype(), {1}, 1));
  return op.input(0) * gather(one, cast(logical_not(all(op.input(1))), int64));
}

// Without allowzero, which not every runtime has, a size of 0 copies the input's.
Variable write_reshape(const Export& op) {
  const std::optional<Sizes> shape = literal(op.attribute("shape"));
  const bool may_be_empty = !shape || std::ranges::count(*shape, 0) > 0;
  return op.onnx("Reshape", {op.input(0), op.vector("shape")},
                 may_be_empty ? Attributes{{"allowzero", 1}} : Attributes());
}

Variable write_with_axes(const Export& op) {
  if (length_of(op.attribute("axes")) == 0) return op.input(0);
  return op.onnx(op.op().onnx_name, {op.input(0), op.vector("axes")});
}

// An order that comes from a variable is followed by each element's position.
Variable transposed_by_positions(const Export& op) {
  const Variable sizes = shape_of(op.input(0));
  const ops::SizeList axes = ops::listed_sizes(op.graph(), op.attribute("axes"));
  const Variable strides = apply_op("cumprod", {sizes}, {{"exclusive", true}, {"reverse", true}});
  Variable places = op.constant(int64, 0);
  for (const ops::Size& axis : axes) {
    const Variable which = axis.scalar(op.graph());
    places = expand_dims(places, -1) + arange(op.graph(), gather(sizes, which)) * gather(strides, which);
  }
  return gather(reshape(op.input(0), -1), places);
}

Variable write_transpose(const Export& op) {
  const std::optional<Sizes> axes = literal(op.attribute("axes"));
  if (!axes) return transposed_by_positions(op);
  if (axes->empty()) return op.onnx("Transpose", op.inputs());
  const Sizes order = normalize_axes(*axes, static_cast<int>(axes->size()));
  return order == iota(std::ssize(order)) ? op.input(0) : op.onnx("Transpose", op.inputs(), {{"perm", order}});
}

Variable write_broadcast(const Export& op) {
  const Variables inputs{op.input(0), op.vector("shape")};
  return op.dtype() == bfloat16 ? op.carried("Expand", inputs) : op.onnx("Expand", inputs);
}

// A slice's attributes as vectors, with their defaults filled in.
struct Bounds {
  explicit Bounds(const Export& op)
      : starts(op.vector("starts")),
        stops(op.vector("stops")),
        axes(length_of(op.attribute("axes")) == 0 ? arange(op.graph(), ops::sizes_of(starts)) : op.vector("axes")),
        steps(length_of(op.attribute("steps")) == 0 ? ones_like(starts) : op.vector("steps")) {}

  Variable starts;
  Variable stops;
  Variable axes;
  Variable steps;
};

Variable write_slice(const Export& op) {
  const Variable& x = op.input(0);
  if (length_of(op.attribute("starts")) == 0) return x;
  Bounds bounds(op);
  const std::optional<Sizes> steps = literal(op.attribute("steps"));
  if (!steps || std::ranges::any_of(*steps, [](std::int64_t step) { return step < 0; })) {
    // Going backwards, ONNX takes one element from a start before the axis, and reads the greatest end as the least.
    const Variable sizes = gather(shape_of(x), bounds.axes);
    const Variable is_empty = logical_and(bounds.steps < 0, logical_or(bounds.starts < -sizes, bounds.stops >= sizes));
    bounds.starts = where(is_empty, 0, bounds.starts);
    bounds.stops = where(is_empty, 0, bounds.stops);
  }
  return op.onnx("Slice", {x, bounds.starts, bounds.stops, bounds.axes, bounds.steps});
}

// ONNX's Pad of `axes`, or of all.
Variable padded(const Export& op, const Variable& x, const Variable& pads, const Variable& axes, const Shape& shape) {
  const DType carrier = carrier_of(x.dtype());
  Variables inputs{cast(x, carrier), pads};
  if (axes.defined() && x.shape().has_rank()) {
    // ONNX Runtime overlooks the axes when it moves a transpose past a Pad.
    const Variable chosen = equal(expand_dims(mod(axes, x.rank()), 1), arange(op.graph(), x.rank()));
    inputs[1] = reshape(sum(where(chosen, reshape(pads, {2, -1, 1}), 0), 1), 2 * x.rank());
  } else if (axes.defined()) {
    inputs.insert(inputs.end(), {Variable(), axes});
  }
  return cast(op.onnx({.dtype = carrier, .shape = shape}, "Pad", inputs), x.dtype());
}

Variable write_pad(const Export& op) {
  if (length_of(op.attribute("pads")) == 0) return op.input(0);
  return padded(op, op.input(0), op.vector("pads"), {}, op.result().shape);
}

Variable write_slice_bp(const Export& op) {
  Variable x = op.input(0);
  if (length_of(op.attribute("starts")) == 0) return x;
  const Bounds bounds(op);
  const Variable sizes = gather(op.vector("shape"), bounds.axes);
  const std::optional<Sizes> steps = literal(op.attribute("steps"));
  if (steps && std::ranges::count(*steps, 1) == std::ssize(*steps)) {
    const Variable spare = sizes - gather(shape_of(x), bounds.axes);
    const Variable before = clip(where(bounds.starts < 0, bounds.starts + sizes, bounds.starts), 0, spare);
    return padded(op, x, concatenate({before, spare - before}), bounds.axes, op.result().shape);
  }
  for (const std::int64_t i : iota(bounds.starts.shape()[0].size())) {
    const auto entry = [i](const Variable& vector) { return slice(vector, i, i + 1); };
    const Variable axis = select(bounds.axes, 0, i);
    const Variable places =
        slice(arange(op.graph(), entry(sizes)), entry(bounds.starts), entry(bounds.stops), 0, entry(bounds.steps));
    // Each position reads its element, or else a zero that is put in front.
    const Variable sources =
        scatter(full(op.graph(), int64, entry(sizes), 0), places, arange(op.graph(), shape_of(places)) + 1);
    const Variable with_zero = padded(op, x, op.constant({1, 0}), entry(bounds.axes), Shape::unknown_rank());
    x = apply_op("gather", {with_zero, sources}, {{"axis", axis}});
  }
  return x;
}

// Whether a named size is 1, and so was broadcast, shows only when the graph runs.
Variable write_sum_to(const Export& op) {
  const Variable& x = op.input(0);
  const Shape from = x.shape();
  const Shape& to = op.result().shape;
  if (provably_equal(from, to)) return x;
  if (from.is_static() && literal(op.attribute("shape"))) return op.decomposed().front();
  const Variable shape = op.vector("shape");
  if (from.has_rank() && to.has_rank()) {
    Sizes axes;
    bool is_settled = true;
    for (int axis = -from.rank(); axis < 0; ++axis) {
      const Dim size = axis < -to.rank() ? Dim(1) : to[axis];
      if (size == 1) axes.push_back(axis + from.rank());
      is_settled = is_settled && (size.is_static() || provably_equal(size, from[axis]));
    }
    if (is_settled) return reshape(axes.empty() ? x : sum(x, axes, true), shape);
  }
  // One more axis keeps the list from being empty, which would mean all.
  const Variable wide = expand_dims(x, 0);
  const Variable leading = full(op.graph(), int64, shape_of(shape_of(wide)) - shape_of(shape), 1);
  return reshape(sum(wide, reshape(nonzero(equal(concatenate({leading, shape}), 1)), -1), true), shape);
}

Variable write_arange(const Export& op) {
  return op.onnx("Range", {op.constant(int64, 0), reshape(op.vector("count"), {}), op.constant(int64, 1)});
}

}  // namespace

Rules shape_rules() {
  return {
      "shape_of",
      {"after", first_input},
      {"arange", write_arange},
      {"broadcast_to", write_broadcast},
      {"concatenate",
       +[](const Export& op) { return op.onnx("Concat", op.inputs(), {{"axis", op.fixed<std::int64_t>("axis")}}); }},
      {"ensure", write_ensure},
      {"expand_dims", write_with_axes},
      {"identity", first_input},
      {"integers", +[](const Export& op) { return op.vector("values"); }},
      {"pad", write_pad},
      {"print", first_input},
      {"reshape", write_reshape},
      {"slice", write_slice},
      {"slice_bp", write_slice_bp},
      {"squeeze", write_with_axes},
      {"stop_gradient", write_stop_gradient},
      {"sum_to", write_sum_to},
      {"transpose", write_transpose},
  };
}

}  // namespace dodiff::onnx_export
