#include "dodiff/ops/sorting.hpp"

#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/index/sort.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::ops {
namespace {

// Sorts along "axis", and keeps as many positions as the result has.
OpDef ordering_record(OpDef record) {
  record.traits = Trait::not_differentiable | Trait::infallible | Trait::costly;
  record.dtypes = gives_int64;
  record.batch = batch_along_axis;
  record.kernel = [](const KernelContext& op) {
    const auto axis = op.attribute<std::int64_t>("axis");
    const bool descending =
        op.op().name == "argsort" ? op.attribute<bool>("descending") : !op.attribute<bool>("smallest");
    return kernels::argsort(op.dtype(0), around_axis(op.sizes(0), axis), around_axis(op.output_sizes(), axis).size,
                            descending);
  };
  return record;
}

TensorTypes infer_top_positions(const InferContext& op) {
  Dims dims = op.shape(0).dims();
  Dim& size = dims[static_cast<std::size_t>(axis_of(op))];
  const Dim k = size_attribute(op, "k");
  if (k.is_static() && size.is_static() && k.size() > size.size())
    fail("cannot take {} elements from an axis of size {}", k, size);
  size = k;
  return {{int64, dims}};
}

Variable elements_at(const BuildContext& op, const Variable& positions) {
  return apply_op("gather_elements", {op.input(0), positions}, {{"axis", op.attribute("axis")}});
}

TensorTypes infer_searchsorted(const InferContext& op) {
  require_same_dtype(op, 0, 1);
  const Dims& sorted = op.shape(0).dims();
  const Dims& values = op.shape(1).dims();
  if (sorted.empty()) fail("{} must have an axis", op.describe(0));
  const std::int64_t shared = std::ssize(sorted) - 1;
  if (std::ssize(values) < shared ||
      provably_different(Dims(sorted.begin(), sorted.end() - 1), Dims(values.begin(), values.begin() + shared))) {
    fail("{} must start with all axes of {} but its last", op.describe(1), op.describe(0));
  }
  return {{int64, op.shape(1)}};
}

Variable decompose_is_in(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable sorted = sort(reshape(op.input(1), -1));
  // To a search NaN is a number like any other, but it equals nothing.
  return logical_and(searchsorted(sorted, x) < searchsorted(sorted, x, {.right = true}), equal(x, x));
}

Variables decompose_list_difference(const BuildContext& op) {
  const Variable& x = op.input(0);
  if (x.rank() != 1) fail("{} must be a vector", x);
  const Variable positions = squeeze(nonzero(logical_not(is_in(x, op.input(1)))), 1);
  return {gather(x, positions), positions};
}

std::vector<DType> values_and_positions(const InferContext& op) { return {op.dtype(0), int64}; }

Picked ranked(const Variables& outputs) { return {.values = outputs[0], .indices = outputs[1]}; }

}  // namespace

void add_sorting_ops(OpDefs& all) {
  const Signature whole{.attributes = {{"axis", -1}, {"descending", false}}, .traits = Trait::any_dtype};
  all.push_back(ordering_record({
      .name = "argsort",
      .summary = "The positions, as int64, from which sort takes its elements.",
      .attributes = whole.attributes,
      .infer = [](const InferContext& op) -> TensorTypes {
        check_axis(op);
        return {{int64, op.shape(0)}};
      },
  }));
  add_composite(
      all, {"sort", "The elements along `axis` in order. NaN is the greatest, and equal elements keep their order."},
      whole, [](const BuildContext& op) { return elements_at(op, apply_op("argsort", op.inputs(), op.attributes())); });

  const Signature top{.outputs = 2,
                      .attributes = {{"k", AttributeKind::integer}, {"axis", -1}, {"smallest", false}},
                      .traits = Trait::any_dtype};
  all.push_back(ordering_record({
      .name = "top_k_indices",
      .summary = "The positions, as int64, from which top_k takes its elements.",
      .attributes = top.attributes,
      .infer = infer_top_positions,
  }));
  add_composite(
      all,
      {"top_k", "The `k` greatest or least elements along `axis` in order, and their positions.", "TopK", "TopKV2"},
      top,
      [](const BuildContext& op) -> Variables {
        const Variable positions = apply_op("top_k_indices", op.inputs(), op.attributes());
        return {elements_at(op, positions), positions};
      })
      .dtypes = values_and_positions;

  all.push_back({
      .name = "searchsorted",
      .summary = "Given sorted lines and values for each: the places at which the values would keep the order.",
      .inputs = 2,
      .attributes = {{"right", false}},
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = infer_searchsorted,
      .dtypes = gives_int64,
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        const bool shared = !op.batched(0) && op.input(0).rank() == 1;
        return {apply_op("searchsorted", {shared ? op.input(0) : op.batched_input(0), op.batched_input(1)},
                         op.attributes())};
      },
      .kernel =
          [](const KernelContext& op) {
            const AroundAxis lines = around_axis(op.sizes(0), -1);
            return kernels::searchsorted(op.dtype(0), lines.outer, lines.size, product(op.sizes(1)) / lines.outer,
                                         op.attribute<bool>("right"));
          },
  });
  add_composite(all, {"is_in", "Whether each element of x equals some element of a set."},
                {.inputs = 2, .gives = boolean, .traits = Trait::not_differentiable}, decompose_is_in);
  add_composite(all,
                {"list_difference",
                 "The elements of a vector that are not in a set, and their positions.",
                 "",
                 "",
                 {"SDMath.listDiff"}},
                {.inputs = 2, .outputs = 2, .traits = Trait::any_dtype}, decompose_list_difference)
      .dtypes = values_and_positions;
}

}  // namespace dodiff::ops

namespace dodiff {

Variable sort(const Input& x, Integer axis, const SortOptions& options) {
  return apply_op("sort", {x}, {{"axis", axis}, {"descending", options.descending}});
}

Variable argsort(const Input& x, Integer axis, const SortOptions& options) {
  return apply_op("argsort", {x}, {{"axis", axis}, {"descending", options.descending}});
}

Picked top_k(const Input& x, const Integers& k, const TopKOptions& options) {
  return ops::ranked(
      add_node(x.graph(), "top_k", {x}, {{"k", k}, {"axis", options.axis}, {"smallest", options.smallest}}));
}

Variable searchsorted(const Input& sorted, const Input& values, const SearchOptions& options) {
  return apply_op("searchsorted", {sorted, values}, {{"right", options.right}});
}

Variable is_in(const Input& x, const Input& set) { return apply_op("is_in", {x, set}); }

Picked list_difference(const Input& x, const Input& set) {
  return ops::ranked(add_node(x.graph(), "list_difference", {x, set}));
}

}  // namespace dodiff
