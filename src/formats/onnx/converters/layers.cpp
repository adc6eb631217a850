// Products, normalisations and losses.
#include "dodiff/ops/einsum.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/lrn.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/tiling.hpp"
#include "formats/import/statistics.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/roles.hpp"

namespace dodiff::onnx {
namespace {

double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5); }

Variable convert_gemm(const Call& node) {
  const Call call = with_ranks(node, {0, 1}, 2);
  const auto scaled = [&](const Variable& x, std::string_view name) {
    const double factor = call.real(name, 1);
    return factor == 1 ? x : x * factor;
  };
  const Variable product = scaled(
      matmul(call.input(), call.input(1), {.transpose_a = call.flag("transA"), .transpose_b = call.flag("transB")}),
      "alpha");
  return call.has_input(2) && call.real("beta", 1) != 0 ? product + scaled(call.input(2), "beta") : product;
}

// An exporter stores equal tensors once, so a fresh network's variances may be the same tensor as its scales. In
// training mode, a statistic that is shared so gets state of its own.
Variable statistic(const Call& call, std::size_t index) {
  Variable given = call.input(index);
  const bool is_parameter = given.kind() == VariableKind::parameter;
  if (!is_training_batch_norm(call.node())) return is_parameter ? call.graph().constant(given.value()) : given;
  const Tensor value = is_parameter ? given.value() : call.known(given);
  if (!value.defined()) return given;
  return add_running_statistic(call.graph(), call.node().name() + (index == 3 ? "/running_mean" : "/running_var"),
                               value);
}

Variables normalize_batch(const Call& call) {
  const Variable x = call.input();
  const Variable scale = call.input(1);
  const Variable bias = call.input(2);
  const Variable mean = call.input(3);
  const Variable variance = call.input(4);
  const bool trains = is_training_batch_norm(call.node());
  // Each position of a sample has its own statistics.
  if (!trains && (!call.flag("spatial", true) || (x.shape().has_rank() && x.rank() == 1)) &&
      scale.rank() >= x.rank() - 1) {
    return {(x - mean) * (scale * rsqrt(variance + epsilon_of(call))) + bias};
  }
  if (!trains) return {batch_norm(x, scale, bias, mean, variance, {.epsilon = epsilon_of(call)})};
  return add_node(call.graph(), "batch_norm_layer", call.inputs(),
                  {{"epsilon", epsilon_of(call)},
                   {"momentum", 1 - call.real("momentum", 0.9)},
                   {"unbiased", false},
                   {"training", true}});
}

Values convert_batch_normalization(const Call& call) {
  const Variables results = normalize_batch(
      widened(call.with_inputs({call.input(), call.input(1), call.input(2), statistic(call, 3), statistic(call, 4)})));
  Values outputs;
  for (const Variable& result : results) {
    outputs.emplace_back(cast(result, call.input(outputs.empty() ? 0 : 2 + outputs.size()).dtype()));
  }
  if (call.opset() >= 14 || outputs.size() != 3 || !(call.wants(3) || call.wants(4))) return outputs;
  // Before opset 14, the batch's own mean and variance are outputs too.
  const Variable x = widened(call.input());
  Sizes axes = iota(x.rank());
  std::erase(axes, 1);
  outputs.emplace_back(cast(mean(x, axes), call.input().dtype()));
  outputs.emplace_back(cast(variance(x, axes), call.input().dtype()));
  return outputs;
}

Values convert_layer_normalization(const Call& call) {
  const Call wide = widened(call);
  const Variable x = wide.input();
  const LayerNormOptions options{.axis = call.integer("axis", -1), .epsilon = epsilon_of(call)};
  const Variable bias = wide.has_input(2) ? wide.input(2) : zeros_like(wide.input(1));
  const Variable y = cast(layer_norm(x, wide.input(1), bias, options), call.input().dtype());
  if (!call.wants(1) && !call.wants(2)) return {y};
  Sizes axes = iota(x.rank());
  axes.erase(axes.begin(), axes.begin() + normalize_axis(options.axis, x.rank()));
  const DType stash = call.dtype("stash_type", float32);
  return {y, cast(mean(x, axes, true), stash),
          cast(rsqrt(variance(x, axes, {.keep_dims = true}) + options.epsilon), stash)};
}

// The result has the scale's type.
Variable convert_rms_normalization(const Call& call) {
  const Call wide = widened(call);
  const LayerNormOptions options{.axis = call.integer("axis", -1), .epsilon = epsilon_of(call)};
  return cast(rms_norm(wide.input(), wide.input(1), options), call.input(1).dtype());
}

Variable convert_instance_normalization(const Call& call) {
  return instance_norm(call.input(), call.input(1), call.input(2), {.epsilon = epsilon_of(call)});
}

// Before opset 21, a whole group shared a scale and a bias.
Variable convert_group_normalization(const Call& call) {
  const Variable x = call.input();
  const std::int64_t groups = call.integer("num_groups");
  const auto by_channel = [&](std::size_t index) {
    if (call.opset() >= 21) return call.input(index);
    return repeat(call.input(index), call.as_integers(floor_divide(ops::size_along(x, 1), groups)));
  };
  return group_norm(x, groups, by_channel(1), by_channel(2), {.epsilon = epsilon_of(call)});
}

Variable convert_lrn(const Call& call) {
  const std::int64_t size = call.integer("size");
  if (size < 1) fail("attribute \"size\" must be positive, not {}", size);
  return lrn(call.input(), {.radius = (size - 1) / 2,
                            .bias = call.real("bias", 1),
                            .alpha = call.real("alpha", 1e-4) / static_cast<double>(size),
                            .beta = call.real("beta", 0.75),
                            .axis = 1,
                            .even = size % 2 == 0});
}

CrossEntropyOptions loss_options(const Call& call) {
  CrossEntropyOptions options{.axis = 1,
                              .reduction = static_cast<Reduction>(call.choice("reduction", {"mean", "sum", "none"})),
                              .class_weights = call.optional_input(2)};
  if (call.has("ignore_index")) options.ignore_index = call.integer("ignore_index");
  return options;
}

}  // namespace

Converters layer_converters() {
  return {
      {"BatchNormalization", convert_batch_normalization},
      {"Det", [](const Call& call) { return det(call.input()); }},
      {"Einsum", [](const Call& call) { return einsum(call.text("equation", ""), call.inputs()); }},
      {"Gemm", widely<convert_gemm>},
      {"GroupNormalization", widely<convert_group_normalization>},
      {"InstanceNormalization", widely<convert_instance_normalization>},
      {"LRN", convert_lrn},
      {"LayerNormalization", convert_layer_normalization},
      {"MatMul", [](const Call& call) { return matmul(call.input(), call.input(1)); }},
      {"NegativeLogLikelihoodLoss",
       [](const Call& call) { return nll_loss(call.input(), call.input(1), loss_options(call)); }},
      {"RMSNormalization", convert_rms_normalization},
      {"SoftmaxCrossEntropyLoss",
       [](const Call& call) {
         return Values{cross_entropy(call.input(), call.input(1), loss_options(call)), log_softmax(call.input(), 1)};
       }},
  };
}

}  // namespace dodiff::onnx
