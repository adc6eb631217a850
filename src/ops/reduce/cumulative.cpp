#include "kernels/reduce/cumulative.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

using kernels::Combine;

AroundAxis around(const KernelContext& op) { return around_axis(op.sizes(0), op.attribute<std::int64_t>("axis")); }

TensorTypes infer_cumulative(const InferContext& op) {
  require_numeric(op, 0);
  check_axis(op);
  return {op.type(0)};
}

template <Combine kHow>
Kernel cumulative_kernel(const KernelContext& op) {
  return kernels::cumulative(kHow, op.dtype(0), around(op), op.attribute<bool>("exclusive"),
                             op.attribute<bool>("reverse"));
}

// The recurrence along the op's axis, in the direction opposite to the op's.
Variable recur_backwards(const OpContext& op, const Variable& a, const Variable& b) {
  return apply_op("linear_recurrence", {a, b},
                  {{"axis", op.attribute("axis")}, {"reverse", !op.attribute<bool>("reverse")}});
}

// An element's slope is the product of those before it, times what the later results make of the rest.
Gradients differentiate_cumprod(const DiffContext& op) {
  const Variable& x = op.input(0);
  const Variable gradient = op.gradient();
  if (op.attribute<bool>("exclusive")) return {chain(op.output(), recur_backwards(op, x, gradient))};
  const Variable before = apply_op("cumprod", {x}, with(op.attributes(), {{"exclusive", true}}));
  return {chain(before, gradient + recur_backwards(op, x, chain(gradient, x)))};
}

TensorTypes infer_position(const InferContext& op) {
  const bool keep_dims = op.attribute<bool>("keep_dims");
  Dims dims = op.shape(0).dims();
  const Dim given = op.dims("axis").at(0);
  if (!given.is_static() && !dims.empty()) return {{int64, Dims(dims.size() - (keep_dims ? 0 : 1), Dim::unknown())}};
  const int axis = normalize_axis(given.size(), op.shape(0).rank());
  if (dims[axis] == Dim(0)) fail("axis {} of {} has no element to choose", axis, op.describe(0));
  dims[axis] = 1;
  if (!keep_dims) dims.erase(dims.begin() + axis);
  return {{int64, dims}};
}

// The op, with the rules of one that works along the attribute "axis".
OpDef with_axis(OpDef op) {
  op.traits = op.traits | Trait::infallible;
  op.batch = batch_along_axis;
  if (!op.permute) op.permute = permute_axis;
  return op;
}

template <Combine kHow>
OpDef as_position_op(OpDef op) {
  op.attributes = {{"axis", -1}, {"keep_dims", false}};
  op.traits = Trait::not_differentiable;
  op.infer = infer_position;
  op.dtypes = gives_int64;
  op.permute = [](const InferContext& node, const Sizes& axes) {
    return node.attribute<bool>("keep_dims") ? permute_axis(node, axes) : std::nullopt;
  };
  op.kernel = [](const KernelContext& node) { return kernels::position_of(kHow, node.dtype(0), around(node)); };
  return with_axis(std::move(op));
}

Variable accumulate(std::string_view op, const Variable& x, std::int64_t axis, const CumulativeOptions& options) {
  return apply_op(op, {x}, {{"axis", axis}, {"exclusive", options.exclusive}, {"reverse", options.reverse}});
}

}  // namespace

void add_cumulative_ops(OpDefs& all) {
  const std::vector<AttributeDef> attributes{{"axis", -1}, {"exclusive", false}, {"reverse", false}};
  all.push_back(with_axis({
      .name = "cumsum",
      .summary = "Running sums along an axis.",
      .onnx_name = "CumSum",
      .tensorflow_name = "Cumsum",
      .samediff_names = {"SDBaseOps.cumsum"},
      .attributes = attributes,
      .infer = infer_cumulative,
      .doDiff = [](const DiffContext& op) -> Gradients {
        const bool reverse = op.attribute<bool>("reverse");
        return {apply_op("cumsum", {op.gradient()}, with(op.attributes(), {{"reverse", !reverse}}))};
      },
      .map_axis = map_other_axes,
      .sparsity = [](const SparsityContext& op) { sparsity_of_running(op, op.attribute<bool>("exclusive")); },
      .kernel = cumulative_kernel<Combine::sum>,
  }));
  all.push_back(with_axis({
      .name = "cumprod",
      .summary = "Running products along an axis.",
      .onnx_name = "CumProd",
      .tensorflow_name = "Cumprod",
      .samediff_names = {"SDBaseOps.cumprod"},
      .attributes = attributes,
      .infer = infer_cumulative,
      .doDiff = differentiate_cumprod,
      .kernel = cumulative_kernel<Combine::product>,
  }));
  // It is its own adjoint, so products have every derivative in linear time and with no division.
  all.push_back(with_axis({
      .name = "linear_recurrence",
      .summary = "y[0] = 0 and y[i + 1] = a[i] y[i] + b[i] along an axis, from (a, b).",
      .inputs = 2,
      .attributes = {{"axis", -1}, {"reverse", false}},
      .infer =
          [](const InferContext& op) {
            require_floating(op, 0);
            require_same_dtype(op, 0, 1);
            require_shape(op, 1, op.shape(0));
            return infer_cumulative(op);
          },
      .doDiff = [](const DiffContext& op) -> Gradients {
        const Variable adjoint = recur_backwards(op, op.input(0), op.gradient());
        return {chain(adjoint, op.output()), adjoint};
      },
      .sparsity = [](const SparsityContext& op) { sparsity_of_running(op, true); },
      .kernel =
          [](const KernelContext& op) {
            return kernels::linear_recurrence(op.dtype(0), around(op), op.attribute<bool>("reverse"));
          },
  }));
  all.push_back(as_position_op<Combine::max>({
      .name = "argmax",
      .summary = "The position of the first greatest element, or the first NaN, along an axis.",
      .onnx_name = "ArgMax",
      .tensorflow_name = "ArgMax",
      .samediff_names = {"SDBaseOps.argmax"},
  }));
  all.push_back(as_position_op<Combine::min>({
      .name = "argmin",
      .summary = "The position of the first least element, or the first NaN, along an axis.",
      .onnx_name = "ArgMin",
      .tensorflow_name = "ArgMin",
      .samediff_names = {"SDBaseOps.argmin"},
  }));
}

}  // namespace ops

Variable argmax(const Input& x, Integer axis, Flag keep_dims) {
  return apply_op("argmax", {x}, {{"axis", axis}, {"keep_dims", keep_dims}});
}

Variable argmin(const Input& x, Integer axis, Flag keep_dims) {
  return apply_op("argmin", {x}, {{"axis", axis}, {"keep_dims", keep_dims}});
}

Variable cumsum(const Input& x, Integer axis, const CumulativeOptions& options) {
  return ops::accumulate("cumsum", x, axis, options);
}

Variable cumprod(const Input& x, Integer axis, const CumulativeOptions& options) {
  return ops::accumulate("cumprod", x, axis, options);
}

}  // namespace dodiff
