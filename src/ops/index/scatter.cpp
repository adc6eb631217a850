#include "dodiff/ops/scatter.hpp"

#include <algorithm>
#include <array>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/index/indexing_sparsity.hpp"
#include "ops/index/last_picks.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

constexpr Choice<ScatterMode, 5> kScatter{"mode", {"replace", "add", "multiply", "min", "max"}};

bool picks_elements(const OpContext& op) { return op.op().name == "scatter_elements"; }

// What the node's indices pick from a tensor in x's shape.
Variable picked(const BuildContext& op, const Variable& from) {
  Attributes attributes = op.attributes();
  attributes.erase("mode");
  return apply_op(picks_elements(op) ? "gather_elements" : "gather", {from, op.input(1)}, attributes);
}

Variable scattered(const BuildContext& op, const Variable& base, const Variable& updates, ScatterMode mode) {
  return apply_op(op.op().name, {base, op.input(1), updates}, with(op.attributes(), {kScatter.set(mode)}));
}

// The updates seen along one axis, each with the slot of x that it goes to. A slot is a whole slice where that is
// easy to tell, and else an element.
class Slots {
 public:
  explicit Slots(const BuildContext& op) : updates_(op.input(2)) {
    const Variable& x = op.input(0);
    const Variable& indices = op.input(1);
    if (!picks_elements(op) && op.attribute("batch_axes") == Attribute(0) && literal(op.attribute("axis")) &&
        x.shape().has_rank() && indices.shape().has_rank() && updates_.shape().has_rank()) {
      axis = axis_attribute(op, x);
      index_rank_ = indices.rank();
      rank_ = x.rank();
      count = size_along(x, axis);
      targets = reshape(gather(arange(op.graph(), count), indices), -1);
    } else {
      count = element_count(x);
      targets = reshape(picked(op, flat_positions(x)), -1);
    }
  }

  // From the updates' shape, and back to it.
  Variable lined_up(const Variable& like_updates) const {
    if (!index_rank_) return reshape(like_updates, -1);
    return merge_axes(reshape(like_updates, sizes_of(updates_)), axis, axis + *index_rank_);
  }
  Variable restored(const Variable& lined) const { return reshape(lined, sizes_of(updates_)); }
  // Makes a vector like `targets` broadcast against what is lined up.
  Variable aligned(const Variable& vector) const { return lying_along(vector, axis, rank_); }

  Variable count;
  Variable targets;
  int axis = 0;

 private:
  Variable updates_;
  std::optional<int> index_rank_;
  int rank_ = 1;
};

std::optional<LastPicks> last_picks(const BuildContext& op) {
  const bool elements = picks_elements(op);
  const std::optional<Sizes> shared = elements ? Sizes{0} : literal(op.attribute("batch_axes"));
  return shared ? LastPicks::of(op, elements, shared->front()) : std::nullopt;
}

Gradients replace_gradients(const DiffContext& op) {
  const Variable gradient = unrounded(op.gradient());
  const Variable zeros = full(op.graph(), gradient.dtype(), sizes_of(op.input(2)), 0);
  Gradients gradients{scattered(op, gradient, zeros, ScatterMode::replace), {}, {}};
  if (!op.wants(2)) return gradients;
  if (const std::optional<LastPicks> picks = last_picks(op)) {
    const Variable rows = picked(op, gradient);
    gradients[2] = picks->are_distinct() ? rows : picks->restored(where(picks->is_last(), picks->lined_up(rows), 0));
    return gradients;
  }
  const Slots slots(op);
  const Variable turns = positions_along(slots.targets, 0);
  const Variable last_turns = scatter(full(op.graph(), int64, slots.count, 0), slots.targets, turns);
  const Variable wins = equal(gather(last_turns, slots.targets), turns);
  gradients[2] = slots.restored(where(slots.aligned(wins), slots.lined_up(picked(op, gradient)), 0));
  return gradients;
}

