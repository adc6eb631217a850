#include "dodiff/ops/normalization.hpp"

#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/normalize/layer_norm.hpp"
#include "kernels/normalize/softmax.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

constexpr std::int64_t kWhole = AxisMap::kWhole;

// Layer norm and RMS norm share their rules. Both take x and a scale, and layer norm also a bias.
bool is_centered(const OpContext& op) { return op.op().name.starts_with("layer_norm"); }
std::size_t last_weight(const OpContext& op) { return is_centered(op) ? 2 : 1; }

// `map`, if the first axis is split, is not normalised, and has no scale or bias of its own.
std::optional<AxisMap> if_rows_are_split(const AxisContext& op, AxisMap map) {
  const auto varies_by_row = [&](std::size_t input) {
    return op.shape(input).rank() == op.shape(0).rank() && op.shape(input)[0] != 1;
  };
  if (!map_other_axes(op) || varies_by_row(1) || varies_by_row(last_weight(op))) return std::nullopt;
  return if_batch_axis(op, std::move(map));
}

using kernels::SoftmaxOp;

// The op, with the rules that softmax, log_softmax and their backward ops share.
template <SoftmaxOp kOp>
OpDef softmax_op(OpDef op) {
  op.attributes = {{"axis", -1}};
  op.traits = Trait::in_place | Trait::infallible | Trait::costly;
  op.infer = [](const InferContext& node) -> TensorTypes {
    require_floating(node, 0);
    check_axis(node);
    if (node.input_count() == 2) {
      require_same_dtype(node, 0, 1);
      require_shape(node, 1, node.shape(0));
    }
    return {node.type(0)};
  };
  op.batch = batch_along_axis;
  op.permute = permute_axis;
  op.map_axis = map_other_axes;
  op.kernel = [](const KernelContext& node) {
    return kernels::softmax(kOp, node.dtype(0), around_axis(node.sizes(0), node.attribute<std::int64_t>("axis")));
  };
  return op;
}

Gradients differentiate_from_result(const DiffContext& op) {
  return {apply_op(op.op().name + "_bp", {op.output(), op.gradient()}, op.attributes())};
}

void add_softmax(OpDefs& all) {
  all.push_back(softmax_op<SoftmaxOp::softmax>({
      .name = "softmax",
      .summary = "exp(x) over its sum along an axis; zeros where every element is -inf.",
      .onnx_name = "Softmax",
      .tensorflow_name = "Softmax",
      .samediff_names = {"SDNN.softmax"},
      .doDiff = differentiate_from_result,
      .decompose = [](const BuildContext& op) -> Variables {
        const ShiftedExponentials parts = shifted_exponentials(widened(op.input(0)), op.attribute("axis"));
        return {cast(parts.terms / parts.total, op.input(0).dtype())};
      },
  }));
  all.push_back(softmax_op<SoftmaxOp::softmax_bp>({
      .name = "softmax_bp",
      .summary = "softmax's gradient, from (result, gradient).",

      .inputs = 2,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable& result = op.input(0);
        const Variable& gradient = op.input(1);
        return {chain(gradient - sum(chain(gradient, result), op.attribute("axis"), true), result)};
      },
  }));
  all.push_back(softmax_op<SoftmaxOp::log_softmax>({
      .name = "log_softmax",
      .summary = "The logarithm of softmax along an axis.",
      .onnx_name = "LogSoftmax",
      .tensorflow_name = "LogSoftmax",
      .samediff_names = {"SDNN.logSoftmax"},
      .doDiff = differentiate_from_result,
      .decompose = [](const BuildContext& op) -> Variables {
        const ShiftedExponentials parts = shifted_exponentials(widened(op.input(0)), op.attribute("axis"));
        return {cast(parts.shifted - log(parts.total), op.input(0).dtype())};
      },
  }));
  all.push_back(softmax_op<SoftmaxOp::log_softmax_bp>({
      .name = "log_softmax_bp",
      .summary = "log_softmax's gradient, from (result, gradient).",
      .inputs = 2,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable& gradient = op.input(1);
        return {gradient - chain(sum(gradient, op.attribute("axis"), true), exp(op.input(0)))};
      },
  }));
}

