#include <algorithm>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/normalize/group_norm.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/size.hpp"

// Group norm, instance norm and batch norm.
namespace dodiff {
namespace ops {
namespace {

enum NormInput : std::uint8_t { kX, kScale, kBias, kMean, kVariance };

Variable per_channel(const BuildContext& op, NormInput input, std::int64_t axis) {
  constexpr std::array<const char*, 5> kRoles{"", "the scale", "the bias", "the mean", "the variance"};
  return along_axis(kRoles.at(input), op.input(input), op.input(kX), axis);
}

std::int64_t channel_axis(const BuildContext& op) {
  expect_rank("the input", op.input(kX), 2);
  return op.attribute<bool>("channels_last") ? -1 : 1;
}

// A tensor like the op's input, with each group of each sample as a row for layer_norm.
class GroupRows {
 public:
  explicit GroupRows(const BuildContext& op) : axis(channel_axis(op)), epsilon_(op.attribute<double>("epsilon")) {
    const Variable& x = op.input(kX);
    const Size groups(op, "groups");
    const Size channels(x, axis);
    if (can_check(groups.is_known()) &&
        (groups.number() < 1 || (can_check(channels.is_known()) && channels.number() % groups.number() != 0))) {
      fail("cannot cut the channels of {} into {} groups", x, groups.number());
    }
    const SizeList spatial = axis == 1 ? axis_sizes(x, 2) : axis_sizes(x, 1, -1);
    image_ = SizeList{Size(x, 0), channels} | spatial;
    planes_ = {Size(x, 0), channels, product_of(spatial)};
    rows_ = {Size(x, 0), groups, channels / groups * planes_.back()};
  }

  // What layer_norm gives, or given a gradient, the first result of layer_norm_bp.
  Variable standardized(const Variable& x, const Variable& gradient = {}) const {
    Variables inputs{reshaped(channels_first(x), rows_), filled(x, {rows_.back()}, 1), filled(x, {rows_.back()}, 0)};
    if (gradient.defined()) inputs.push_back(reshaped(channels_first(gradient), rows_));
    const Variables results =
        add_node(x.graph(), gradient.defined() ? "layer_norm_bp" : "layer_norm", inputs, {{"epsilon", epsilon_}});
    Variable image = reshaped(results.front(), image_);
    return axis == 1 ? image : move_axis(image, 1, axis);
  }

  // [batch, channels].
  Variable plane_sums(const Variable& x) const { return sum(reshaped(channels_first(x), planes_), 2); }

  std::int64_t axis;

 private:
  Variable channels_first(const Variable& x) const { return axis == 1 ? x : move_axis(x, axis, 1); }

