#include "dodiff/ops/interp.hpp"

#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

std::optional<double> optional_real(const OpContext& op, std::string_view name) {
  const auto& given = op.attribute<std::vector<double>>(name);
  if (given.size() > 1) fail("\"{}\" must be one number, not {}", name, given.size());
  return given.empty() ? std::nullopt : std::optional(given.front());
}

// Sorts the table within one period, and repeats each end beyond the other.
void wrap_table(Variable& knots, Variable& values, double period) {
  const Variable phases = mod(knots, period);
  const Variable order = argsort(phases);
  const Size count(knots, 0);
  const auto wrapped = [&](const Variable& x, double shift) {
    const Variable sorted = gather(x, order);
    return concatenate({sliced(sorted, 0, count - 1, count) - shift, sorted, sliced(sorted, 0, 0, 1) + shift});
  };
  knots = wrapped(phases, period);
  values = wrapped(values, 0);
}

Variable decompose_interp(const BuildContext& op) {
  Variable x = op.input(0);
  Variable knots = op.input(1);
  Variable values = op.input(2);
  expect_rank("the knots", knots, 1, 1);
  expect_shape("the values", values, knots.shape());
  if (knots.dtype() != x.dtype() || values.dtype() != x.dtype())
    fail("{}, {} and {} must have the same type; cast them", x, knots, values);
  if (Size(knots, 0).is(0)) fail("there must be at least one knot");
  const std::optional<double> period = optional_real(op, "period");
  if (period) {
    if (!(*period > 0) || std::isinf(*period)) fail("the period must be positive and finite, not {}", *period);
    x = mod(x, *period);
    wrap_table(knots, values, *period);
  }
  const Size count(knots, 0);
  // The reshape checks a length that is not yet known.
  if (!provably_equal(values.shape(), knots.shape())) values = reshaped(values, {count});
  const Variable is_ordered = sliced(knots, 0, 0, count - 1) <= sliced(knots, 0, 1, count);
  knots = ensured(knots, is_ordered, "the knots must not decrease or be NaN");

  // The line starts from the last knot up to x, so that it is exact at every knot.
  const Variable last = (count - 1).scalar(op.graph());
  const Variable passed = searchsorted(knots, x, {.right = true});
  const Variable anchor = maximum(passed - 1, 0);
  const Variable end = minimum(anchor + 1, last);
  const Variable start = maximum(end - 1, 0);
  const Variable width = gather(knots, end) - gather(knots, start);
  const Variable distance = x - gather(knots, anchor);
  const Variable is_below = equal(passed, 0);
  const Variable is_above = x > gather(knots, last);
  const Variable is_flat = logical_or(logical_or(is_below, is_above), equal(width, 0));
  const Variable fraction = where(is_flat, 0, distance / width);
  Variable result = gather(values, anchor) + chain(fraction, gather(values, end) - gather(values, start));

  if (const auto left = optional_real(op, "left"); left && !period) result = where(is_below, *left, result);
  if (const auto right = optional_real(op, "right"); right && !period) result = where(is_above, *right, result);
  return where(is_nan(x), x, result);
}

}  // namespace

void add_interp_ops(OpDefs& all) {
  const std::vector<double> none;
  add_composite(all, {"interp", "The piecewise linear function that has the given values at rising knots, at each x."},
                {.inputs = 3, .attributes = {{"left", none}, {"right", none}, {"period", none}}, .takes = Takes::reals},
                decompose_interp);
}

}  // namespace ops

Variable interp(const Input& x, const Input& knots, const Input& values, const InterpOptions& options) {
  Attributes attributes;
  if (options.left) attributes.emplace("left", *options.left);
  if (options.right) attributes.emplace("right", *options.right);
  if (options.period) attributes.emplace("period", *options.period);
  return apply_op("interp", {x, knots, values}, attributes);
}

}  // namespace dodiff