// For each update, the product of the others that go to its slot, with no division. Sorting makes those neighbours.
Variable products_of_others(const BuildContext& op) {
  const Slots slots(op);
  const Variable order = argsort(slots.targets);
  const Variable targets = gather(slots.targets, order);
  const Variable factors = gather(slots.lined_up(op.input(2)), order, slots.axis);
  const Variable none = as_variable(op.graph(), -1);
  const auto running_product = [&](const Variable& neighbours, bool reverse) {
    const Variable starts = slots.aligned(not_equal(targets, neighbours));
    return where(starts, 1,
                 apply_op("linear_recurrence", {where(starts, 0, factors), where(starts, factors, 0)},
                          {{"axis", slots.axis}, {"reverse", reverse}}));
  };
  const Variable before = running_product(slice(concatenate({none, targets}), 0, -1), false);
  const Variable after = running_product(slice(concatenate({targets, none}), 1, kToEnd), true);
  return slots.restored(gather(chain(before, after), invert_permutation(order), slots.axis));
}

Gradients multiply_gradients(const DiffContext& op) {
  const Variable& x = op.input(0);
  return {chain(op.gradient(), scattered(op, ones_like(x), op.input(2), ScatterMode::multiply)),
          {},
          op.wants(2) ? chain(picked(op, chain(op.gradient(), x)), products_of_others(op)) : Variable()};
}

Gradients extreme_gradients(const DiffContext& op) {
  const Variable kept = is_extreme(op.input(0), op.output());
  const Variable taken = is_extreme(op.input(2), picked(op, op.output()));
  const DType counting = computing_type(op.input(0).dtype());
  const Variable ties = scattered(op, cast(kept, counting), cast(taken, counting), ScatterMode::add);
  const Variable share = divide_by_count(op.gradient(), maximum(ties, 1));
  return {where(kept, share, 0), {}, where(taken, picked(op, share), 0)};
}

// The gradients of the node's result, from other nodes that compute it.
Gradients gradients_through(const DiffContext& op, const Variable& result) {
  const Gradients found = op.backpropagate({result}, {op.input(0), op.input(2)}, {op.gradient()});
  return {found[0], {}, found[1]};
}

// The updates are combined with the slices that they pick, and only those are written back. So the gradient touches no
// other slice.
Variable combined_apart(const BuildContext& op, const LastPicks& picks) {
  const Variable old = picks.lined_up(picked(op, op.input(0)));
  const Variable combined = apply_op(op.op().name, {old, picks.slots(), picks.lined_up(op.input(2))}, op.attributes());
  return scattered(op, op.input(0), picks.restored(combined), ScatterMode::replace);
}

Gradients scatter_gradients(const DiffContext& op) {
  const ScatterMode mode = kScatter.of(op);
  if (mode == ScatterMode::replace) return replace_gradients(op);
  if (mode == ScatterMode::add) return {op.gradient(), {}, picked(op, unrounded(op.gradient()))};
  if (const std::optional<LastPicks> picks = last_picks(op); picks && picks->are_fewer())
    return gradients_through(op, combined_apart(op, *picks));
  if (const DType dtype = op.input(0).dtype(); is_half(dtype))
    return gradients_through(op, cast(scattered(op, widened(op.input(0)), widened(op.input(2)), mode), dtype));
  return mode == ScatterMode::multiply ? multiply_gradients(op) : extreme_gradients(op);
}

OpDef scatter_record(OpDef record) {
  record.inputs = 3;
  record.traits = Trait::any_dtype | Trait::in_place | Trait::checks_indices;
  record.attributes.emplace_back("mode", "replace");
  record.infer = [](const InferContext& op) -> TensorTypes {
    if (kScatter.of(op) != ScatterMode::replace) require_numeric(op, 0);
    require_same_dtype(op, 0, 2);
    require_integer(op, 1);
    try {
      require_shape(op, 2, picks_elements(op) ? gathered_elements_shape(op) : gathered_shape(op));
    } catch (const NotYetKnown&) {  // NOLINT(bugprone-empty-catch): the result's type needs no rank
    }
    return {op.type(0)};
  };
  record.doDiff = scatter_gradients;
  record.sparsity = [](const SparsityContext& op) {
    sparsity_of_scatter(op, picks_elements(op), kScatter.of(op) == ScatterMode::replace);
  };
  record.kernel = [](const KernelContext& op) { return bind_scatter(op, picks_elements(op), kScatter.of(op)); };
  return record;
}

