#include "dodiff/ops/segments.hpp"

#include <limits>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "dodiff/ops/tiling.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"

namespace dodiff::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_ids(const Variable& x, const Variable& ids) {
  const Dims dims = x.shape().dims();
  if (ids.rank() > x.rank() || provably_different(Dims(dims.begin(), dims.begin() + ids.rank()), ids.shape())) {
    fail("the ids {} must have the shape of the leading axes of {}", ids, x);
  }
}

// A scatter would count a negative id from the end, and so take a label that is meant to be ignored for the last one.
Variable not_negative_ids(const Variable& ids) {
  const Variable wide = as_int64(ids);
  return ensured(wide, wide >= 0, "an id is negative", ErrorKind::out_of_range);
}

// One more than the greatest id.
Variable count_for(const Variable& ids) { return maximum(max(as_int64(ids)), -1) + 1; }

Variable combined(const Variable& x, const Variable& ids, const Integers& count, ScatterMode mode, double empty) {
  check_ids(x, ids);
  const Integers shape = joined(x.graph(), count, sizes_between(x, ids.rank()));
  return scatter(full(x.graph(), x.dtype(), shape, empty), not_negative_ids(ids), x, 0, mode);
}

Variable combined(const BuildContext& op, ScatterMode mode, double empty) {
  return combined(op.input(0), op.input(1), op.attribute("count"), mode, empty);
}

// The segments' lengths, made to broadcast against `totals`.
Variable lengths_like(const BuildContext& op, const Variable& totals) {
  return lying_along(cast(bincount(op.input(1), Integers(op.attribute("count"))), totals.dtype()), 0, totals.rank());
}

// Unlike scatter's rule, this gives no share to the infinity that a segment starts from.
Gradients share_within_segments(const DiffContext& op) {
  const Variable& x = op.input(0);
  const Variable& ids = op.input(1);
  const Variable wins = is_extreme(x, gather(op.output(), ids));
  const DType counting = computing_type(x.dtype());
  const Variable winners = scatter_add(full(op.graph(), counting, sizes_of(op.output()), 0), ids, cast(wins, counting));
  return {where(wins, gather(divide_by_count(op.gradient(), maximum(winners, 1)), ids), 0)};
}

Variable decompose_mean(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable& ids = op.input(1);
  const auto total = [&](const Variable& terms) {
    return combined(terms, ids, op.attribute("count"), ScatterMode::add, 0);
  };
  const Variable totals = total(x);
  if (is_floating(x.dtype())) {
    const Variable lengths = lengths_like(op, totals);
    return where(lengths > 0, totals / maximum(lengths, 1), std::numeric_limits<double>::quiet_NaN());
  }
  const Variable lengths = lying_along(bincount(ids, Integers(op.attribute("count"))), 0, totals.rank());
  return integer_mean(x, total, lengths, gather(lengths, ids));
}

Variable decompose_confusion_matrix(const BuildContext& op) {
  const Variable classes = as_variable(op.graph(), op.attribute("classes"));
  const Variable pairs = stack({not_negative_ids(op.input(0)), not_negative_ids(op.input(1))}, -1);
  const Variable weights = op.inputs().size() == 3 ? broadcast_to(op.input(2), sizes_of(op.input(0)))
                                                   : full(op.graph(), int64, sizes_of(op.input(0)), 1);
  return scatter_nd(full(op.graph(), weights.dtype(), concatenate({classes, classes}), 0), pairs, weights,
                    ScatterMode::add);
}

// A shape rule sees at most kMaxContents sizes that come from a variable, so more are cut in several turns.
Variables split_into_many(Variable x, const Variable& sizes, std::int64_t count) {
  if (count <= kMaxContents) return split_sizes(x, sizes);
  Variables parts;
  for (std::int64_t first = 0; first < count; first += kMaxContents) {
    const Variable some = slice(sizes, first, first + kMaxContents);
    const Variable end = sum(some);
    for (const Variable& part : split_sizes(slice(x, 0, end), some)) parts.push_back(part);
    x = slice(x, end, kToEnd);
  }
  return parts;
}