TensorTypes infer_layer_norm(const InferContext& op) {
  require_floating(op, 0);
  check_axis(op);
  if (const double epsilon = op.attribute<double>("epsilon"); !(epsilon >= 0)) {
    fail("epsilon must be at least 0, not {}", epsilon);
  }
  for (std::size_t input = 1; input <= last_weight(op); ++input) {
    require_same_dtype(op, 0, input);
    if (provably_different(broadcast(op.shape(0), op.shape(input)), op.shape(0))) {
      fail("cannot broadcast the {} {} to {}", input == 1 ? "scale" : "bias", op.describe(input), op.describe(0));
    }
  }
  return {op.type(0)};
}

// The attribute "axis" and those after it.
Integers normalized_axes(const BuildContext& op) {
  const auto first = op.attribute<std::int64_t>("axis");
  const std::int64_t count = first < 0 ? -std::max<std::int64_t>(first, -kMaxRank) : op.input(0).rank() - first;
  Sizes axes = iota(count);
  for (std::int64_t& axis : axes) axis -= count;
  return axes;
}

struct Standardized {
  Variable value;
  Variable inverse_deviation;
};

Standardized standardized(const BuildContext& op) {
  const Integers axes = normalized_axes(op);
  const Variable distance = is_centered(op) ? centered(widened(op.input(0)), axes) : widened(op.input(0));
  const Variable inverse = inverse_root_mean_square(distance, axes, op.attribute<double>("epsilon"));
  return {distance * inverse, inverse};
}

Variables decompose_layer_norm_bp(const BuildContext& op) {
  const Integers axes = normalized_axes(op);
  const auto [value, inverse_deviation] = standardized(op);
  const Variable gradient = widened(op.inputs().back());
  const Variable scaled = chain(gradient, widened(op.input(1)));
  Variable spread = chain(mean(chain(scaled, value), axes, true), value);
  if (is_centered(op)) spread = mean(scaled, axes, true) + spread;
  const DType dtype = op.input(0).dtype();
  Variables gradients{cast(chain(scaled - spread, inverse_deviation), dtype),
                      cast(sum_to(chain(gradient, value), sizes_of(op.input(1))), dtype)};
  if (is_centered(op)) gradients.push_back(cast(sum_to(gradient, sizes_of(op.input(2))), dtype));
  return gradients;
}

kernels::LayerNorm layer_norm_problem(const InferContext& op) {
  const AroundAxis around = around_axis(op.shape(0).sizes(), op.attribute<std::int64_t>("axis"));
  return {op.dtype(0), around.outer, around.size * around.inner, op.attribute<double>("epsilon"), is_centered(op)};
}

// The kernels take a scale and a bias that span exactly the normalised axes.
bool fits_layer_norm_kernel(const InferContext& op) {
  const kernels::LayerNorm problem = layer_norm_problem(op);
  const int rank = op.shape(0).rank();
  const int normalized = rank - normalize_axis(op.attribute<std::int64_t>("axis"), rank);
  const auto spans = [&](std::size_t input) {
    const Sizes sizes = op.shape(input).sizes();
    const std::size_t last = std::min(sizes.size(), static_cast<std::size_t>(normalized));
    return product(sizes) == problem.columns && product(std::span(sizes).last(last)) == problem.columns;
  };
  return problem.rows > 0 && problem.columns > 0 && spans(1) && spans(last_weight(op));
}

// The first axis of x, and of a gradient like it, is split, and the weights are whole.
std::optional<AxisMap> map_normalized_rows(const AxisContext& op) {
  AxisMap map{.inputs = Sizes(op.input_count(), 0), .outputs = Sizes(op.op().outputs.most, AxisMap::kSummed)};
  map.inputs[1] = map.inputs[last_weight(op)] = kWhole;
  map.outputs[0] = 0;
  return if_rows_are_split(op, std::move(map));
}

