#include <limits>
#include <numbers>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/statistics.hpp"
#include "ops/nn/loss_rules.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/size.hpp"

// The losses that are made of other ops.
namespace dodiff {
namespace ops {
namespace {

constexpr Choice<WeightedReduction, 4> kWeightedReduction{"reduction", {"mean", "mean_nonzero", "sum", "none"}};

using Terms = Variable (*)(const BuildContext& op, const Variable& prediction, const Variable& target);

template <Terms kTerms>
OpDef& add_paired_loss(OpDefs& all, const OpNames& names, std::vector<AttributeDef> attributes = {}) {
  OpDef& record = add_composite(all, names, {.inputs = 2, .takes = Takes::reals}, [](const BuildContext& op) {
    const Variable& prediction = op.input(0);
    const Variable& target = op.input(1);
    expect_paired(prediction.shape(), target.shape(), message("{} and {}", prediction, target));
    return reduce_terms(op, kTerms(op, prediction, target));
  });
  attributes.push_back(kReduction.declared(Reduction::mean));
  record.attributes = std::move(attributes);
  return record;
}

Variable absolute_errors(const BuildContext& /*op*/, const Variable& prediction, const Variable& target) {
  return abs(prediction - target);
}

Variable huber_terms(const BuildContext& op, const Variable& prediction, const Variable& target) {
  const double delta = not_negative(op, "delta");
  const Variable error = prediction - target;
  const Variable near = clip(error, -delta, delta);
  // The square is spelled out, so that it is smooth at 0 if the prediction is a norm.
  return 0.5 * square(near) + near * (error - near);
}

Variable hinge_terms(const BuildContext& /*op*/, const Variable& prediction, const Variable& labels) {
  return relu(1 + where(labels > 0, -prediction, prediction));
}

Variable cosine_terms(const BuildContext& op, const Variable& prediction, const Variable& target) {
  return cosine_distance(prediction, target, op.attribute("axis"));
}

// The mean over pairs of (e_i - e_j)² is twice the unbiased variance of e.
Variable pairwise_terms(const BuildContext& /*op*/, const Variable& prediction, const Variable& target) {
  const Variable errors = prediction - target;
  expect_rank("the errors", errors, 1);
  const Size count = product_of(axis_sizes(errors, 1));
  const Variable squares = sum(square(centered(reshaped(errors, {Size(errors, 0), count}), 1)), 1);
  return squares * (2 / greatest(count - 1, 1).scalar(errors.graph(), errors.dtype()));
}

Variable divergence_terms(const BuildContext& /*op*/, const Variable& log_probabilities, const Variable& target) {
  return chain(target, log(where(equal(target, 0), 1, target)) - log_probabilities);
}

Variable poisson_terms(const BuildContext& op, const Variable& log_rate, const Variable& counts) {
  Variable terms = exp(log_rate) - chain(counts, log_rate);
  if (!op.attribute<bool>("full")) return terms;
  const Variable stirling = counts * log(counts) - counts + 0.5 * log(2 * std::numbers::pi * counts);
  return terms + where(counts > 1, stirling, 0);
}

// Given each term's loss if its label is 1, and if it is 0.
Variable mixed_by_labels(const BuildContext& op, const Variable& if_one, const Variable& if_zero) {
  const double smoothing = real_within(op, "smoothing", 0, 1);
  const Variable labels = smoothing == 0 ? op.input(1) : op.input(1) * (1 - smoothing) + smoothing / 2;
  return chain(op.inputs().size() == 3 ? labels * op.input(2) : labels, if_one) + chain(1 - labels, if_zero);
}

Variable binary_terms(const BuildContext& op, const Variable& probabilities, const Variable& /*labels*/) {
  const double epsilon = not_negative(op, "epsilon");
  if (epsilon == 0) return mixed_by_labels(op, -log(probabilities), -log1p(-probabilities));
  const Variable p = epsilon < std::numeric_limits<float>::min() ? cast(probabilities, float64) : probabilities;
  // Near 1, epsilon - p would round epsilon away, while 1 - p is exact. Near 0, 1 - p would round p away.
  const Variable if_zero = -where(p < 0.5, log1p(epsilon - p), log((1 - p) + epsilon));
  return mixed_by_labels(op, cast(-log(p + epsilon), probabilities.dtype()), cast(if_zero, probabilities.dtype()));
}

Variable logit_terms(const BuildContext& op, const Variable& logits, const Variable& /*labels*/) {
  return mixed_by_labels(op, softplus(-logits), softplus(logits));
}

Variable decompose_nll_loss(const BuildContext& op) {
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), op.input(0).rank());
  const bool from_logits = op.attribute<bool>("from_logits");
  const Variable logarithms = from_logits ? log_softmax(op.input(0), axis) : op.input(0);
  const double smoothing = real_within(op, "smoothing", 0, 1);
  const auto& ignored = op.attribute<Sizes>("ignore_index");
  const Size classes(op.input(0), axis);
  const Variable weights = op.inputs().size() == 3 ? op.input(2) : filled(op.input(0), {classes}, 1);
  const Variable weighted = chain(logarithms, along_axis("the class weights", weights, logarithms, axis));
  const auto smoothed = [&](const Variable& terms) {
    return smoothing == 0 ? terms : chain(terms, 1 - smoothing) - mean(weighted, axis) * smoothing;
  };
  if (!is_integer(op.input(1).dtype())) {
    if (!ignored.empty()) fail("ignore_index needs integer labels, not {}", op.input(1));
    expect_shape("the labels", op.input(1), logarithms.shape());
    return reduce_terms(op, smoothed(-sum(chain(op.input(1), weighted), axis)));
  }