// x with the axes that the coordinates cover as one, and the coordinates as positions in it.
std::pair<Variable, Variable> raveled(const Variable& x, const Variable& indices, std::int64_t first) {
  if (first < 0) fail("\"batch_axes\" is {}, but must not be negative", first);
  if (indices.rank() <= first) fail("{} has no axis of coordinates", indices);
  const Dim length = indices.shape()[-1];
  if (length.is_static()) {
    if (first + length.size() > x.rank()) fail("{} has more coordinates than {} has axes to index", indices, x);
    const auto end = static_cast<int>(first + length.size());
    return {merge_axes(x, static_cast<int>(first), end), ravel_index(indices, sizes_between(x, first, end))};
  }
  const Variable sizes = shape_of(x);
  const Variable end = size_along(indices, -1) + first;
  const Variable covered = slice(sizes, first, end);
  const Variable merged = apply_op("prod", {covered}, {{"keep_dims", true}});
  return {reshape(x, concatenate({slice(sizes, 0, first), merged, slice(sizes, end, kToEnd)})),
          ravel_index(indices, covered)};
}

void add_coordinate_ops(OpDefs& all) {
  all.push_back({
      .name = "ravel_index",
      .summary = "The row-major position in `shape` of the coordinates along the last axis.",
      .attributes = {{"shape", AttributeKind::integers}},
      .traits = Trait::not_differentiable | Trait::checks_indices,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_integer(op, 0);
        Dims dims = op.shape(0).dims();
        const bool counted = length_of(op.attribute("shape")).has_value();
        if (dims.empty() || (counted && provably_different(dims.back(), shape_attribute(op, "shape").rank()))) {
          fail("{} must end in one coordinate for each size of {}", op.describe(0), op.attribute("shape"));
        }
        dims.pop_back();
        return {{int64, dims}};
      },
      .dtypes = gives_int64,
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {ravel_index(op.input(0), op.attribute("shape"))};
      },
      .kernel =
          [](const KernelContext& op) {
            return kernels::ravel_index(op.dtype(0), product(op.output_sizes()), op.attribute<Sizes>("shape"));
          },
  });
  add_composite(all,
                {"gather_nd",
                 "The slices at the coordinates along the indices' last axis, after `batch_axes` shared axes.",
                 "GatherND",
                 "GatherNd",
                 {"SDBaseOps.gatherNd"}},
                {.inputs = 2, .attributes = {{"batch_axes", 0}}, .traits = Trait::any_dtype},
                [](const BuildContext& op) {
                  const auto shared = op.attribute<std::int64_t>("batch_axes");
                  const auto [flat, positions] = raveled(op.input(0), op.input(1), shared);
                  return apply_op("gather", {flat, positions}, {{"axis", shared}, {"batch_axes", shared}});
                });
  add_composite(all,
                {"scatter_nd", "Applies updates to the slices that gather_nd would read, as scatter does.", "ScatterND",
                 "ScatterNd"},
                {.inputs = 3, .attributes = {{"mode", "replace"}}, .traits = Trait::any_dtype},
                [](const BuildContext& op) {
                  const auto [flat, positions] = raveled(op.input(0), op.input(1), 0);
                  return reshape(scatter(flat, positions, op.input(2), 0, kScatter.of(op)), sizes_of(op.input(0)));
                });
}

Variable scatter_along_axis(const BuildContext& op, const Variable& base, const Variable& updates, ScatterMode mode) {
  return apply_op("scatter", {base, op.input(1), updates}, {{"axis", op.attribute("axis")}, kScatter.set(mode)});
}

template <ScatterMode kHow>
Variable scatter_inputs(const BuildContext& op) {
  return scatter_along_axis(op, op.input(0), op.input(2), kHow);
}

