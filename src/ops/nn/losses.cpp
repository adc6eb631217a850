#include "dodiff/ops/losses.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/normalize/softmax.hpp"
#include "ops/nn/loss_rules.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

// The classes' axis is missing from some operands, so only the axis before it has one place in all of them.
std::optional<AxisMap> map_samples(const AxisContext& op) { return op.axis() == 0 ? map_other_axes(op) : std::nullopt; }

// The shape of the losses before they are reduced, once the labels are known to suit the logits.
Shape shape_of_losses(const InferContext& op) {
  require_floating(op, 0);
  const bool classes = is_integer(op.dtype(1));
  if (!classes && op.dtype(1) != op.dtype(0)) {
    fail("the labels {} must be integer classes, or probabilities of the type of {}", op.describe(1), op.describe(0));
  }
  if (!op.shape(0).has_rank() || op.attribute("axis").kind() != AttributeKind::integer) return Shape::unknown_rank();
  Dims dims = op.shape(0).dims();
  dims.erase(dims.begin() + normalize_axis(op.attribute<std::int64_t>("axis"), op.shape(0).rank()));
  require_shape(op, 1, classes ? Shape(dims) : op.shape(0));
  return dims;
}

// 1 at each class, in the logits' shape.
Variable indicators(const BuildContext& op) {
  const Variable& logits = op.input(0);
  const auto axis = op.attribute<std::int64_t>("axis");
  return move_axis(one_hot(op.input(1), size_at(logits, axis), logits.dtype()), -1, axis);
}

Variables decompose_cross_entropy(const BuildContext& op) {
  const Variable& labels = op.input(1);
  const Attribute& axis = op.attribute("axis");
  if (kReduction.of(op) != Reduction::none) {
    return {reduce_terms(op, apply_op("cross_entropy", op.inputs(), with(op.attributes(), {{"reduction", "none"}})))};
  }
  const Variable logarithms = apply_op("log_softmax", {op.input(0)}, {{"axis", axis}});
  return {-sum(chain(is_integer(labels.dtype()) ? indicators(op) : labels, logarithms), axis)};
}

Gradients differentiate_cross_entropy(const DiffContext& op) {
  const Variable& logits = op.input(0);
  const Variable& labels = op.input(1);
  const Attributes axis{{"axis", op.attribute("axis")}};
  const Reduction reduction = kReduction.of(op);
  if (is_floating(labels.dtype())) {
    const Variable logarithms = apply_op("log_softmax", {logits}, axis);
    const Variables factors{labels, logarithms};
    const Variable loss = reduce_terms(op, -sum(chain(factors[0], factors[1]), op.attribute("axis")));
    const Gradients slopes = op.backpropagate({loss}, factors, {op.gradient()});
    return {apply_op("log_softmax_bp", {logarithms, slopes[1]}, axis), slopes[0]};
  }
  Variable gradient = op.gradient();
  if (reduction == Reduction::mean) gradient = divide_by_count(gradient, terms_of(labels, gradient));
  if (reduction != Reduction::none) gradient = broadcast_to(gradient, sizes_of(labels));
  return {apply_op("cross_entropy_bp", {logits, labels, gradient}, axis)};
}

template <kernels::SoftmaxOp kOp>
Kernel cross_entropy_kernel(const KernelContext& op) {
  return kernels::softmax(kOp, op.dtype(0), around_axis(op.sizes(0), op.attribute<std::int64_t>("axis")), op.dtype(1));
}

TensorTypes infer_mean_squared_error(const InferContext& op) {
  require_floating(op, 0);
  require_same_dtype(op, 0, 1);
  const Shape shape = broadcast_inputs(op);
  expect_paired(op.shape(0), op.shape(1), message("{} and {}", op.describe(0), op.describe(1)));
  return {{op.dtype(0), kReduction.of(op) == Reduction::none ? shape : Shape()}};
}

}  // namespace

void add_loss_ops(OpDefs& all) {
  all.push_back({
      .name = "cross_entropy",
      .summary = "The negative log-likelihood of integer classes, or of probabilities, under softmax of the logits.",
      .onnx_name = "SoftmaxCrossEntropyLoss",
      .tensorflow_name = "SparseSoftmaxCrossEntropyWithLogits",
      .other_tensorflow_names = {"SoftmaxCrossEntropyWithLogits"},
      .samediff_names = {"SDLoss.softmaxCrossEntropy", "SDLoss.sparseSoftmaxCrossEntropy"},
      .inputs = 2,
      .attributes = {{"axis", -1}, {"reduction", "mean"}},
      .infer = [](const InferContext& op) -> TensorTypes {
        const Shape losses = shape_of_losses(op);
        return {{op.dtype(0), kReduction.of(op) == Reduction::none ? losses : Shape()}};
      },
      .doDiff = differentiate_cross_entropy,
      .batch =
          [](const BatchContext& op) {
            return kReduction.of(op) == Reduction::none ? batch_along_axis(op) : std::vector<Batched>();
          },
      .map_axis = map_samples,
      .decompose = decompose_cross_entropy,
      .kernel = cross_entropy_kernel<kernels::SoftmaxOp::cross_entropy>,
      .accepts = [](const InferContext& op) { return is_integer(op.dtype(1)) && kReduction.of(op) == Reduction::none; },
  });
  all.push_back({
      .name = "cross_entropy_bp",
      .summary = "cross_entropy's gradient, from (logits, integer classes, the gradient of each loss).",
      .inputs = 3,
      .attributes = {{"axis", -1}},
      .traits = Trait::checks_indices,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_integer(op, 1);
        require_same_dtype(op, 0, 2);
        require_shape(op, 2, shape_of_losses(op));
        return {op.type(0)};
      },
      .batch = batch_along_axis,
      .map_axis = map_samples,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable probabilities = apply_op("softmax", {op.input(0)}, op.attributes());
        return {chain(expand_dims(op.input(2), op.attribute("axis")), probabilities - indicators(op))};
      },
      .kernel = cross_entropy_kernel<kernels::SoftmaxOp::cross_entropy_bp>,
  });
  all.push_back({
      .name = "mean_squared_error",
      .summary = "The mean, the sum or each of the squares of prediction less target.",
      .samediff_names = {"SDLoss.meanSquaredError"},
      .inputs = 2,
      .attributes = {{"reduction", "mean"}},
      .infer = infer_mean_squared_error,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable terms = squared_difference(widened(op.input(0)), widened(op.input(1)));
        return {cast(reduce_terms(op, terms), op.input(0).dtype())};
      },
  });
}

}  // namespace ops

Variable cross_entropy(const Input& logits, const Input& labels, const CrossEntropyOptions& options) {
  if (options.smoothing != 0 || options.class_weights.defined() || options.ignore_index) {
    return ops::add_nll_loss(logits, labels, options, true);
  }
  return apply_op("cross_entropy", {logits, labels}, {{"axis", options.axis}, ops::kReduction.set(options.reduction)});
}

Variable mean_squared_error(const Input& prediction, const Input& target, Reduction reduction) {
  return apply_op("mean_squared_error", {prediction, target}, {ops::kReduction.set(reduction)});
}

}  // namespace dodiff