Variables decompose_partition(const BuildContext& op) {
  const std::size_t count = result_count(op);
  check_ids(op.input(0), op.input(1));
  const Variable ids = gather(arange(op.graph(), count), reshape(not_negative_ids(op.input(1)), -1));
  const Variable grouped = gather(merge_axes(op.input(0), 0, op.input(1).rank()), argsort(ids));
  return split_into_many(grouped, bincount(ids, count), static_cast<std::int64_t>(count));
}

Variable decompose_stitch(const BuildContext& op) {
  const std::size_t count = op.inputs().size() / 2;
  if (op.inputs().size() % 2 != 0)
    fail("it takes as many parts as lists of indices, but has {} inputs", op.inputs().size());
  Variables indices;
  Variables parts;
  for (std::size_t i = 0; i < count; ++i) {
    check_ids(op.input(count + i), op.input(i));
    indices.push_back(reshape(as_int64(op.input(i)), -1));
    parts.push_back(merge_axes(op.input(count + i), 0, op.input(i).rank()));
  }
  const Variable ids = concatenate(indices);
  return combined(concatenate(parts), ids, count_for(ids), ScatterMode::replace, 0);
}

// Adds a node whose last input is the ids.
Variable apply_counted(std::string_view op, const Variables& inputs, const std::optional<Integers>& count) {
  if (count) return apply_op(op, inputs, {{"count", *count}});
  if (!is_integer(inputs.back().dtype())) fail("{}: the ids {} must have an integer type", op, inputs.back());
  Transaction transaction(Access::graph_of(inputs.back()));
  Variable result = apply_op(op, inputs, {{"count", count_for(inputs.back())}});
  transaction.commit();
  return result;
}

}  // namespace