  Dims dims = logarithms.shape().dims();
  dims.erase(dims.begin() + axis);
  expect_shape("the labels", op.input(1), dims);
  const Variable given = cast(op.input(1), int64);
  Variable kept = full(op.graph(), boolean, sizes_of(given), 1);
  for (const std::int64_t label : ignored) kept = logical_and(kept, not_equal(given, label));
  const Variable labels =
      ensured_up_to(where(kept, given, 0), (classes - 1).scalar(op.graph()), "a label is not one of the classes");
  const Variable own_weights = where(kept, gather(weights, labels), 0);
  const Variable losses = from_logits ? cross_entropy(op.input(0), labels, {.axis = axis, .reduction = Reduction::none})
                                      : -squeeze(gather_elements(logarithms, expand_dims(labels, axis), axis), axis);
  const Variable terms = where(kept, smoothed(chain(losses, own_weights)), 0);
  return kReduction.of(op) == Reduction::mean ? sum(terms) / sum(own_weights) : reduce_terms(op, terms);
}

Variable decompose_weighted_loss(const BuildContext& op) {
  const Variable& losses = op.input(0);
  expect_broadcast_to("the weights", op.input(1), losses);
  const Variable weights = broadcast_to(op.input(1), sizes_of(losses));
  const WeightedReduction reduction = kWeightedReduction.of(op);
  Variable terms = chain(losses, weights);
  if (reduction == WeightedReduction::none) return terms;
  if (reduction == WeightedReduction::sum) return sum(terms);
  const Variable total =
      sum(reduction == WeightedReduction::mean ? weights : cast(not_equal(weights, 0), weights.dtype()));
  return where(equal(total, 0), 0, sum(terms) / total);
}

Variable apply_paired(const char* op, const Variable& prediction, const Variable& target, Reduction reduction,
                      Attributes attributes = {}, const Variable& optional = {}) {
  attributes.insert(kReduction.set(reduction));
  return apply_op(op, optional.defined() ? Variables{prediction, target, optional} : Variables{prediction, target},
                  attributes);
}

}  // namespace

Variable add_nll_loss(const Variable& scores, const Variable& labels, const CrossEntropyOptions& options,
                      bool from_logits) {
  return apply_paired("nll_loss", scores, labels, options.reduction,
                      {{"axis", options.axis},
                       {"smoothing", options.smoothing},
                       {"ignore_index", options.ignore_index ? Sizes{*options.ignore_index} : Sizes{}},
                       {"from_logits", from_logits}},
                      options.class_weights);
}

