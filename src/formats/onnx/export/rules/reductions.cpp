// Ops that combine elements along axes.
#include "dodiff/ops/reductions.hpp"

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rule.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::onnx_export {
namespace {

// x has a carrier's type. With no axes, ONNX too reduces all.
Variable reduced(const Export& op, const Variable& x) {
  Variables inputs{x};
  if (ops::length_of(op.attribute("axes")) != 0) {
    // ONNX Runtime passes over a negative axis of an empty tensor.
    const Variable axes = op.vector("axes");
    inputs.push_back(where(axes < 0, axes + shape_of(shape_of(x)), axes));
  }
  return op.onnx({.dtype = x.dtype(), .shape = op.result().shape}, op.op().onnx_name, inputs,
                 {{"keepdims", op.attribute<bool>("keep_dims")}});
}

Variable write_total(const Export& op) {
  return cast(reduced(op, cast(op.input(0), carrier_of(op.dtype()))), op.dtype());
}

Variable write_mean(const Export& op) {
  const Shape shape = op.input(0).shape();
  const bool is_empty = shape.has_rank() && shape.element_count() == 0;
  return is_floating(op.dtype()) && !is_empty ? write_total(op) : op.decomposed().front();
}

Variable write_extreme_reduction(const Export& op) {
  const Variable result = cast(reduced(op, comparable(op.input(0))), op.dtype());
  return op.dtype() == uint64 ? result + (std::uint64_t{1} << 63U) : result;
}

Variable count_of(const Export& op, const Variable& mask) {
  return apply_op("sum", {cast(mask, int64)}, op.attributes());
}

// Dividing by the greatest element keeps the squares in range.
Variable write_norm2(const Export& op) {
  const Variable& x = op.input(0);
  const auto unit = [&](bool keep_dims) {
    const Variable greatest = max(abs(x), op.attribute("axes"), keep_dims);
    return where(logical_and(greatest > 0, is_finite(greatest)), greatest, 1);
  };
  return sqrt(apply_op("sum", {square(x / unit(true))}, op.attributes())) * unit(op.attribute<bool>("keep_dims"));
}

// The first NaN wins.
Variable write_position(const Export& op) {
  const Variable& x = op.input(0);
  const Attributes attributes{{"axis", op.fixed<std::int64_t>("axis")}, {"keepdims", op.attribute<bool>("keep_dims")}};
  Variable position = op.onnx(op.op().onnx_name, {comparable(x)}, attributes);
  if (!is_floating(x.dtype())) return position;
  const Variable marks = cast(is_nan(x), int32);
  const Variable has_nan = max(marks, op.attribute<std::int64_t>("axis"), op.attribute<bool>("keep_dims")) > 0;
  return where(has_nan, op.onnx("ArgMax", {marks}, attributes), position);
}

Variable write_cumsum(const Export& op) {
  const DType carrier = carrier_of(op.dtype());
  const Variable sums =
      op.onnx({.dtype = carrier, .shape = op.result().shape}, "CumSum",
              {cast(op.input(0), carrier), reshape(op.vector("axis"), {})},
              {{"exclusive", op.attribute<bool>("exclusive")}, {"reverse", op.attribute<bool>("reverse")}});
  return cast(sums, op.dtype());
}

// A loop along the axis that gives the carry before each step, or after it.
Variable running(const Export& op, double initial, bool exclusive,
                 Variable (*advance)(const Variable&, const Variables&)) {
  const auto axis = op.fixed<std::int64_t>("axis");
  Variables sequences;
  for (const Variable& input : op.inputs()) sequences.push_back(move_axis(input, axis, 0));
  const ScanBody step = [&](const Variables& carries, const Variables& slices) {
    const Variable next = advance(carries.front(), slices);
    return ScanResult{.carries = {next}, .outputs = {exclusive ? carries.front() : next}};
  };
  const Variable sizes = shape_of(sequences.front());
  const Variable start = full(op.graph(), op.dtype(), slice(sizes, 1, ops::kToEnd), initial);
  const Variable steps = scan(step, {start}, sequences, {.reverse = op.attribute<bool>("reverse")}).outputs.front();
  return move_axis(reshape(steps, sizes), 0, axis);
}

Variable write_cumprod(const Export& op) {
  return running(op, 1, op.attribute<bool>("exclusive"),
                 [](const Variable& carry, const Variables& slices) { return carry * slices[0]; });
}

Variable write_recurrence(const Export& op) {
  return running(op, 0, true,
                 [](const Variable& carry, const Variables& slices) { return chain(slices[0], carry) + slices[1]; });
}

}  // namespace

Rules reduction_rules() {
  return {
      {"all", +[](const Export& op) { return equal(count_of(op, logical_not(op.input(0))), 0); }},
      {"any", +[](const Export& op) { return count_of(op, op.input(0)) > 0; }},
      {"argmax", write_position},
      {"argmin", write_position},
      {"cumprod", write_cumprod},
      {"cumsum", write_cumsum},
      {"linear_recurrence", write_recurrence},
      {"max", write_extreme_reduction},
      {"mean", write_mean},
      {"min", write_extreme_reduction},
      {"norm2", write_norm2},
      {"prod", write_total},
      {"sum", write_total},
  };
}

}  // namespace dodiff::onnx_export