  double epsilon_;
  SizeList image_;
  SizeList planes_;
  SizeList rows_;
};

Variable decompose_group_norm(const BuildContext& op) {
  const GroupRows rows(op);
  return rows.standardized(op.input(kX)) * per_channel(op, kScale, rows.axis) + per_channel(op, kBias, rows.axis);
}

Variables decompose_group_norm_bp(const BuildContext& op) {
  const GroupRows rows(op);
  const Variable& x = op.input(kX);
  const Variable& gradient = op.input(2);
  expect_shape("the gradient", gradient, x.shape());
  return {rows.standardized(x, chain(gradient, per_channel(op, kScale, rows.axis))),
          rows.plane_sums(chain(gradient, rows.standardized(x))), rows.plane_sums(gradient)};
}

Gradients differentiate_group_norm(const DiffContext& op) {
  const Variables parts =
      add_node(op.graph(), "group_norm_bp", {op.input(kX), op.input(kScale), op.gradient()}, op.attributes());
  return {parts[kX], sum(parts[kScale], 0), sum(parts[kBias], 0)};
}

kernels::GroupNorm group_norm_problem(const InferContext& op) {
  const auto [batch, channels, positions] = around_axis(op.shape(kX).sizes(), 1);
  const auto groups = op.attribute<std::int64_t>("groups");
  return {.groups = {op.dtype(kX), batch * groups, channels / groups * positions, op.attribute<double>("epsilon")},
          .channels = channels,
          .positions = positions};
}

// The kernels fill their vectors with one channel's positions.
bool fits_group_norm_kernel(const InferContext& op) {
  constexpr std::int64_t kFewestPositions = 16;
  return !op.attribute<bool>("channels_last") && group_norm_problem(op).positions >= kFewestPositions;
}

void add_group_norm_ops(OpDefs& all, const AttributeDef& epsilon) {
  const Signature forward{.inputs = 3,
                          .attributes = {{"groups", AttributeKind::integer}, epsilon, {"channels_last", false}},
                          .takes = Takes::reals,
                          .traits = Trait::infallible};
  add_composite(all,
                {"group_norm", "Normalises each group of a sample's channels, then scales and shifts each channel.",
                 "GroupNormalization"},
                forward, decompose_group_norm);
  all.back().doDiff = differentiate_group_norm;
  all.back().kernel = [](const KernelContext& op) { return kernels::group_norm(group_norm_problem(op)); };
  all.back().accepts = fits_group_norm_kernel;

  Signature backward = forward;
  backward.outputs = 3;
  add_composite(all,
                {"group_norm_bp",
                 "From (x, scale, gradient): group_norm's gradient at x, and each sample's share of those at the scale "
                 "and the bias."},
                backward, decompose_group_norm_bp);
  all.back().kernel = [](const KernelContext& op) { return kernels::group_norm_bp(group_norm_problem(op)); };
  all.back().accepts = fits_group_norm_kernel;

  add_composite(all, {"instance_norm", "group_norm with a group for each channel.", "InstanceNormalization"},
                {.inputs = 3, .attributes = {epsilon, {"channels_last", false}}, .takes = Takes::reals},
                [](const BuildContext& op) {
                  const Integers groups = greatest(Size(op.input(kX), channel_axis(op)), 1);
                  return apply_op("group_norm", op.inputs(), with(op.attributes(), {{"groups", groups}}));
                });
}

// The inputs of a batch norm in their computing type. Beside a half-precision x, the others may be float32.
Variables batch_norm_inputs(const BuildContext& op) {
  const Variable& x = op.input(kX);
  for (const Variable& input : op.inputs()) {
    if (input.dtype() != x.dtype() && input.dtype() != computing_type(x.dtype())) {
      fail("{} and {} must have the same type; cast one of them", x, input);
    }
  }
  return widened(op.inputs());
}

Variable rescaled(const BuildContext& op, const Variable& distances, const Variable& inverse_deviation) {
  const auto axis = op.attribute<std::int64_t>("axis");
  return distances * (per_channel(op, kScale, axis) * inverse_deviation) + per_channel(op, kBias, axis);
}

Variable by_stored_statistics(const BuildContext& op) {
  const auto axis = op.attribute<std::int64_t>("axis");
  const Variable distances = op.input(kX) - per_channel(op, kMean, axis);
  return rescaled(op, distances, rsqrt(per_channel(op, kVariance, axis) + not_negative(op, "epsilon")));
}

Variables by_batch_statistics(const BuildContext& op) {
  const Variable& x = op.input(kX);
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), x.rank());
  expect_shape("the running mean", op.input(kMean), {x.shape()[axis]});
  expect_shape("the running variance", op.input(kVariance), {x.shape()[axis]});
  Sizes axes = iota(x.rank());
  SizeList others = axis_sizes(x);
  axes.erase(axes.begin() + axis);
  others.erase(others.begin() + axis);
  const Size count = product_of(others);
  if (count.is(1)) fail("{} has one value a channel, which has no variance to train with", x);
  const double momentum = real_within(op, "momentum", 0, 1);
  if (count.is(0)) return {by_stored_statistics(op), identity(op.input(kMean)), identity(op.input(kVariance))};

  const Variable distances = centered(x, axes);
  const Variable variance = mean(square(distances), axes, true);
  const Variable terms = count.scalar(op.graph(), x.dtype());
  const Variable estimate = op.attribute<bool>("unbiased") ? variance * (terms / (terms - 1)) : variance;
  const auto updated = [&](NormInput running, const Variable& statistic) {
    return chain(op.input(running), 1 - momentum) + chain(squeeze(statistic, axes), momentum);
  };
  return {rescaled(op, distances, inverse_root_mean_square(distances, axes, not_negative(op, "epsilon"))),
          updated(kMean, mean(x, axes, true)), updated(kVariance, estimate)};
}

Variable decompose_batch_norm(const BuildContext& op) {
  return cast(by_stored_statistics({op, op.graph(), batch_norm_inputs(op)}), op.input(kX).dtype());
}

Variables decompose_batch_norm_training(const BuildContext& op) {
  const Variables results = by_batch_statistics({op, op.graph(), batch_norm_inputs(op)});
  return {cast(results[0], op.input(kX).dtype()), cast(results[1], op.input(kMean).dtype()),
          cast(results[2], op.input(kVariance).dtype())};
}

Variables decompose_batch_norm_training_bp(const BuildContext& op) {
  const Variable& x = op.input(kX);
  const Variable& gradient = op.input(3);
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), x.rank());
  expect_rank("the input", x, 2);
  expect_shape("the bias", op.input(kBias), {x.shape()[axis]});
  expect_shape("the gradient", gradient, x.shape());
  const Variable scale = per_channel(op, kScale, axis);
  Sizes axes = iota(x.rank());
  axes.erase(axes.begin() + axis);
  const Variable distances = centered(x, axes);
  const Variable inverse_deviation = inverse_root_mean_square(distances, axes, not_negative(op, "epsilon"));
  const Variable standardized = distances * inverse_deviation;
  const Variable products = chain(gradient, standardized);
  const Variable spread = mean(gradient, axes, true) + chain(mean(products, axes, true), standardized);
  const Variable at_x = chain(gradient - spread, chain(scale, inverse_deviation));
  return {at_x, sum(products, axes), sum(gradient, axes)};
}

