#include "dodiff/ops/distributions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/rounding.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/sorting.hpp"
#include "dodiff/ops/special.hpp"
#include "graph/builder.hpp"
#include "graph/random_state.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"

// Distributions that are functions of uniform or normal draws. The first input of each op is a key.
namespace dodiff::ops {
namespace {

Variable draws(const BuildContext& op, std::string_view source, DType dtype, const Attribute& shape) {
  return apply_op(source, {op.input(0)}, {{"dtype", dtype}, {"shape", shape}, {"stream", op.attribute("stream")}});
}

// A function of draws from `source` and of the op's parameters, in the type "dtype" but at least in float32.
Variable transformed(const BuildContext& op, std::string_view source,
                     Variable (*function)(const Variable& draws, const Variables& parameters)) {
  const DType dtype = op.attribute<DType>("dtype");
  if (!is_floating(dtype)) fail("the type must be floating, not {}", dtype);
  const DType wide = computing_type(dtype);
  const Variable drawn = draws(op, source, wide, op.attribute("shape"));
  Variables parameters;
  for (const Variable& parameter : std::span(op.inputs()).subspan(1))
    parameters.push_back(broadcast_to(cast(parameter, wide), sizes_of(drawn)));
  return cast(function(drawn, parameters), dtype);
}

Variable decompose_exponential(const BuildContext& op) {
  const Variables inputs{op.input(0), ensured(op.input(1), op.input(1) > 0, "a rate is not positive")};
  return transformed({op, op.graph(), inputs}, "random_uniform",
                     [](const Variable& u, const Variables& rate) { return -log1p(-u) / rate[0]; });
}

Variable decompose_log_normal(const BuildContext& op) {
  return transformed(op, "random_normal",
                     [](const Variable& z, const Variables& spread) { return exp(spread[0] + spread[1] * z); });
}

Variable decompose_truncated_normal(const BuildContext& op) {
  return transformed(op, "random_uniform", [](const Variable& u, const Variables& spread) {
    const Variable z = std::numbers::sqrt2 * erfinv((2 * u - 1) * std::erf(std::numbers::sqrt2));
    return spread[0] + spread[1] * clip(z, -2, 2);
  });
}

// Inverts the distribution function, which is tabulated wherever a float64 draw can reach it.
Variable decompose_binomial(const BuildContext& op) {
  constexpr std::int64_t kMostTrials = std::int64_t{1} << 32;
  const auto trials = op.attribute<std::int64_t>("trials");
  const double p = op.attribute<double>("probability");
  if (trials < 0 || trials > kMostTrials) fail("\"trials\" is {}, but must be from 0 to {}", trials, kMostTrials);
  if (!(p >= 0 && p <= 1)) fail("a probability must be from 0 to 1, but is {}", p);
  const auto n = static_cast<double>(trials);
  if (const DType dtype = op.attribute<DType>("dtype"); std::isinf(least_at_or_above(dtype, n))) {
    fail("{} cannot count {} trials", dtype, trials);
  }
  const auto reach = static_cast<std::int64_t>(9 * std::sqrt(n * p * (1 - p))) + 30;
  const std::int64_t mode = std::min(static_cast<std::int64_t>((n + 1) * p), trials);
  const std::int64_t low = std::max<std::int64_t>(mode - reach, 0);
  const std::int64_t high = std::min(mode + reach, trials);
  // How much more likely k + 1 successes are than k.
  const auto growth = [&](std::int64_t k) {
    return static_cast<double>(trials - k) * p / (static_cast<double>(k + 1) * (1 - p));
  };
  std::vector<double> weights(static_cast<std::size_t>(high - low + 1), 1);
  for (std::int64_t k = mode; k < high; ++k) weights[k + 1 - low] = weights[k - low] * growth(k);
  for (std::int64_t k = mode; k > low; --k) weights[k - 1 - low] = weights[k - low] / growth(k - 1);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const Variable levels = draws(op, "random_uniform", float64, op.attribute("shape")) * weights.back();
  weights.pop_back();
  const Variable bounds = op.graph().constant(Tensor({high - low}, weights));
  return cast(searchsorted(bounds, levels, {.right = true}) + low, op.attribute<DType>("dtype"));
}

Variable decompose_categorical(const BuildContext& op) {
  const Variable& logits = op.input(1);
  if (!is_floating(logits.dtype()) || logits.rank() == 0 || logits.shape()[-1] == 0) {
    fail("{} must have a floating type and a last axis of classes", logits);
  }
  const Variable bounds = cumsum(cast(softmax(widened(logits)), float64), -1);
  const Integers shape = joined(op.graph(), sizes_between(logits, 0, -1), op.attribute("count"));
  const Variable totals = slice(bounds, -1, kToEnd, -1);
  const Variable levels =
      draws(op, "random_uniform", float64, shape) *
      ensured(totals, totals > 0, "a row of logits has a NaN, inf, or nothing above -inf", ErrorKind::numerical);
  return searchsorted(bounds, levels, {.right = true});
}

// Adds a node with a new stream. Variables among `parameters` have the type `dtype`, and numbers take its computing
// type.
Variable draw_distribution(std::string_view op, const Graph& graph, DType dtype,
                           std::initializer_list<Operand> parameters, Attributes attributes) {
  // A mistake must not use up a stream, so the node is first tried on a key of zeros.
  Transaction transaction(Access::data(graph));
  Variables inputs{graph.constant(Tensor::zeros(int64, {2}))};
  const Variable like = graph.constant(Tensor::zeros(computing_type(dtype), {}));
  for (const Operand& parameter : parameters) {
    if (!std::isfinite(number_of(parameter).value_or(0)))
      fail("{}: {} is not finite", op, number_of(parameter).value_or(0));
    inputs.push_back(parameter.beside(like));
    if (parameter.variable().defined() && inputs.back().dtype() != dtype)
      fail("{}: {} must have the type {}", op, inputs.back(), dtype);
  }
  apply_op(op, inputs, with(attributes, {{"stream", -1}}));
  transaction.keep({inputs.begin() + 1, inputs.end()});
  const auto [key, stream] = next_random_source(graph);
  inputs.front() = key;
  attributes.emplace("stream", stream);
  return apply_op(op, inputs, attributes);
}

Variable draw_spread(std::string_view op, const Graph& graph, DType dtype, const Integers& shape, const Operand& mean,
                     const Operand& deviation) {
  if (const double number = number_of(deviation).value_or(0); number < 0)
    fail("{}: the deviation {} is negative", op, number);
  return draw_distribution(op, graph, dtype, {mean, deviation}, {{"dtype", dtype}, {"shape", shape}});
}

}  // namespace

void add_distribution_ops(OpDefs& all) {
  const AttributeDef shape{"shape", AttributeKind::integers};
  const AttributeDef stream{"stream", 0};
  const AttributeDef dtype{"dtype", float32};
  constexpr Trait kContinuous = Trait::random | Trait::any_dtype;
  constexpr Trait kDiscrete = kContinuous | Trait::not_differentiable;
  add_composite(all,
                {"random_exponential",
                 "Given a key and a rate: waiting times with the mean 1 / rate.",
                 "",
                 "",
                 {"SDRandom.exponential"}},
                {.inputs = 2, .attributes = {dtype, shape, stream}, .traits = kContinuous}, decompose_exponential);
  const Signature spread{.inputs = 3, .attributes = {dtype, shape, stream}, .traits = kContinuous};
  add_composite(all,
                {"random_log_normal",
                 "Given a key, a mean and a deviation: the exponentials of normal draws.",
                 "",
                 "",
                 {"SDRandom.logNormal"}},
                spread, decompose_log_normal);
  add_composite(all,
                {"random_truncated_normal",
                 "Given a key, a mean and a deviation: normal draws that lie within two deviations of the mean.",
                 "",
                 "",
                 {"SDRandom.normalTruncated"}},
                spread, decompose_truncated_normal);
  add_composite(all,
                {"random_bernoulli",
                 "Given a key and a probability: 1 with that probability, else 0.",
                 "Bernoulli",
                 "",
                 {"SDRandom.bernoulli"}},
                {.inputs = 2, .attributes = {dtype, shape, stream}, .traits = kDiscrete}, [](const BuildContext& op) {
                  const Variable levels = draws(op, "random_uniform", float64, op.attribute("shape"));
                  const Variable probability =
                      broadcast_to(ensured_probability(cast(op.input(1), float64)), sizes_of(levels));
                  return cast(levels < probability, op.attribute<DType>("dtype"));
                });
  add_composite(all,
                {"random_binomial",
                 "Given a key: how many of `trials` succeed, each with `probability`.",
                 "",
                 "",
                 {"SDRandom.binomial"}},
                {.attributes = {dtype, shape, {"trials", AttributeKind::integer}, {"probability", 0.5}, stream},
                 .traits = kDiscrete},
                decompose_binomial);
  add_composite(
      all,
      {"random_categorical",
       "Given a key and logits: `count` classes for each row, drawn with the probabilities softmax(logits).",
       "Multinomial"},
      {.inputs = 2, .attributes = {{"count", AttributeKind::integer}, stream}, .gives = int64, .traits = kDiscrete},
      decompose_categorical);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable random_exponential(const Graph& graph, DType dtype, const Integers& shape, const Operand& rate) {
  if (const double number = ops::number_of(rate).value_or(1); number <= 0)
    fail("random_exponential: the rate {} is not positive", number);
  return ops::draw_distribution("random_exponential", graph, dtype, {rate}, {{"dtype", dtype}, {"shape", shape}});
}

Variable random_log_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean,
                           const Operand& deviation) {
  return ops::draw_spread("random_log_normal", graph, dtype, shape, mean, deviation);
}

Variable random_truncated_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean,
                                 const Operand& deviation) {
  Variable draws = ops::draw_spread("random_truncated_normal", graph, dtype, shape, mean, deviation);
  const std::optional<double> middle = ops::number_of(mean);
  const std::optional<double> width = ops::number_of(deviation);
  if (!is_half(dtype) || !middle || !width) return draws;
  // Rounding to a half type could carry a draw past the cut.
  const double least = least_at_or_above(dtype, *middle - 2 * *width);
  const double greatest = greatest_at_or_below(dtype, *middle + 2 * *width);
  return least <= greatest ? clip(draws, least, greatest) : draws;
}

Variable random_binomial(const Graph& graph, DType dtype, const Integers& shape, Integer trials, Real probability) {
  return ops::draw_distribution("random_binomial", graph, dtype, {},
                                {{"dtype", dtype}, {"shape", shape}, {"trials", trials}, {"probability", probability}});
}

Variable random_categorical(const Input& logits, const Integers& count) {
  return ops::draw_distribution("random_categorical", logits.graph(), logits.dtype(), {logits}, {{"count", count}});
}

}  // namespace dodiff
