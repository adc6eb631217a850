#include "dodiff/ops/conditions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/exact_value.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"

namespace dodiff::ops {
namespace {

// Greater than any position.
constexpr std::int64_t kNowhere = std::numeric_limits<std::int64_t>::max();

// Compares integers with any number, exactly.
Variable compared_whole(const std::string& comparison, const Variable& x, Scalar value) {
  const auto real = Tensor::full(float64, {}, value).item<double>();
  // Rounding to a double moves no integer past a number this small.
  if (!(std::abs(real) >= 0x1p53)) return apply_operands(comparison, {cast(x, float64), real});
  const Tensor whole = Tensor::full(x.dtype(), {}, value);
  const double end = x.dtype() == uint64 ? 0x1p64 : 0x1p63;
  const bool is_held = whole.item<double>() == real && (value.dtype() != float64 || real < end);
  if (is_held) return apply_op(comparison, {x, x.graph().constant(whole)});
  return apply_operands(comparison, {cast(x, float64), real * std::numeric_limits<double>::infinity()});
}

Variable matches(const BuildContext& op) {
  const std::vector<std::string> tests{"is_nan", "is_inf", "is_finite"};
  const std::vector<std::string> comparisons{"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"};
  const auto& condition = op.attribute<std::string>("condition");
  const Variable& x = op.input(0);
  if (std::ranges::count(tests, condition) > 0)
    return apply_op(condition, {is_floating(x.dtype()) ? x : cast(x, float64)});
  const bool absolute = condition.starts_with("abs_");
  const std::string comparison = condition.substr(absolute ? 4 : 0);
  if (std::ranges::count(comparisons, comparison) == 0) {
    fail(R"("condition" is "{}", but must be {}, or {} with or without "abs_" in front)", condition, join(tests),
         join(comparisons));
  }
  const Scalar value = value_of(op.attribute("value"));
  if (is_floating(x.dtype()))
    return apply_operands(comparison, {absolute ? abs(x) : x, Tensor::full(float64, {}, value).item<double>()});
  // The absolute value of the least int64 fits only in a uint64.
  const Variable whole = x.dtype() == uint64 ? x : cast(x, int64);
  return compared_whole(comparison, absolute ? cast(abs(whole), uint64) : whole, value);
}

Variable count_true(const BuildContext& op, const Variable& mask) {
  return count_nonzero(mask, op.attribute("axes"), op.attribute<bool>("keep_dims"));
}

Variable is_zero(const Variable& x) { return logical_not(cast(x, boolean)); }

Variable decompose_first_index(const BuildContext& op) {
  const int axis = axis_attribute(op, op.input(0));
  const Variable first =
      min(where(op.input(0), positions_along(op.input(0), axis), kNowhere), axis, op.attribute<bool>("keep_dims"));
  return where(first < kNowhere, first, -1);
}

Variable decompose_last_index(const BuildContext& op) {
  const int axis = axis_attribute(op, op.input(0));
  return maximum(max(where(op.input(0), positions_along(op.input(0), axis), -1), axis, op.attribute<bool>("keep_dims")),
                 -1);
}

Variable decompose_is_max(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Integers axes = op.attribute("axes");
  const Variable is_greatest = logical_or(equal(x, max(x, axes, true)), not_equal(x, x));
  const Variable positions = flat_positions(x);
  return equal(positions, min(where(is_greatest, positions, kNowhere), axes, true));
}

Variable all_neighbours(std::string_view comparison, const Variable& x) {
  const Variable flat = reshape(x, -1);
  return all(apply_op(comparison, {slice(flat, 0, -1), slice(flat, 1, kToEnd)}));
}

}  // namespace

void add_condition_ops(OpDefs& all) {
  constexpr Trait kStepped = Trait::not_differentiable | Trait::any_dtype;
  const AttributeDef axes{"axes", Sizes{}};
  const AttributeDef keep_dims{"keep_dims", false};
  add_composite(all,
                {"count_zero", "How many elements along some axes are zero, as int64.", "", "", {"SDMath.countZero"}},
                {.attributes = {axes, keep_dims}, .gives = int64, .traits = kStepped},
                [](const BuildContext& op) { return count_true(op, is_zero(op.input(0))); });
  add_composite(all,
                {"zero_fraction",
                 "The share of the elements along some axes that are zero, as float32.",
                 "",
                 "",
                 {"SDMath.zeroFraction"}},
                {.attributes = {axes, keep_dims}, .gives = float32, .traits = kStepped}, [](const BuildContext& op) {
                  return apply_op("mean", {cast(is_zero(op.input(0)), float32)}, op.attributes());
                });

  const AttributeDef condition{"condition", AttributeKind::text};
  const AttributeDef value{"value", 0.0};
  add_composite(
      all,
      {"match_condition",
       R"(Whether each element meets a `condition` such as "less" or "abs_greater" against `value`, or "is_nan".)",
       "",
       "",
       {"SDBaseOps.matchCondition"}},
      {.attributes = {condition, value}, .gives = boolean, .traits = kStepped}, matches);
  add_composite(all,
                {"match_condition_count",
                 "How many elements along some axes meet the condition of match_condition, as int64.",
                 "",
                 "",
                 {"SDBaseOps.matchConditionCount"}},
                {.attributes = {condition, value, axes, keep_dims}, .gives = int64, .traits = kStepped},
                [](const BuildContext& op) { return count_true(op, matches(op)); });

  const Signature finding{
      .attributes = {{"axis", -1}, keep_dims}, .takes = Takes::booleans, .gives = int64, .traits = kStepped};
  add_composite(all,
                {"first_index",
                 "The position of a mask's first true element along an axis, or -1.",
                 "",
                 "",
                 {"SDMath.firstIndex"}},
                finding, decompose_first_index);
  add_composite(
      all,
      {"last_index", "The position of a mask's last true element along an axis, or -1.", "", "", {"SDMath.lastIndex"}},
      finding, decompose_last_index);
  add_composite(
      all,
      {"is_max", "True at the first greatest element along some axes, and false elsewhere.", "", "", {"SDMath.isMax"}},
      {.attributes = {axes}, .takes = Takes::numbers, .gives = boolean, .traits = kStepped}, decompose_is_max);

  const Signature ordered{.gives = boolean, .traits = kStepped};
  add_composite(all,
                {"is_non_decreasing",
                 "Whether each element, in row-major order, is at least the one before it.",
                 "",
                 "",
                 {"SDMath.isNonDecreasing"}},
                ordered, [](const BuildContext& op) { return all_neighbours("less_equal", op.input(0)); });
  add_composite(all,
                {"is_strictly_increasing",
                 "Whether each element, in row-major order, is above the one before it.",
                 "",
                 "",
                 {"SDMath.isStrictlyIncreasing"}},
                ordered, [](const BuildContext& op) { return all_neighbours("less", op.input(0)); });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable count_nonzero(const Input& x, const Integers& axes, Flag keep_dims) {
  return apply_op("count_nonzero", {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}
Variable count_zero(const Input& x, const Integers& axes, Flag keep_dims) {
  return apply_op("count_zero", {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}
Variable zero_fraction(const Input& x, const Integers& axes, Flag keep_dims) {
  return apply_op("zero_fraction", {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}

Variable match_condition(const Input& x, std::string_view condition, Scalar value) {
  return apply_op("match_condition", {x}, {{"condition", std::string(condition)}, {"value", value_attribute(value)}});
}
Variable match_condition_count(const Input& x, std::string_view condition, Scalar value, const Integers& axes,
                               Flag keep_dims) {
  return apply_op("match_condition_count", {x},
                  {{"condition", std::string(condition)},
                   {"value", value_attribute(value)},
                   {"axes", axes},
                   {"keep_dims", keep_dims}});
}

Variable first_index(const Input& mask, Integer axis, Flag keep_dims) {
  return apply_op("first_index", {mask}, {{"axis", axis}, {"keep_dims", keep_dims}});
}
Variable last_index(const Input& mask, Integer axis, Flag keep_dims) {
  return apply_op("last_index", {mask}, {{"axis", axis}, {"keep_dims", keep_dims}});
}
Variable is_max(const Input& x, const Integers& axes) { return apply_op("is_max", {x}, {{"axes", axes}}); }
Variable is_non_decreasing(const Input& x) { return apply_op("is_non_decreasing", {x}); }
Variable is_strictly_increasing(const Input& x) { return apply_op("is_strictly_increasing", {x}); }

}  // namespace dodiff
