#include "dodiff/ops/indexing.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/index/indexing_rules.hpp"
#include "ops/index/indexing_sparsity.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

TensorTypes infer_scatter(const InferContext& op, Shape (*picked_shape)(const InferContext&)) {
  require_numeric(op, 0);
  require_same_dtype(op, 0, 2);
  require_shape(op, 2, picked_shape(op));
  return {op.type(0)};
}

// Sizes picked from a shape stay known.
std::optional<Dims> gathered_contents(const InferContext& op) {
  const std::optional<Dims>& from = op.facts(0).contents;
  const std::optional<Dims>& indices = op.facts(1).contents;
  if (!from || !indices) return std::nullopt;
  const std::int64_t size = std::ssize(*from);
  Dims picked;
  for (const Dim index : *indices) {
    if (!index.is_static() || index.size() < -size || index.size() >= size) return std::nullopt;
    picked.push_back((*from)[static_cast<std::size_t>((index.size() + size) % size)]);
  }
  return picked;
}

std::function<Gradients(const DiffContext&)> gather_gradient(const char* adjoint) {
  return [adjoint](const DiffContext& op) -> Gradients {
    const Variable gradient = unrounded(op.gradient());
    const Variable zeros = full(op.graph(), gradient.dtype(), sizes_of(op.input(0)), 0);
    return {apply_op(adjoint, {zeros, op.input(1), gradient}, op.attributes())};
  };
}

std::function<Gradients(const DiffContext&)> scatter_gradient(const char* adjoint) {
  return [adjoint](const DiffContext& op) -> Gradients {
    const Variable gradient = unrounded(op.gradient());
    return {gradient, {}, apply_op(adjoint, {gradient, op.input(1)}, op.attributes())};
  };
}

Variables decompose_dynamic_slice(const BuildContext& op) {
  const auto axis = op.attribute<std::int64_t>("axis");
  return {gather(op.input(0), window_positions(op.input(0), axis, op.input(1), op.attribute("size")), axis)};
}

}  // namespace