Variable decompose_scatter_divide(const BuildContext& op) {
  if (const std::optional<LastPicks> picks = LastPicks::of(op, false, 0); picks && picks->are_fewer()) {
    const Attribute& axis = op.attribute("axis");
    const Variable old = picks->lined_up(apply_op("gather", {op.input(0), op.input(1)}, {{"axis", axis}}));
    const Variable divisors = apply_op("scatter", {ones_like(old), picks->slots(), picks->lined_up(op.input(2))},
                                       {{"axis", axis}, kScatter.set(ScatterMode::multiply)});
    return scatter_along_axis(op, op.input(0), picks->restored(old / divisors), ScatterMode::replace);
  }
  return op.input(0) / scatter_along_axis(op, ones_like(op.input(0)), op.input(2), ScatterMode::multiply);
}

void add_named_scatters(OpDefs& all) {
  const Signature signature{
      .inputs = 3, .attributes = {{"axis", 0}}, .takes = Takes::numbers, .traits = Trait::any_dtype};
  Signature rounded_once = signature;
  rounded_once.traits = Trait::none;
  add_composite(all,
                {"scatter_subtract",
                 "Subtracts updates from the slices that gather would read.",
                 "",
                 "",
                 {"SDBaseOps.scatterSub"}},
                signature, [](const BuildContext& op) {
                  return scatter_along_axis(op, op.input(0), -op.input(2), ScatterMode::add);
                });
  add_composite(all,
                {"scatter_multiply",
                 "Multiplies the slices that gather would read by updates.",
                 "",
                 "",
                 {"SDBaseOps.scatterMul"}},
                signature, scatter_inputs<ScatterMode::multiply>);
  add_composite(all,
                {"scatter_divide",
                 "Divides each slice that gather would read by the product of its updates.",
                 "",
                 "",
                 {"SDBaseOps.scatterDiv"}},
                rounded_once, decompose_scatter_divide);
  add_composite(all,
                {"scatter_min",
                 "Lowers the slices that gather would read to any smaller updates.",
                 "",
                 "",
                 {"SDBaseOps.scatterMin"}},
                signature, scatter_inputs<ScatterMode::min>);
  add_composite(all,
                {"scatter_max",
                 "Raises the slices that gather would read to any larger updates.",
                 "",
                 "",
                 {"SDBaseOps.scatterMax"}},
                signature, scatter_inputs<ScatterMode::max>);
}

Variable decompose_update_slice(const BuildContext& op) {
  const int axis = axis_attribute(op, op.input(0));
  const Variable& start = op.input(1);
  if (!is_integer(start.dtype()) || provably_different(start.shape(), Shape()))
    fail("the start {} must be an integer scalar", start);
  const Size count(op.input(2), axis);
  const Dim size = op.input(0).shape()[axis];
  if (count.is_known() && size.is_static() && count.number() > size.size())
    fail("cannot write {} positions to an axis of size {}", count.number(), size);
  return scatter(op.input(0), window_positions(op.input(0), axis, start, count), op.input(2), axis);
}

// No position repeats, so every element of the update is kept.
Gradients update_slice_gradients(const DiffContext& op) {
  const Variable gradient = unrounded(op.gradient());
  const Variable& update = op.input(2);
  const Attribute& axis = op.attribute("axis");
  const Variable zeros = full(op.graph(), gradient.dtype(), sizes_of(update), 0);
  const Integers count = update.shape().has_rank() && literal(axis) ? Integers(Size(update, axis_attribute(op, update)))
                                                                    : size_along(update, axis);
  return {apply_op(op.op().name, {gradient, op.input(1), zeros}, op.attributes()),
          {},
          apply_op("dynamic_slice", {gradient, op.input(1)}, {{"size", count}, {"axis", axis}})};
}

}  // namespace

ScatterMode scatter_mode(const OpContext& op) {
  return std::ranges::count(op.op().attributes, "mode", &AttributeDef::name) > 0 ? kScatter.of(op) : ScatterMode::add;
}