void add_composed_loss_ops(OpDefs& all) {
  add_paired_loss<absolute_errors>(
      all, {"mean_absolute_error", "abs(prediction - target), reduced.", "", "", {"SDLoss.absoluteDifference"}});
  add_paired_loss<huber_terms>(
      all,
      {"huber_loss", "Half the squared error up to `delta`, and then a straight line.", "", "", {"SDLoss.huberLoss"}},
      {{"delta", 1.0}});
  add_paired_loss<hinge_terms>(all, {"hinge_loss",
                                     "max(0, 1 - prediction) for a positive label, else max(0, 1 + prediction).",
                                     "",
                                     "",
                                     {"SDLoss.hingeLoss"}});
  add_paired_loss<cosine_terms>(all,
                                {"cosine_loss",
                                 "1 less the cosine of the angle between vectors along an axis.",
                                 "",
                                 "",
                                 {"SDLoss.cosineDistance"}},
                                {{"axis", -1}});
  add_paired_loss<pairwise_terms>(all,
                                  {"pairwise_squared_error",
                                   "Each sample's mean squared error in the differences of all pairs of its elements.",
                                   "",
                                   "",
                                   {"SDLoss.meanPairwiseSquaredError"}});
  add_paired_loss<divergence_terms>(all, {"kl_divergence", "target * (log(target) - log probabilities), reduced."});
  add_paired_loss<poisson_terms>(all,
                                 {"poisson_loss",
                                  "exp(log rate) - counts * log rate, and with `full` Stirling's log(counts!).",
                                  "",
                                  "",
                                  {"SDLoss.logPoisson"}},
                                 {{"full", false}});
  add_paired_loss<binary_terms>(all,
                                {"binary_cross_entropy",
                                 "The log loss of probabilities; a third input weighs the positive class.",
                                 "",
                                 "",
                                 {"SDLoss.logLoss"}},
                                {{"smoothing", 0.0}, {"epsilon", 0.0}})
      .inputs = {2, 3};
  add_paired_loss<logit_terms>(all,
                               {"binary_cross_entropy_with_logits",
                                "binary_cross_entropy of the sigmoid of logits.",
                                "",
                                "",
                                {"SDLoss.sigmoidCrossEntropy", "SDLoss.weightedCrossEntropyWithLogits"}},
                               {{"smoothing", 0.0}})
      .inputs = {2, 3};
  add_composite(all,
                {"nll_loss", "cross_entropy, given log probabilities or else logits; a third input weighs the classes.",
                 "NegativeLogLikelihoodLoss"},
                {.inputs = {2, 3},
                 .attributes = {{"axis", -1},
                                kReduction.declared(Reduction::mean),
                                {"smoothing", 0.0},
                                {"ignore_index", Sizes{}},
                                {"from_logits", false}},
                 .takes = Takes::reals},
                decompose_nll_loss);
  add_composite(all, {"l2_loss", "Half the sum of the squares.", "", "L2Loss", {"SDLoss.l2Loss"}},
                {.takes = Takes::reals}, [](const BuildContext& op) { return 0.5 * sum(square(op.input(0))); });
  add_composite(
      all,
      {"weighted_loss",
       "Terms times weights: their mean by weight, their mean over nonzero weights, their sum or each."},
      {.inputs = 2, .attributes = {kWeightedReduction.declared(WeightedReduction::mean)}, .takes = Takes::reals},
      decompose_weighted_loss);
}

}  // namespace ops

Variable nll_loss(const Input& log_probabilities, const Input& labels, const CrossEntropyOptions& options) {
  return ops::add_nll_loss(log_probabilities, labels, options, false);
}

Variable mean_absolute_error(const Input& prediction, const Input& target, Reduction reduction) {
  return ops::apply_paired("mean_absolute_error", prediction, target, reduction);
}

Variable huber_loss(const Input& prediction, const Input& target, Real delta, Reduction reduction) {
  return ops::apply_paired("huber_loss", prediction, target, reduction, {{"delta", delta}});
}

Variable hinge_loss(const Input& prediction, const Input& labels, Reduction reduction) {
  return ops::apply_paired("hinge_loss", prediction, labels, reduction);
}

Variable cosine_loss(const Input& prediction, const Input& target, Integer axis, Reduction reduction) {
  return ops::apply_paired("cosine_loss", prediction, target, reduction, {{"axis", axis}});
}

Variable pairwise_squared_error(const Input& prediction, const Input& target, Reduction reduction) {
  return ops::apply_paired("pairwise_squared_error", prediction, target, reduction);
}

Variable kl_divergence(const Input& log_probabilities, const Input& target, Reduction reduction) {
  return ops::apply_paired("kl_divergence", log_probabilities, target, reduction);
}

Variable poisson_loss(const Input& log_rate, const Input& counts, const PoissonLossOptions& options) {
  return ops::apply_paired("poisson_loss", log_rate, counts, options.reduction, {{"full", options.full}});
}

Variable binary_cross_entropy(const Input& probabilities, const Input& labels,
                              const BinaryCrossEntropyOptions& options) {
  return ops::apply_paired("binary_cross_entropy", probabilities, labels, options.reduction,
                           {{"smoothing", options.smoothing}, {"epsilon", options.epsilon}}, options.positive_weight);
}

Variable binary_cross_entropy_with_logits(const Input& logits, const Input& labels,
                                          const BinaryCrossEntropyOptions& options) {
  return ops::apply_paired("binary_cross_entropy_with_logits", logits, labels, options.reduction,
                           {{"smoothing", options.smoothing}}, options.positive_weight);
}

Variable l2_loss(const Input& x) { return apply_op("l2_loss", {x}); }

Variable weighted_loss(const Input& losses, const Input& weights, WeightedReduction reduction) {
  return apply_op("weighted_loss", {losses, weights}, {ops::kWeightedReduction.set(reduction)});
}

}  // namespace dodiff