void add_indexing_ops(OpDefs& all) {
  const std::vector<AttributeDef> slice_attributes{{"axis", 0}, {"batch_axes", 0}};

  all.push_back({
      .name = "gather",
      .summary = "The slices at the given indices along `axis`; both inputs share their first `batch_axes` axes.",
      .onnx_name = "Gather",
      .tensorflow_name = "GatherV2",
      .other_tensorflow_names = {"Gather"},
      .samediff_names = {"SDBaseOps.gather", "SDMath.embeddingLookup"},
      .inputs = 2,
      .attributes = slice_attributes,
      .traits = Trait::any_dtype | Trait::checks_indices | Trait::moves_elements,
      .infer = [](const InferContext& op) -> TensorTypes { return {{op.dtype(0), gathered_shape(op)}}; },
      .contents = gathered_contents,
      .doDiff = gather_gradient("scatter_add"),
      .batch = batch_slices,
      .sparsity = [](const SparsityContext& op) { sparsity_of_gather(op, false); },
      .kernel = [](const KernelContext& op) { return kernels::gather(indexing_of(op, false)); },
  });

  all.push_back({
      .name = "scatter_add",
      .summary = "Adds updates to the slices that gather would read; repeated indices accumulate.",
      .samediff_names = {"SDBaseOps.scatterAdd"},
      .inputs = 3,
      .attributes = slice_attributes,
      .traits = Trait::any_dtype | Trait::in_place | Trait::checks_indices,
      .infer = [](const InferContext& op) { return infer_scatter(op, gathered_shape); },
      .doDiff = scatter_gradient("gather"),
      .batch = batch_slices,
      .sparsity = [](const SparsityContext& op) { sparsity_of_scatter(op, false, false); },
      .kernel = [](const KernelContext& op) { return bind_scatter(op, false, ScatterMode::add); },
  });

  all.push_back({
      .name = "gather_elements",
      .summary = "For each index, the element at the same place but at that index along `axis`.",
      .onnx_name = "GatherElements",
      .inputs = 2,
      .attributes = {{"axis", 0}},
      .traits = Trait::any_dtype | Trait::checks_indices | Trait::moves_elements,
      .infer = [](const InferContext& op) -> TensorTypes { return {{op.dtype(0), gathered_elements_shape(op)}}; },
      .doDiff = gather_gradient("scatter_add_elements"),
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        const auto aligned = [&](std::size_t i) { return op.batched(i) ? op.input(i) : expand_dims(op.input(i), 0); };
        return {gather_elements(aligned(0), aligned(1), behind_batch(op.attribute<std::int64_t>("axis")))};
      },
      .sparsity = [](const SparsityContext& op) { sparsity_of_gather(op, true); },
      .kernel = [](const KernelContext& op) { return kernels::gather(indexing_of(op, true)); },
  });

  all.push_back({
      .name = "scatter_add_elements",
      .summary = "Adds updates to the elements that gather_elements would read; repeated indices accumulate.",
      .inputs = 3,
      .attributes = {{"axis", 0}},
      .traits = Trait::any_dtype | Trait::in_place | Trait::checks_indices,
      .infer = [](const InferContext& op) { return infer_scatter(op, gathered_elements_shape); },
      .doDiff = scatter_gradient("gather_elements"),
      .batch = batch_along_axis,
      .sparsity = [](const SparsityContext& op) { sparsity_of_scatter(op, true, false); },
      .kernel = [](const KernelContext& op) { return bind_scatter(op, true, ScatterMode::add); },
  });

  all.push_back({
      .name = "one_hot",
      .summary = "Adds a last axis of size `depth`, which is 1 at the index and 0 elsewhere.",
      .onnx_name = "OneHot",
      .tensorflow_name = "OneHot",
      .samediff_names = {"SDBaseOps.oneHot"},
      .attributes = {{"depth", AttributeKind::integer}, {"dtype", float32}},
      .traits = Trait::any_dtype | Trait::not_differentiable | Trait::checks_indices,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_integer(op, 0);
        Dims dims = op.shape(0).dims();
        dims.push_back(size_attribute(op, "depth"));
        return {{op.attribute<DType>("dtype"), dims}};
      },
      .dtypes = [](const InferContext& op) { return std::vector{op.attribute<DType>("dtype")}; },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {apply_op("one_hot", op.inputs(), op.attributes())};
      },
      .kernel =
          [](const KernelContext& op) {
            return kernels::one_hot(op.dtype(0), product(op.sizes(0)), op.attribute<std::int64_t>("depth"),
                                    op.output_type().dtype);
          },
  });

  all.push_back({
      .name = "dynamic_slice",
      .summary = "`size` positions of `axis`, from a start that is a scalar input.",
      .inputs = 2,
      .attributes = {{"size", AttributeKind::integer}, {"axis", 0}},
      .traits = Trait::any_dtype,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_integer(op, 1);
        require_shape(op, 1, {});
        Dims dims = op.shape(0).dims();
        Dim& sliced = dims[static_cast<std::size_t>(axis_of(op))];
        const Dim size = size_attribute(op, "size");
        if (size.is_static() && sliced.is_static() && size.size() > sliced.size()) {
          fail("cannot take {} positions from an axis of size {}", size, sliced);
        }
        sliced = size;
        return {{op.dtype(0), dims}};
      },
      .decompose = decompose_dynamic_slice,
  });
}

}  // namespace ops

Variable gather(const Input& x, const Input& indices, Integer axis) {
  return apply_op("gather", {x, indices}, {{"axis", axis}});
}

Variable scatter_add(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return apply_op("scatter_add", {x, indices, updates}, {{"axis", axis}});
}

Variable gather_elements(const Input& x, const Input& indices, Integer axis) {
  return apply_op("gather_elements", {x, indices}, {{"axis", axis}});
}

Variable scatter_add_elements(const Input& x, const Input& indices, const Input& updates, Integer axis) {
  return apply_op("scatter_add_elements", {x, indices, updates}, {{"axis", axis}});
}

Variable one_hot(const Input& indices, const Integers& depth, DType dtype) {
  return apply_op("one_hot", {indices}, {{"depth", depth}, {"dtype", dtype}});
}

Variable dynamic_slice(const Input& x, const Input& start, const Integers& size, Integer axis) {
  return apply_op("dynamic_slice", {x, start}, {{"size", size}, {"axis", axis}});
}

}  // namespace dodiff
