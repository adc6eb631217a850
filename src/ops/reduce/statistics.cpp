#include "dodiff/ops/statistics.hpp"

#include <numbers>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/special.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"

namespace dodiff::ops {
namespace {

// Another reduction, or argmax or argmin, with the op's own attributes.
Variable reduced(std::string_view name, const BuildContext& op, const Variable& x) {
  return apply_op(name, {x}, op.attributes());
}

// a / b, and 0 with no gradient where b is 0.
Variable ratio_or_zero(const Variable& a, const Variable& b) {
  const Variable is_zero = equal(b, 0);
  return where(is_zero, 0, a / where(is_zero, 1, b));
}

// Dividing first keeps the products in range.
Variable decompose_cosine_similarity(const BuildContext& op) {
  Variables units = broadcast_together(op.inputs());
  for (Variable& x : units) x = ratio_or_zero(x, norm2(x, op.attribute("axes"), true));
  return reduced("sum", op, units[0] * units[1]);
}

// The numerator does not cancel where the two are close, and is 0 where both are.
Variable decompose_jaccard_distance(const BuildContext& op) {
  const Variable& a = op.input(0);
  const Variable& b = op.input(1);
  return ratio_or_zero(reduced("sum", op, abs(a - b)), reduced("sum", op, maximum(a, b)));
}

Variable decompose_standardize(const BuildContext& op) {
  const Variable distances = centered(op.input(0), op.attribute("axes"));
  const Variable length = norm2(distances, op.attribute("axes"), true);
  return ratio_or_zero(distances, length * cast(rsqrt(terms_of(distances, length)), length.dtype()));
}

template <bool kAverage>
Variable decompose_clip_by_norm(const BuildContext& op) {
  const double limit = op.attribute<double>("limit");
  if (!(limit >= 0)) fail("\"limit\" is {}, but must not be negative", limit);
  const Variable& x = op.input(0);
  Variable norm = norm2(x, op.attribute("axes"), true);
  if (kAverage) norm = divide_by_count(norm, terms_of(x, norm));
  return x * where(norm > limit, limit / norm, 1);
}

Variable total_of(const Variables& terms) {
  Variable total = identity(terms.front());
  for (const Variable& term : std::span(terms).subspan(1)) total += term;
  return total;
}

void add_norm_ops(OpDefs& all, const Signature& numbers, const Signature& reals) {
  add_composite(
      all,
      {"norm1", "The sum of the absolute values along some axes.", "ReduceL1", "", {"SDBaseOps.norm1", "SDMath.asum"}},
      numbers, [](const BuildContext& op) { return reduced("sum", op, abs(op.input(0))); });
  add_composite(all,
                {"norm_max",
                 "The greatest absolute value along some axes, and 0 over no elements.",
                 "",
                 "",
                 {"SDBaseOps.normmax", "SDMath.amax"}},
                numbers, [](const BuildContext& op) { return maximum(reduced("max", op, abs(op.input(0))), 0); });
  add_composite(all, {"abs_min", "The least absolute value along some axes.", "", "", {"SDMath.amin"}}, numbers,
                [](const BuildContext& op) { return reduced("min", op, abs(op.input(0))); });
  add_composite(all, {"abs_mean", "The mean of the absolute values along some axes.", "", "", {"SDMath.amean"}},
                numbers, [](const BuildContext& op) { return reduced("mean", op, abs(op.input(0))); });
  add_composite(
      all,
      {"squared_norm", "The sum of the squares along some axes.", "ReduceSumSquare", "", {"SDBaseOps.squaredNorm"}},
      numbers, [](const BuildContext& op) { return reduced("sum", op, square(op.input(0))); });

  const Signature position{.attributes = {{"axis", -1}, {"keep_dims", false}},
                           .takes = Takes::numbers,
                           .gives = int64,
                           .traits = Trait::not_differentiable};
  add_composite(
      all, {"abs_argmax", "The position of the first greatest absolute value along an axis.", "", "", {"SDMath.iamax"}},
      position, [](const BuildContext& op) { return reduced("argmax", op, abs(op.input(0))); });
  add_composite(
      all, {"abs_argmin", "The position of the first least absolute value along an axis.", "", "", {"SDMath.iamin"}},
      position, [](const BuildContext& op) { return reduced("argmin", op, abs(op.input(0))); });

  add_composite(all, {"entropy", "-sum(x log(x)) along some axes, where 0 log(0) is 0.", "", "", {"SDMath.entropy"}},
                reals, [](const BuildContext& op) { return 0 - reduced("sum", op, xlogy(op.input(0), op.input(0))); });
  add_composite(all, {"shannon_entropy", "The entropy in bits.", "", "", {"SDMath.shannonEntropy"}}, reals,
                [](const BuildContext& op) { return reduced("entropy", op, op.input(0)) / std::numbers::ln2; });
  add_composite(all, {"log_entropy", "The logarithm of the entropy.", "", "", {"SDMath.logEntropy"}}, reals,
                [](const BuildContext& op) { return log(reduced("entropy", op, op.input(0))); });
}

void add_distance_ops(OpDefs& all, Signature numbers, Signature reals) {
  numbers.inputs = reals.inputs = 2;
  add_composite(all, {"vecdot", "sum(a * b) along some axes.", "", "", {"SDBaseOps.dot"}},
                {.inputs = 2, .attributes = {{"axes", Sizes{-1}}, {"keep_dims", false}}, .takes = Takes::numbers},
                [](const BuildContext& op) { return reduced("sum", op, op.input(0) * op.input(1)); });
  add_composite(all, {"euclidean_distance", "norm2(a - b) along some axes.", "", "", {"SDMath.euclideanDistance"}},
                reals, [](const BuildContext& op) { return reduced("norm2", op, op.input(0) - op.input(1)); });
  add_composite(all, {"manhattan_distance", "norm1(a - b) along some axes.", "", "", {"SDMath.manhattanDistance"}},
                numbers, [](const BuildContext& op) {
                  const Variable& a = op.input(0);
                  const Variable& b = op.input(1);
                  // An unsigned difference would wrap around.
                  return reduced("sum", op, is_floating(a.dtype()) ? abs(a - b) : maximum(a, b) - minimum(a, b));
                });
  add_composite(all,
                {"cosine_similarity",
                 "The cosine of the angle between a and b along some axes, and 0 if either is zero.",
                 "",
                 "",
                 {"SDMath.cosineSimilarity"}},
                reals, decompose_cosine_similarity);
  add_composite(all, {"cosine_distance", "1 less the cosine similarity.", "", "", {"SDMath.cosineDistance"}}, reals,
                [](const BuildContext& op) { return 1 - decompose_cosine_similarity(op); });
  add_composite(
      all,
      {"jaccard_distance", "1 - sum(min(a, b)) / sum(max(a, b)) along some axes.", "", "", {"SDMath.jaccardDistance"}},
      reals, decompose_jaccard_distance);
  add_composite(
      all,
      {"hamming_distance",
       "How many elements of a and b differ along some axes, as int64.",
       "",
       "",
       {"SDMath.hammingDistance"}},
      {.inputs = 2, .attributes = numbers.attributes, .gives = int64, .traits = Trait::not_differentiable},
      [](const BuildContext& op) { return reduced("count_nonzero", op, not_equal(op.input(0), op.input(1))); });
}

void add_moment_ops(OpDefs& all, Signature reals) {
  reals.outputs = 2;
  add_composite(all, {"moments", "The mean and the variance along some axes.", "", "", {"SDMath.moments"}}, reals,
                [](const BuildContext& op) -> Variables {
                  return {reduced("mean", op, op.input(0)), reduced("variance", op, op.input(0))};
                });
  add_composite(
      all,
      {"normalize_moments",
       "The mean and the variance, given a count and the sums of the distances from `shift` and of their squares.",
       "",
       "",
       {"SDMath.normalizeMoments"}},
      {.inputs = 3, .outputs = 2, .attributes = {{"shift", 0.0}}},
      [](const BuildContext& op) -> Variables {
        if (!is_floating(op.input(1).dtype())) fail("{} must have a floating type", op.input(1));
        const DType dtype = op.input(1).dtype();
        if (op.input(2).dtype() != dtype)
          fail("{} and {} must have the same type; cast one of them", op.input(1), op.input(2));
        const Variable count = cast(op.input(0), computing_type(dtype));
        const Variable offset = widened(op.input(1)) / count;
        return {cast(offset + op.attribute<double>("shift"), dtype),
                cast(widened(op.input(2)) / count - square(offset), dtype)};
      })
      .dtypes = [](const InferContext& op) { return std::vector(2, op.dtype(1)); };
  add_composite(all,
                {"standardize",
                 "(x - mean) / standard deviation along some axes, and 0 where the elements are all equal.",
                 "",
                 "",
                 {"SDMath.standardize"}},
                {.attributes = {{"axes", Sizes{}}}, .takes = Takes::reals}, decompose_standardize);

  const Signature limited{.attributes = {{"limit", AttributeKind::real}, {"axes", Sizes{}}}, .takes = Takes::reals};
  add_composite(all,
                {"clip_by_norm",
                 "x, scaled down where its Euclidean norm along some axes is above `limit`.",
                 "",
                 "",
                 {"SDMath.clipByNorm"}},
                limited, decompose_clip_by_norm<false>);
  add_composite(all,
                {"clip_by_average_norm",
                 "x, scaled down where its Euclidean norm over its number of elements is above `limit`.",
                 "",
                 "",
                 {"SDMath.clipByAvgNorm"}},
                limited, decompose_clip_by_norm<true>);
}

void add_merging_ops(OpDefs& all) {
  const Signature several{.inputs = {1, Arity::kAny}, .takes = Takes::numbers};
  add_composite(all, {"add_n", "The elementwise sum of several tensors.", "Sum", "AddN", {"SDMath.mergeAdd"}}, several,
                [](const BuildContext& op) { return total_of(op.inputs()); });
  add_composite(all, {"mean_n", "The elementwise mean of several tensors.", "Mean", "", {"SDMath.mergeAvg"}}, several,
                [](const BuildContext& op) {
                  return is_floating(op.input(0).dtype()) ? total_of(op.inputs()) / op.inputs().size()
                                                          : mean(stack(broadcast_together(op.inputs())), 0);
                });
  add_composite(
      all,
      {"max_n", "The elementwise maximum of several tensors. Ties share the gradient.", "", "", {"SDMath.mergeMax"}},
      several, [](const BuildContext& op) { return max(stack(broadcast_together(op.inputs())), 0); });
  add_composite(
      all,
      {"argmax_n",
       "For each element, the number of the first of several tensors that has the maximum.",
       "",
       "",
       {"SDMath.mergeMaxIndex"}},
      {.inputs = several.inputs, .takes = Takes::numbers, .gives = int64, .traits = Trait::not_differentiable},
      [](const BuildContext& op) { return argmax(stack(broadcast_together(op.inputs())), 0); });
}

Variable apply_statistic(std::string_view op, const Variables& inputs, const Integers& axes, bool keep_dims) {
  return apply_op(op, inputs, {{"axes", axes}, {"keep_dims", keep_dims}});
}

Variable merge(std::string_view op, const Variables& terms, SourceLocation where) {
  if (terms.empty()) fail("{}: there must be at least one tensor", op);
  return apply_op(op, terms, {}, where);
}

Moments moments_of(const Variables& outputs) { return {.mean = outputs[0], .variance = outputs[1]}; }

}  // namespace

void add_statistics_ops(OpDefs& all) {
  const Signature numbers{.attributes = {{"axes", Sizes{}}, {"keep_dims", false}}, .takes = Takes::numbers};
  const Signature reals{.attributes = numbers.attributes, .takes = Takes::reals};
  add_norm_ops(all, numbers, reals);
  add_distance_ops(all, numbers, reals);
  add_moment_ops(all, reals);
  add_merging_ops(all);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable norm1(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("norm1", {x}, axes, keep_dims);
}
Variable norm_max(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("norm_max", {x}, axes, keep_dims);
}
Variable abs_min(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("abs_min", {x}, axes, keep_dims);
}
Variable abs_mean(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("abs_mean", {x}, axes, keep_dims);
}
Variable squared_norm(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("squared_norm", {x}, axes, keep_dims);
}
Variable entropy(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("entropy", {x}, axes, keep_dims);
}
Variable shannon_entropy(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("shannon_entropy", {x}, axes, keep_dims);
}
Variable log_entropy(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("log_entropy", {x}, axes, keep_dims);
}
Variable abs_argmax(const Input& x, Integer axis, Flag keep_dims) {
  return apply_op("abs_argmax", {x}, {{"axis", axis}, {"keep_dims", keep_dims}});
}
Variable abs_argmin(const Input& x, Integer axis, Flag keep_dims) {
  return apply_op("abs_argmin", {x}, {{"axis", axis}, {"keep_dims", keep_dims}});
}

Variable vecdot(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("vecdot", {a, b}, axes, keep_dims);
}
Variable euclidean_distance(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("euclidean_distance", {a, b}, axes, keep_dims);
}
Variable manhattan_distance(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("manhattan_distance", {a, b}, axes, keep_dims);
}
Variable cosine_similarity(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("cosine_similarity", {a, b}, axes, keep_dims);
}
Variable cosine_distance(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("cosine_distance", {a, b}, axes, keep_dims);
}
Variable jaccard_distance(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("jaccard_distance", {a, b}, axes, keep_dims);
}
Variable hamming_distance(const Input& a, const Input& b, const Integers& axes, Flag keep_dims) {
  return ops::apply_statistic("hamming_distance", {a, b}, axes, keep_dims);
}

Moments moments(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::moments_of(add_node(x.graph(), "moments", {x}, {{"axes", axes}, {"keep_dims", keep_dims}}));
}
Moments normalize_moments(const Input& count, const Input& sums, const Input& squares, Real shift) {
  return ops::moments_of(add_node(count.graph(), "normalize_moments", {count, sums, squares}, {{"shift", shift}}));
}
Variable standardize(const Input& x, const Integers& axes) { return apply_op("standardize", {x}, {{"axes", axes}}); }
Variable clip_by_norm(const Input& x, Real limit, const Integers& axes) {
  return apply_op("clip_by_norm", {x}, {{"limit", limit}, {"axes", axes}});
}
Variable clip_by_average_norm(const Input& x, Real limit, const Integers& axes) {
  return apply_op("clip_by_average_norm", {x}, {{"limit", limit}, {"axes", axes}});
}

Variable add_n(const Variables& terms, SourceLocation where) { return ops::merge("add_n", terms, where); }
Variable mean_n(const Variables& terms, SourceLocation where) { return ops::merge("mean_n", terms, where); }
Variable max_n(const Variables& terms, SourceLocation where) { return ops::merge("max_n", terms, where); }
Variable argmax_n(const Variables& terms, SourceLocation where) { return ops::merge("argmax_n", terms, where); }

}  // namespace dodiff