Gradients differentiate_batch_norm_training(const DiffContext& op) {
  if (op.has_gradient(1) || op.has_gradient(2)) {
    // Copies tell the inputs apart, should one variable be given twice.
    Variables inputs = op.inputs();
    for (Variable& input : inputs) input = identity(input);
    const auto given = [&](std::size_t output) { return op.has_gradient(output) ? op.gradient(output) : Variable(); };
    return op.backpropagate(decompose_batch_norm_training({op, op.graph(), inputs}), inputs,
                            {given(0), given(1), given(2)});
  }
  Variables inputs = widened(Variables{op.input(kX), op.input(kScale), op.input(kBias)});
  inputs.push_back(unrounded(op.gradient()));
  return add_node(op.graph(), "batch_norm_training_bp", inputs,
                  {{"axis", op.attribute("axis")}, {"epsilon", op.attribute("epsilon")}});
}

}  // namespace

void add_channel_norm_ops(OpDefs& all) {
  const AttributeDef epsilon{"epsilon", LayerNormOptions().epsilon};
  add_group_norm_ops(all, epsilon);
  add_composite(all,
                {"batch_norm",
                 "Normalises, scales and shifts each channel, from (x, scale, bias, mean, variance).",
                 "BatchNormalization",
                 "FusedBatchNormV3",
                 {"SDNN.batchNorm"}},
                {.inputs = 5, .attributes = {{"axis", 1}, epsilon}, .takes = Takes::reals, .traits = Trait::any_dtype},
                decompose_batch_norm);
  all.back().other_tensorflow_names = {"FusedBatchNorm", "FusedBatchNormV2"};
  add_composite(
      all, {"batch_norm_training", "batch_norm by the batch's own statistics, and the next running mean and variance."},
      {.inputs = 5,
       .outputs = 3,
       .attributes = {{"axis", 1}, epsilon, {"momentum", BatchNormOptions().momentum}, {"unbiased", true}},
       .takes = Takes::reals,
       .traits = Trait::any_dtype},
      decompose_batch_norm_training);
  all.back().dtypes = [](const InferContext& op) {
    return std::vector{op.dtype(kX), op.dtype(kMean), op.dtype(kVariance)};
  };
  all.back().doDiff = differentiate_batch_norm_training;
  add_composite(
      all,
      {"batch_norm_training_bp",
       "From (x, scale, bias, gradient): the gradients of batch_norm_training's first result at the first three."},
      {.inputs = 4, .outputs = 3, .attributes = {{"axis", 1}, epsilon}, .takes = Takes::reals},
      decompose_batch_norm_training_bp);
}

}  // namespace ops

Variable group_norm(const Input& x, Integer groups, const Input& scale, const Input& bias,
                    const GroupNormOptions& options) {
  return apply_op("group_norm", {x, scale, bias},
                  {{"groups", groups}, {"epsilon", options.epsilon}, {"channels_last", options.channels_last}});
}

Variable instance_norm(const Input& x, const Input& scale, const Input& bias, const GroupNormOptions& options) {
  return apply_op("instance_norm", {x, scale, bias},
                  {{"epsilon", options.epsilon}, {"channels_last", options.channels_last}});
}

Variable batch_norm(const Input& x, const Input& scale, const Input& bias, const Input& mean, const Input& variance,
                    const BatchNormOptions& options) {
  return apply_op("batch_norm", {x, scale, bias, mean, variance},
                  {{"axis", options.axis}, {"epsilon", options.epsilon}});
}

BatchNormResult batch_norm_training(const Input& x, const Input& scale, const Input& bias, const Input& running_mean,
                                    const Input& running_variance, const BatchNormOptions& options) {
  const Variables results = add_node(x.graph(), "batch_norm_training", {x, scale, bias, running_mean, running_variance},
                                     {{"axis", options.axis},
                                      {"epsilon", options.epsilon},
                                      {"momentum", options.momentum},
                                      {"unbiased", options.unbiased}});
  return {.output = results[0], .running_mean = results[1], .running_variance = results[2]};
}

}  // namespace dodiff
