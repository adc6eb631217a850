#include "kernels/index/selection.hpp"

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/support/reduction_rules.hpp"

// Ops whose size depends on the data. One op counts, and its result is the attribute "count" of the next, so the size
// is unknown until a plan reaches that point.
namespace dodiff {
namespace ops {
namespace {

// The axes of x that the mask covers become one, of size `count`.
Shape masked_shape(const InferContext& op) {
  require_dtype(op, 1, boolean);
  check_axis(op);
  Dims dims = op.shape(0).dims();
  const auto first = dims.begin() + normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank());
  const int covered = op.shape(1).rank();
  if (covered == 0 || covered > dims.end() - first || provably_different(Dims(first, first + covered), op.shape(1))) {
    fail("the mask {} does not match {} from axis {} on", op.describe(1), op.describe(0), first - dims.begin());
  }
  *first = size_attribute(op, "count");
  if (const Dim most = op.shape(1).element_count();
      first->is_static() && most.is_static() && first->size() > most.size()) {
    fail("\"count\" is {}, but the mask {} has {} elements", *first, op.describe(1), most);
  }
  dims.erase(first + 1, first + covered);
  return dims;
}

Variables decompose_boolean_mask(const BuildContext& op) {
  const auto axis = op.attribute<std::int64_t>("axis");
  Variable x = op.input(0);
  Variable mask = op.input(1);
  const std::int64_t first = axis < 0 ? axis + x.rank() : axis;
  if (const int covered = mask.rank(); covered > 1) {
    const Variable sizes = shape_of(x);
    mask = flatten(mask, 0);
    x = reshape(x, concatenate({slice(sizes, 0, first), shape_of(mask), slice(sizes, first + covered, kMaxRank)}));
  }
  return {gather(x, squeeze(apply_op("nonzero", {mask}, {{"count", op.attribute("count")}}), 1), first)};
}

}  // namespace

void add_selection_ops(OpDefs& all) {
  const AttributeDef count{"count", AttributeKind::integer};

  all.push_back({
      .name = "count_nonzero",
      .summary = "How many elements along some axes are not zero, as int64.",
      .samediff_names = {"SDMath.countNonZero"},
      .attributes = reduction_attributes(),
      .traits = Trait::any_dtype | Trait::not_differentiable,
      .infer = [](const InferContext& op) -> TensorTypes { return {{int64, reduced_shape(op)}}; },
      .dtypes = gives_int64,
      .decompose = [](const BuildContext& op) -> Variables {
        return {apply_op("sum", {cast(cast(op.input(0), boolean), int64)}, op.attributes())};
      },
      .kernel = [](const KernelContext& op) { return kernels::count_nonzero(op.type(0)); },
      .accepts = [](const InferContext& op) { return op.attribute<Sizes>("axes").empty(); },
  });

  all.push_back({
      .name = "nonzero",
      .summary = "The places of the `count` elements that are not zero, as int64[count, rank].",
      .onnx_name = "NonZero",
      .tensorflow_name = "Where",
      .attributes = {count},
      .traits = Trait::any_dtype | Trait::not_differentiable,
      .infer = [](const InferContext& op) -> TensorTypes {
        return {
            {int64, {size_attribute(op, "count"), op.shape(0).has_rank() ? Dim(op.shape(0).rank()) : Dim::unknown()}}};
      },
      .dtypes = gives_int64,
      .kernel =
          [](const KernelContext& op) { return kernels::nonzero(op.type(0), op.attribute<std::int64_t>("count")); },
  });

  all.push_back({
      .name = "boolean_mask",
      .summary = "The `count` slices where a mask, which covers the axes from `axis` on, is true.",
      .inputs = 2,
      .attributes = {count, {"axis", 0}},
      .infer = [](const InferContext& op) -> TensorTypes { return {{op.dtype(0), masked_shape(op)}}; },
      .decompose = decompose_boolean_mask,
  });

  all.push_back({
      .name = "unique_inverse",
      .summary = "Each element's place among the distinct elements in rising order, and how many those are.",
      .outputs = 2,
      .traits = Trait::not_differentiable,
      .infer = [](const InferContext& op) -> TensorTypes { return {{int64, op.shape(0)}, {int64, {}}}; },
      .kernel = [](const KernelContext& op) { return kernels::unique_inverse(op.type(0)); },
  });

  all.push_back({
      .name = "unique",
      .summary = "Given unique_inverse's results: the distinct elements, their first places and their counts.",
      .onnx_name = "Unique",
      .inputs = 2,
      .outputs = 3,
      .attributes = {count},
      .traits = Trait::any_dtype,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_dtype(op, 1, int64);
        require_shape(op, 1, op.shape(0));
        const Shape shape{size_attribute(op, "count")};
        return {{op.dtype(0), shape}, {int64, shape}, {int64, shape}};
      },
      .dtypes = [](const InferContext& op) { return std::vector{op.dtype(0), int64, int64}; },
      .doDiff = [](const DiffContext& op) -> Gradients {
        const Variable& x = op.input(0);
        return {reshape(scatter_add(reshape(zeros_like(x), -1), op.output(1), op.gradient()), sizes_of(x))};
      },
      .kernel =
          [](const KernelContext& op) { return kernels::unique(op.type(0), op.attribute<std::int64_t>("count")); },
  });
}

}  // namespace ops

Variable nonzero(const Input& x) { return apply_op("nonzero", {x}, {{"count", apply_op("count_nonzero", {x})}}); }

Variable boolean_mask(const Input& x, const Input& mask, Integer axis) {
  Transaction transaction(Access::graph_of(x));
  Variable result = apply_op("boolean_mask", {x, mask}, {{"count", apply_op("count_nonzero", {mask})}, {"axis", axis}});
  transaction.commit();
  return result;
}

Unique unique(const Input& x) {
  const Variables places = add_node(x.graph(), "unique_inverse", {x});
  const Variables found = add_node(x.graph(), "unique", {x, places[0]}, {{"count", places[1]}});
  return {.values = found[0], .indices = found[1], .inverse = places[0], .counts = found[2]};
}

}  // namespace dodiff