// The op, with the rules that both norms and their backward ops share.
OpDef row_norm_op(OpDef op) {
  op.attributes = {{"axis", -1}, {"epsilon", LayerNormOptions().epsilon}};
  op.traits = Trait::infallible;
  op.map_axis = map_normalized_rows;
  op.accepts = fits_layer_norm_kernel;
  return op;
}

OpDef forward_row_norm(OpDef record) {
  record.infer = infer_layer_norm;
  record.doDiff = [](const DiffContext& op) -> Gradients {
    Variables inputs = op.inputs();
    inputs.push_back(op.gradient());
    return add_node(op.graph(), op.op().name + "_bp", inputs, op.attributes());
  };
  record.batch = [](const BatchContext& op) -> std::vector<Batched> {
    if (op.batched(1) || op.batched(last_weight(op))) return {};
    const std::int64_t axis = behind_batch(op.attribute<std::int64_t>("axis"));
    return {apply_op(op.op().name, op.inputs(), with(op.attributes(), {{"axis", axis}}))};
  };
  record.decompose = [](const BuildContext& op) -> Variables {
    const Variable scaled = standardized(op).value * widened(op.input(1));
    return {cast(is_centered(op) ? scaled + widened(op.input(2)) : scaled, op.input(0).dtype())};
  };
  record.kernel = [](const KernelContext& op) { return kernels::layer_norm(layer_norm_problem(op)); };
  return row_norm_op(std::move(record));
}

OpDef backward_row_norm(OpDef record) {
  record.infer = [](const InferContext& op) {
    require_same_dtype(op, 0, op.input_count() - 1);
    require_shape(op, op.input_count() - 1, op.shape(0));
    TensorTypes types = infer_layer_norm(op);
    for (std::size_t input = 1; input <= last_weight(op); ++input) types.push_back(op.type(input));
    return types;
  };
  record.decompose = decompose_layer_norm_bp;
  record.kernel = [](const KernelContext& op) { return kernels::layer_norm_bp(layer_norm_problem(op)); };
  return row_norm_op(std::move(record));
}

void add_layer_norm(OpDefs& all) {
  all.push_back(forward_row_norm({
      .name = "layer_norm",
      .summary = "x with mean 0 and variance 1 over the axes from `axis` on, times a scale, plus a bias.",
      .onnx_name = "LayerNormalization",
      .samediff_names = {"SDNN.layerNorm"},
      .inputs = 3,
  }));
  all.push_back(backward_row_norm({
      .name = "layer_norm_bp",
      .summary = "layer_norm's three gradients, from (x, scale, bias, gradient).",
      .inputs = 4,
      .outputs = 3,
  }));
  all.push_back(forward_row_norm({
      .name = "rms_norm",
      .summary = "x over its root mean square over the axes from `axis` on, times a scale.",
      .onnx_name = "RMSNormalization",
      .inputs = 2,
  }));
  all.push_back(backward_row_norm({
      .name = "rms_norm_bp",
      .summary = "rms_norm's two gradients, from (x, scale, gradient).",
      .inputs = 3,
      .outputs = 2,
  }));
}

}  // namespace

void add_normalization_ops(OpDefs& all) {
  add_softmax(all);
  add_layer_norm(all);
}

}  // namespace ops

Variable softmax(const Input& x, Integer axis) { return apply_op("softmax", {x}, {{"axis", axis}}); }

Variable log_softmax(const Input& x, Integer axis) { return apply_op("log_softmax", {x}, {{"axis", axis}}); }

Variable layer_norm(const Input& x, const Input& scale, const Input& bias, const LayerNormOptions& options) {
  return apply_op("layer_norm", {x, scale, bias}, {{"axis", options.axis}, {"epsilon", options.epsilon}});
}

Variable rms_norm(const Input& x, const Input& scale, const LayerNormOptions& options) {
  return apply_op("rms_norm", {x, scale}, {{"axis", options.axis}, {"epsilon", options.epsilon}});
}

}  // namespace dodiff
