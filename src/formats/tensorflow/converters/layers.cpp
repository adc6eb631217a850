// Products, normalisations and losses.
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/einsum.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/lrn.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/import/statistics.hpp"
#include "formats/tensorflow/converters/layout.hpp"
#include "ops/support/axes.hpp"

namespace dodiff::tensorflow {
namespace {

Variable convert_matmul(const Call& call) {
  return matmul(with_rank(call.input(0), 2), with_rank(call.input(1), 2),
                {.transpose_a = call.node.flag("transpose_a"), .transpose_b = call.node.flag("transpose_b")});
}

Variable convert_batch_matmul(const Call& call) {
  const DType dtype = call.node.dtype("Tout", call.input().dtype());
  return matmul(cast(call.input(0), dtype), cast(call.input(1), dtype),
                {.transpose_a = call.node.flag("adj_x"), .transpose_b = call.node.flag("adj_y")});
}

// A label that the result repeats puts the values on a diagonal.
Variable convert_einsum(const Call& call) {
  const std::string equation = call.node.text("equation");
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos) fail(R"(the equation "{}" has no "->")", equation);
  const std::string labels = equation.substr(arrow + 2);
  const auto is_repeat = [&](std::size_t place) { return labels[place] != '.' && labels.find(labels[place]) < place; };
  std::string distinct;
  for (std::size_t place = 0; place < labels.size(); ++place) {
    if (!is_repeat(place)) distinct += labels[place];
  }
  Variable y = einsum(equation.substr(0, arrow + 2) + distinct, call.inputs);
  if (distinct == labels) return y;
  const auto surplus = static_cast<int>(y.rank() - std::ssize(distinct));
  const auto axis_at = [&](std::size_t place) {
    return static_cast<int>(place) + (place > labels.find('.') ? surplus : 0);
  };
  for (std::size_t place = 0; place < labels.size(); ++place) {
    if (!is_repeat(place)) continue;
    y = expand_dims(y, axis_at(place));
    const int first = axis_at(labels.find(labels[place]));
    const Variable rows = ops::positions_along(y, first);
    y = where(equal(rows, ops::lying_along(reshape(rows, -1), axis_at(place), y.rank())), y, 0);
  }
  return y;
}

// A vector with an element for each channel, made to broadcast against x.
Variable along_channels(const Variable& vector, const Variable& x, bool channels_last) {
  if (channels_last) return vector;
  if (!x.shape().has_rank()) {
    const Variable ones = broadcast_to(x.graph().constant(Tensor::scalar<std::int64_t>(1)), shape_of(shape_of(x)) - 2);
    return reshape(vector, concatenate({shape_of(vector), ones}));
  }
  Sizes axes = iota(std::max(x.rank() - 1, 1));
  axes.erase(axes.begin());
  return axes.empty() ? vector : expand_dims(vector, axes);
}

Variable convert_bias_add(const Call& call) {
  return call.input(0) + along_channels(with_rank(call.input(1), 1), call.input(0), is_channels_last(call));
}

// A layer in training mode, whose running statistics start from the node's own if it has any. A share of 1 means that
// other nodes did the averaging, which freezing has removed, so the layer then has the usual momentum.
Variable training_batch_norm(const Call& call, const Variable& x, const BatchNormOptions& options, double share) {
  const Variable& scale = call.input(1);
  const auto statistic = [&](std::size_t input, const char* name, double fresh) {
    const Variable& given = call.input(input);
    Tensor value = call.known(given);
    const bool is_missing =
        given.shape().element_count() == 0 || (share == 1 && !provably_equal(given.shape(), scale.shape()));
    if (is_missing && !scale.shape().is_static()) return full_like(scale, fresh);
    if (is_missing) value = Tensor::full(scale.dtype(), scale.shape().sizes(), fresh);
    return value.defined() ? add_running_statistic(call.graph, call.node.name + name, value) : given;
  };
  return add_node(call.graph, "batch_norm_layer",
                  {x, scale, call.input(2), statistic(3, "/moving_mean", 0), statistic(4, "/moving_variance", 1)},
                  {{"axis", options.axis},
                   {"epsilon", options.epsilon},
                   {"momentum", share == 1 ? options.momentum : share},
                   {"training", true}})
      .front();
}

// The output, the next running mean and variance, the mean and variance that were used, and an unused scalar.
Variables convert_batch_norm(const Call& call) {
  const bool channels_last = is_channels_last(call);
  const Variable& scale = call.input(1);
  const auto rank = static_cast<int>(call.node.text("data_format", "NHWC").size());
  const Variable x = cast(with_rank(call.input(0), rank), scale.dtype());
  Variable center = call.input(3);
  Variable spread = call.input(4);
  Variable next_center = center;
  Variable next_spread = spread;
  const BatchNormOptions options{.axis = channels_last ? rank - 1 : 1, .epsilon = call.node.real("epsilon", 1e-4F)};
  Variable y;
  if (call.node.flag("is_training", true)) {
    Sizes axes = iota(rank);
    axes.erase(axes.begin() + options.axis);
    center = mean(x, axes);
    spread = variance(x, axes);
    const Variable count = cast(element_count(x) / maximum(size_at(x, options.axis), 1), x.dtype());
    const double share = call.node.real("exponential_avg_factor", 1);
    const auto blend = [&](const Variable& old, const Variable& now) {
      return share == 1 ? now : (1 - share) * old + share * now;
    };
    next_center = blend(next_center, center);
    next_spread = blend(next_spread, spread * (count / maximum(count - 1, 1)));
    y = training_batch_norm(call, x, options, share);
  } else {
    y = batch_norm(x, scale, call.input(2), center, spread, options);
  }
  return {cast(y, call.input(0).dtype()), next_center, next_spread, center, spread, call.constant(x.dtype(), 0)};
}

Variable convert_lrn(const Call& call) {
  return lrn(call.input(), {.radius = call.node.integer("depth_radius", 5),
                            .bias = call.node.real("bias", 1),
                            .alpha = call.node.real("alpha", 1),
                            .beta = call.node.real("beta", 0.5F)});
}

// Each loss, and its gradient by the logits. Logits and labels are broadcast against each other.
Variables convert_cross_entropy(const Call& call) {
  const Variable& labels = call.input(1);
  Variable logits = call.input(0);
  if (!provably_equal(logits.shape(), labels.shape())) logits = broadcast_to(logits, shape_of(logits + labels));
  return {-sum(labels * log_softmax(logits), -1), softmax(logits) - labels};
}

Variables convert_sparse_cross_entropy(const Call& call) {
  const Variable logits = with_rank(call.input(0), 2);
  const Variable labels = with_rank(call.input(1), 1);
  return {cross_entropy(logits, labels, {.reduction = Reduction::none}),
          softmax(logits) - one_hot(labels, call.as_integers(size_at(logits, 1)), logits.dtype())};
}

}  // namespace

Converters layer_converters() {
  return {
      {"BatchMatMul", convert_batch_matmul},
      {"BatchMatMulV2", convert_batch_matmul},
      {"BatchMatMulV3", convert_batch_matmul},
      {"BiasAdd", convert_bias_add},
      {"Einsum", convert_einsum},
      {"FusedBatchNorm", convert_batch_norm},
      {"FusedBatchNormV2", convert_batch_norm},
      {"FusedBatchNormV3", convert_batch_norm},
      {"LRN", convert_lrn},
      {"LogSoftmax", "log_softmax"},
      {"MatMul", convert_matmul},
      {"Softmax", "softmax"},
      {"SoftmaxCrossEntropyWithLogits", convert_cross_entropy},
      {"SparseSoftmaxCrossEntropyWithLogits", convert_sparse_cross_entropy},
  };
}

}  // namespace dodiff::tensorflow
