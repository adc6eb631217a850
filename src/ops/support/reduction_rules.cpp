#include "ops/support/reduction_rules.hpp"

#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff::ops {

std::vector<AttributeDef> reduction_attributes() { return {{"axes", Sizes{}}, {"keep_dims", false}}; }

Sizes reduced_axes(const InferContext& op) {
  Sizes axes;
  for (const Dim axis : op.dims("axes")) axes.push_back(axis.size());
  const int rank = op.shape(0).rank();
  return axes.empty() ? iota(rank) : normalize_axes(axes, rank);
}

Shape reduced_shape(const InferContext& op) {
  const bool keep_dims = op.attribute<bool>("keep_dims");
  const Dims given = op.dims("axes");
  if (given.empty() && !keep_dims) return {};
  const Dims& input = op.shape(0).dims();
  if (!std::ranges::all_of(given, &Dim::is_static)) {
    if (given.size() > input.size()) fail("cannot reduce {} axes of {}", given.size(), op.describe(0));
    return Dims(input.size() - (keep_dims ? 0 : given.size()), Dim::unknown());
  }
  const Sizes axes = reduced_axes(op);
  Dims result;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (std::ranges::count(axes, static_cast<std::int64_t>(axis)) == 0) {
      result.push_back(input[axis]);
    } else if (keep_dims) {
      result.emplace_back(1);
    }
  }
  return result;
}

std::vector<Batched> batch_reduction(const BatchContext& op) {
  if (op.attribute("axes").kind() != AttributeKind::integers) return {};
  Variable x = op.batched_input(0);
  Attributes attributes = op.attributes();
  Sizes axes = op.attribute<Sizes>("axes");
  if (axes.empty()) {
    if (!x.shape().has_rank()) return {};
    // A batch of scalars is given an axis to reduce, since an empty list would take in the batch's.
    if (x.rank() == 1) {
      x = expand_dims(x, 1);
      attributes = with(attributes, {{"keep_dims", false}});
    }
    axes = iota(x.rank() - 1);
  }
  return {apply_op(op.op().name, {x}, with(attributes, {{"axes", behind_batch(axes)}}))};
}

std::optional<Attributes> permute_reduction(const InferContext& op, const Sizes& axes) {
  if (!op.attribute<bool>("keep_dims")) return std::nullopt;
  return with(op.attributes(), {{"axes", permuted(inverse_permutation(axes), reduced_axes(op))}});
}

void check_axis(const InferContext& op) {
  const Attribute& axis = op.attribute("axis");
  if (axis.kind() == AttributeKind::integer) require_axis(op.shape(0), axis.as<std::int64_t>());
}

Variable with_reduced_axes(const OpContext& op, const Variable& result) {
  const Attribute& axes = op.attribute("axes");
  return op.attribute<bool>("keep_dims") || axes == Attribute(Sizes{}) ? result : expand_dims(result, axes);
}

Variable terms_of(const Variable& x, const Variable& result) {
  if (x.shape().is_static() && result.shape().is_static()) {
    const std::int64_t terms = product(x.shape().sizes()) / std::max<std::int64_t>(product(result.shape().sizes()), 1);
    return x.graph().constant(Tensor::scalar(static_cast<double>(terms)));
  }
  return cast(element_count(x) / maximum(element_count(result), 1), float64);
}

Variable divide_by_count(const Variable& x, const Variable& count) {
  const Variable wide = widened(x);
  return cast(wide / cast(count, wide.dtype()), x.dtype());
}

Variable integer_mean(const Variable& x, const std::function<Variable(const Variable&)>& total, const Variable& counts,
                      const Variable& counts_at_x) {
  const DType dtype = x.dtype();
  if (size_of(dtype) < size_of(int64)) return cast(total(cast(x, int64)) / maximum(cast(counts, int64), 1), dtype);
  // The sum may not fit, so the quotients and the remainders are summed apart.
  const Variable divisor = maximum(cast(counts, dtype), 1);
  const Variable divisor_at_x = maximum(cast(counts_at_x, dtype), 1);
  const Variable remainders = total(mod(x, divisor_at_x));
  const Variable below = total(floor_divide(x, divisor_at_x)) + remainders / divisor;
  return below + cast(logical_and(below < 0, not_equal(mod(remainders, divisor), 0)), dtype);
}

Variable is_extreme(const Variable& x, const Variable& extreme) { return logical_or(equal(x, extreme), is_nan(x)); }

Variable centered(const Variable& x, const Integers& axes) {
  // The second mean is what rounding took from the first.
  const Variable roughly = x - stop_gradient(mean(x, axes, true));
  return roughly - mean(roughly, axes, true);
}

Variable inverse_root_mean_square(const Variable& x, const Integers& axes, double epsilon) {
  return reciprocal(apply_op("root_mean_square", {x}, {{"axes", axes}, {"keep_dims", true}, {"epsilon", epsilon}}));
}

ShiftedExponentials shifted_exponentials(const Variable& x, const Integers& axes) {
  const Variable largest = stop_gradient(max(x, axes, true));
  const Variable shifted = x - where(is_finite(largest), largest, 0);
  const Variable terms = exp(shifted);
  const Variable masked = equal(largest, -std::numeric_limits<double>::infinity());
  return {largest, shifted, terms, where(masked, 1, sum(terms, axes, true))};
}

}  // namespace dodiff::ops