void add_segment_ops(OpDefs& all) {
  const AttributeDef count{"count", AttributeKind::integer};
  const Signature segments{.inputs = 2, .attributes = {count}, .takes = Takes::numbers};
  add_composite(all,
                {"segment_sum",
                 "For each of `count` ids, the sum of the slices that have it.",
                 "",
                 "UnsortedSegmentSum",
                 {"SDBaseOps.segmentSum", "SDBaseOps.unsortedSegmentSum"}},
                segments, [](const BuildContext& op) { return combined(op, ScatterMode::add, 0); });
  all.back().other_tensorflow_names = {"SegmentSum"};
  add_composite(all,
                {"segment_mean",
                 "For each of `count` ids, the mean of the slices that have it, or NaN if none has.",
                 "",
                 "",
                 {"SDBaseOps.segmentMean", "SDBaseOps.unsortedSegmentMean"}},
                segments, decompose_mean);
  add_composite(all,
                {"segment_prod",
                 "For each of `count` ids, the product of the slices that have it.",
                 "",
                 "",
                 {"SDBaseOps.segmentProd", "SDBaseOps.unsortedSegmentProd"}},
                segments, [](const BuildContext& op) { return combined(op, ScatterMode::multiply, 1); });
  add_composite(all,
                {"segment_max",
                 "For each of `count` ids, the maximum of the slices that have it, or -inf if none has.",
                 "",
                 "",
                 {"SDBaseOps.segmentMax", "SDBaseOps.unsortedSegmentMax"}},
                segments, [](const BuildContext& op) { return combined(op, ScatterMode::max, -kInfinity); });
  all.back().doDiff = share_within_segments;
  add_composite(all,
                {"segment_min",
                 "For each of `count` ids, the minimum of the slices that have it, or inf if none has.",
                 "",
                 "",
                 {"SDBaseOps.segmentMin", "SDBaseOps.unsortedSegmentMin"}},
                segments, [](const BuildContext& op) { return combined(op, ScatterMode::min, kInfinity); });
  all.back().doDiff = share_within_segments;
  add_composite(all,
                {"segment_sqrt_n",
                 "For each of `count` ids, the sum of the slices that have it over the square root of their number.",
                 "",
                 "",
                 {"SDBaseOps.unsortedSegmentSqrtN"}},
                {.inputs = 2, .attributes = {count}, .takes = Takes::reals}, [](const BuildContext& op) {
                  const Variable totals = combined(op, ScatterMode::add, 0);
                  return totals / sqrt(maximum(lengths_like(op, totals), 1));
                });

  add_composite(
      all, {"bincount", "How often each of `count` ids occurs, as int64."},
      {.attributes = {count}, .gives = int64, .traits = Trait::not_differentiable}, [](const BuildContext& op) {
        const Variable ones = full(op.graph(), int64, sizes_of(op.input(0)), 1);
        return scatter_add(full(op.graph(), int64, op.attribute("count"), 0), not_negative_ids(op.input(0)), ones);
      });
  add_composite(all,
                {"confusion_matrix",
                 "Given labels, predictions and any weights: how often each label (row) has each prediction (column).",
                 "",
                 "",
                 {"SDMath.confusionMatrix"}},
                {.inputs = {2, 3}, .attributes = {{"classes", AttributeKind::integer}}}, decompose_confusion_matrix)
      .dtypes = [](const InferContext& op) { return std::vector{op.input_count() == 3 ? op.dtype(2) : int64}; };

  add_composite(all,
                {"dynamic_partition",
                 "`count` tensors, of which number i holds the slices whose id is i.",
                 "",
                 "",
                 {"SDBaseOps.dynamicPartition"}},
                {.inputs = 2, .outputs = {1, Arity::kAny}, .attributes = {count}, .traits = Trait::any_dtype},
                decompose_partition)
      .dtypes = counted_dtypes;
  add_composite(all,
                {"dynamic_stitch",
                 "Given n lists of indices and then n parts: one tensor with each part's slices at its indices.",
                 "",
                 "",
                 {"SDBaseOps.dynamicStitch"}},
                {.inputs = {2, Arity::kAny}, .traits = Trait::any_dtype}, decompose_stitch)
      .dtypes = [](const InferContext& op) { return std::vector{op.dtype(op.input_count() - 1)}; };
}

}  // namespace dodiff::ops

namespace dodiff {

Variable segment_sum(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_sum", {x, ids}, count);
}
Variable segment_mean(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_mean", {x, ids}, count);
}
Variable segment_prod(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_prod", {x, ids}, count);
}
Variable segment_max(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_max", {x, ids}, count);
}
Variable segment_min(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_min", {x, ids}, count);
}
Variable segment_sqrt_n(const Input& x, const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("segment_sqrt_n", {x, ids}, count);
}
Variable bincount(const Input& ids, const std::optional<Integers>& count) {
  return ops::apply_counted("bincount", {ids}, count);
}

Variable confusion_matrix(const Input& labels, const Input& predictions, const Integers& classes,
                          const Variable& weights) {
  Variables inputs{labels, predictions};
  if (weights.defined()) inputs.push_back(weights);
  return apply_op("confusion_matrix", inputs, {{"classes", classes}});
}

Variables dynamic_partition(const Input& x, const Input& ids, Integer count) {
  return add_node(x.graph(), "dynamic_partition", {x, ids}, {{"count", count}});
}

Variable dynamic_stitch(const Variables& indices, const Variables& parts, SourceLocation where) {
  if (parts.empty() || indices.size() != parts.size()) {
    fail("dynamic_stitch: it takes indices for each of one or more parts, not {} for {}", indices.size(), parts.size());
  }
  Variables inputs = indices;
  inputs.insert(inputs.end(), parts.begin(), parts.end());
  return apply_op("dynamic_stitch", inputs, {}, where);
}

}  // namespace dodiff