void add_scatter_ops(OpDefs& all) {
  all.push_back(scatter_record({
      .name = "scatter",
      .summary = "Applies updates, in order, to the slices that gather would read; `mode` is replace, add, "
                 "multiply, min or max.",
      .samediff_names = {"SDBaseOps.scatterUpdate"},
      .attributes = {{"axis", 0}, {"batch_axes", 0}},
      .batch = batch_slices,
  }));
  all.push_back(scatter_record({
      .name = "scatter_elements",
      .summary = "Applies updates to the elements that gather_elements would read, as scatter does.",
      .onnx_name = "ScatterElements",
      .other_onnx_names = {"Scatter"},
      .attributes = {{"axis", 0}},
      .batch = batch_along_axis,
  }));
  add_named_scatters(all);
  add_coordinate_ops(all);

  add_composite(all,
                {"dynamic_update_slice",
                 "Given x, a scalar start and an update: x with the update written along `axis` from there on."},
                {.inputs = 3, .attributes = {{"axis", 0}}, .traits = Trait::any_dtype}, decompose_update_slice)
      .doDiff = update_slice_gradients;
  all.push_back({
      .name = "invert_permutation",
      .summary = "The permutation, as int64, that undoes the one along the last axis.",
      .tensorflow_name = "InvertPermutation",
      .samediff_names = {"SDBaseOps.invertPermutation"},
      .traits = Trait::not_differentiable,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_integer(op, 0);
        if (op.shape(0) == Shape()) fail("{} must have an axis", op.describe(0));
        return {{int64, op.shape(0)}};
      },
      .batch = [](const BatchContext& op) -> std::vector<Batched> { return {invert_permutation(op.input(0))}; },
      .kernel =
          [](const KernelContext& op) {
            const AroundAxis lines = around_axis(op.sizes(0), -1);
            return kernels::invert_permutation(op.dtype(0), lines.outer, lines.size);
          },
  });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable scatter(const Input& x, const Input& indices, const Input& updates, Integer axis, ScatterMode mode) {
  if (mode == ScatterMode::add) return scatter_add(x, indices, updates, axis);
  return apply_op("scatter", {x, indices, updates}, {{"axis", axis}, ops::kScatter.set(mode)});
}

Variable scatter_subtract(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return apply_op("scatter_subtract", {x, indices, updates}, {{"axis", axis}});
}

Variable scatter_multiply(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return scatter(x, indices, updates, axis, ScatterMode::multiply);
}

Variable scatter_divide(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return apply_op("scatter_divide", {x, indices, updates}, {{"axis", axis}});
}

Variable scatter_min(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return scatter(x, indices, updates, axis, ScatterMode::min);
}

Variable scatter_max(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return scatter(x, indices, updates, axis, ScatterMode::max);
}

Variable scatter_elements(const Input& x, const Input& indices, const Input& updates, Integer axis, ScatterMode mode) {
  if (mode == ScatterMode::add) return scatter_add_elements(x, indices, updates, axis);
  return apply_op("scatter_elements", {x, indices, updates}, {{"axis", axis}, ops::kScatter.set(mode)});
}

Variable gather_nd(const Input& x, const Input& indices, Integer batch_axes) {
  return apply_op("gather_nd", {x, indices}, {{"batch_axes", batch_axes}});
}

Variable scatter_nd(const Input& x, const Input& indices, const Input& updates, ScatterMode mode) {
  return apply_op("scatter_nd", {x, indices, updates}, {ops::kScatter.set(mode)});
}

Variable ravel_index(const Input& indices, const Integers& shape) {
  return apply_op("ravel_index", {indices}, {{"shape", shape}});
}

Variable dynamic_update_slice(const Input& x, const Input& start, const Input& update, Integer axis) {
  return apply_op("dynamic_update_slice", {x, start, update}, {{"axis", axis}});
}

Variable invert_permutation(const Input& permutation) { return apply_op("invert_permutation", {permutation}); }

}  // namespace dodiff
