#include "dodiff/ops/random.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/elements.hpp"
#include "base/rounding.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/random_state.hpp"
#include "kernels/random/random.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::ops {
namespace {

// The axes before a key's two words, which vmap adds.
Dims key_batch(const InferContext& op) {
  require_dtype(op, 0, int64);
  Dims dims = op.shape(0).dims();
  if (dims.empty() || provably_different(dims.back(), 2))
    fail("the key {} must end in an axis of size 2", op.describe(0));
  dims.pop_back();
  return dims;
}

TensorTypes infer_draws(const InferContext& op) {
  const DType dtype = op.attribute<DType>("dtype");
  if (!is_floating(dtype)) fail("the type must be floating, not {}", dtype);
  Dims dims = key_batch(op);
  const Shape shape = shape_attribute(op, "shape");
  dims.insert(dims.end(), shape.dims().begin(), shape.dims().end());
  return {{.dtype = dtype, .shape = std::move(dims)}};
}

OpDef draws_op(OpDef record, kernels::Distribution distribution) {
  record.attributes = {{"dtype", float32}, {"shape", AttributeKind::integers}, {"stream", 0}};
  record.traits = Trait::random | Trait::not_differentiable | Trait::infallible;
  record.infer = infer_draws;
  record.dtypes = [](const InferContext& op) { return std::vector{op.attribute<DType>("dtype")}; };
  record.batch = [](const BatchContext& op) -> std::vector<Batched> {
    return {apply_op(op.op().name, {op.batched_input(0)}, op.attributes())};
  };
  record.kernel = [distribution](const KernelContext& op) {
    return kernels::random_kernel({.distribution = distribution,
                                   .dtype = op.output_type().dtype,
                                   .stream = op.attribute<std::int64_t>("stream"),
                                   .keys = product(op.sizes(0)) / 2,
                                   .count = product(op.attribute<Sizes>("shape"))});
  };
  return record;
}

TensorTypes infer_fold(const InferContext& op) {
  const Shape batch = key_batch(op);
  require_dtype(op, 1, int64);
  if (op.shape(1).rank() != 0) require_shape(op, 1, batch);
  return {op.type(0)};
}

std::vector<Batched> batch_fold(const BatchContext& op) {
  const Variable key = op.batched_input(0);
  if (!op.batched(1) && op.input(1).rank() == 0) return {apply_op("random_fold", {key, op.input(1)})};
  const Variable index = op.batched(1) ? aligned_input(op, 1, key.rank() - 2) : op.input(1);
  return {apply_op("random_fold", {key, broadcast_to(index, sizes_of(select(key, -1, 0)))})};
}

void check_operand(const Graph& graph, const Operand& operand, std::optional<DType> dtype) {
  const Variable& variable = operand.variable();
  if (const std::optional<double> number = number_of(operand)) {
    if (!std::isfinite(*number)) fail("{} is not finite", *number);
  } else if (variable.graph() != graph) {
    fail("{} belongs to another graph", variable);
  } else if (dtype ? variable.dtype() != *dtype : !is_floating(variable.dtype())) {
    fail("{} must have the type {}", variable, dtype ? to_string(*dtype) : "of a real");
  }
}

void check_probability(const Graph& graph, const Operand& probability) {
  check_operand(graph, probability, std::nullopt);
  if (const double number = number_of(probability).value_or(0); number < 0 || number > 1) {
    fail("a probability must be from 0 to 1, but is {}", number);
  }
}

Variable draw(std::string_view op, const Graph& graph, DType dtype, const Integers& shape) {
  const auto [key, stream] = next_random_source(graph);
  return apply_op(op, {key}, {{"dtype", dtype}, {"shape", shape}, {"stream", stream}});
}

// The operand in its computing type and in the shape of the draws. Were the draws broadcast to a larger operand
// instead, its elements would share them.
Operand fitted(const Operand& operand, const Variable& draws) {
  const Variable& variable = operand.variable();
  if (!variable.defined()) return operand;
  return variable.shape() == Shape{} ? widened(variable) : broadcast_to(widened(variable), sizes_of(draws));
}

Variable scaled_and_shifted(Variable draws, const Operand& scale, const Operand& shift) {
  if (number_of(scale) != 1) draws *= fitted(scale, draws);
  if (number_of(shift) != 0) draws += fitted(shift, draws);
  return draws;
}

// Rounds a bound of uniform draws up to a value of their type. The same values of that type lie below both.
double held_bound(DType dtype, double bound) {
  const double held = least_at_or_above(dtype, bound);
  if (std::isinf(held) || std::isinf(greatest_at_or_below(dtype, bound)))
    fail("{} cannot hold the bound {}", dtype, bound);
  return held;
}

Variable uniform_between_numbers(const Graph& graph, DType dtype, const Integers& shape, double low, double high) {
  if (low > high) fail("low {} is above high {}", low, high);
  if (!is_floating(dtype) || (low == 0 && high == 1)) return draw("random_uniform", graph, dtype, shape);
  const double least = held_bound(dtype, low);
  if (low < high && least == held_bound(dtype, high)) fail("{} has no value in [{}, {})", dtype, low, high);
  const Variable unit = draw("random_uniform", graph, computing_type(dtype), shape);
  const bool overflows = std::isinf(least_at_or_above(unit.dtype(), high - low));
  const Variable draws = overflows ? unit * high + (1 - unit) * low : scaled_and_shifted(unit, high - low, low);
  // Rounding could carry a draw out of the range.
  return cast(low < high ? clip(draws, least, greatest_below(dtype, high)) : draws, dtype);
}

// The greatest value of the type `dtype` below x, which is one of its values. Five eighths of the spacing at 1, times
// abs(x), is nearer to one step than to none or two.
Variable value_below(const Variable& x, DType dtype) {
  const double spacing = 2 * (1 - greatest_below(dtype, 1));
  const double least_step = dtype == float16   ? 0x1p-24
                            : dtype == float64 ? std::numeric_limits<double>::min()
                                               : std::numeric_limits<float>::min();
  return x - maximum(abs(x) * (0.625 * spacing), least_step);
}

Variable uniform_between(const Graph& graph, DType dtype, const Integers& shape, const Operand& low,
                         const Operand& high) {
  const Variable unit = draw("random_uniform", graph, computing_type(dtype), shape);
  const auto bound = [&](const Operand& given) {
    const std::optional<double> number = number_of(given);
    return number ? scalar_like(unit, held_bound(dtype, *number)) : fitted(given, unit).variable();
  };
  const Variable end = bound(high);
  Variable start = bound(low);
  start = ensured(start, logical_not(start > end), "low is above high");
  const Variable draws = cast(unit * end + (1 - unit) * start, dtype);
  const Variable greatest = cast(maximum(value_below(end, dtype), start), dtype);
  return where(widened(draws) >= end, greatest, where(widened(draws) < start, cast(start, dtype), draws));
}

// Whether a uniform draw of the type `dtype` falls below the probability.
Variable happens(const Graph& graph, DType dtype, const Integers& shape, const Operand& probability) {
  const Variable uniform = draw("random_uniform", graph, dtype, shape);
  if (!probability.variable().defined()) return uniform < probability;
  return uniform < cast(ensured_probability(fitted(probability, uniform).variable()), dtype);
}

// Rounding a draw to a half type may give 1, which is outside the range.
Variables uniform_below_one(const BuildContext& op) {
  const DType dtype = op.attribute<DType>("dtype");
  const Variable draws =
      apply_op("random_uniform", op.inputs(), with(op.attributes(), {{"dtype", computing_type(dtype)}}));
  return {is_half(dtype) ? cast(minimum(draws, 1 - (dtype == float16 ? 0x1p-11 : 0x1p-8)), dtype) : draws};
}

}  // namespace

void add_random_ops(OpDefs& all) {
  all.push_back(draws_op({.name = "random_uniform",
                          .summary = "Draws from [0, 1), which depend on a key, `stream` and their position alone.",
                          .onnx_name = "RandomUniform",
                          .tensorflow_name = "RandomUniform",
                          .other_onnx_names = {"RandomUniformLike"},
                          .samediff_names = {"SDRandom.uniform"},
                          .decompose = uniform_below_one,
                          .accepts = [](const InferContext& op) { return !is_half(op.attribute<DType>("dtype")); }},
                         kernels::Distribution::uniform));
  all.back().traits = all.back().traits | Trait::any_dtype;
  all.push_back(draws_op({.name = "random_normal",
                          .summary = "Standard normal draws, which depend on a key, `stream` and their position alone.",
                          .onnx_name = "RandomNormal",
                          .tensorflow_name = "RandomStandardNormal",
                          .other_onnx_names = {"RandomNormalLike"},
                          .samediff_names = {"SDRandom.normal"}},
                         kernels::Distribution::normal));
  all.push_back({
      .name = "random_fold",
      .summary = "Hashes a key and an index into a new key.",
      .inputs = 2,
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = infer_fold,
      .batch = batch_fold,
      .kernel =
          [](const KernelContext& op) {
            return kernels::random_fold_kernel(product(op.sizes(0)) / 2, op.shape(1).rank() == 0);
          },
  });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable random_uniform(const Graph& graph, DType dtype, const Integers& shape, const Operand& low,
                        const Operand& high) {
  return ops::all_or_nothing("random_uniform", graph, [&] {
    ops::check_operand(graph, low, dtype);
    ops::check_operand(graph, high, dtype);
    const std::optional<double> least = ops::number_of(low);
    const std::optional<double> most = ops::number_of(high);
    return least && most ? ops::uniform_between_numbers(graph, dtype, shape, *least, *most)
                         : ops::uniform_between(graph, dtype, shape, low, high);
  });
}

Variable random_normal(const Graph& graph, DType dtype, const Integers& shape, const Operand& mean,
                       const Operand& deviation) {
  return ops::all_or_nothing("random_normal", graph, [&] {
    ops::check_operand(graph, mean, dtype);
    ops::check_operand(graph, deviation, dtype);
    if (const double number = ops::number_of(deviation).value_or(0); number < 0)
      fail("the deviation {} is negative", number);
    const Variable standard = ops::draw("random_normal", graph, computing_type(dtype), shape);
    return cast(ops::scaled_and_shifted(standard, deviation, mean), dtype);
  });
}

Variable random_bernoulli(const Graph& graph, DType dtype, const Integers& shape, const Operand& probability) {
  return ops::all_or_nothing("random_bernoulli", graph, [&] {
    ops::check_probability(graph, probability);
    // float32 draws are twice as fast, but lie 2^-23 apart, which is too coarse for rare events.
    const double number = ops::number_of(probability).value_or(0.5);
    const bool fine = probability.variable().defined() ? probability.variable().dtype() == float64
                                                       : std::min(number, 1 - number) < 1e-3;
    return cast(ops::happens(graph, fine ? float64 : float32, shape, probability), dtype);
  });
}

Variable dropout(const Input& x, const Operand& rate) {
  return ops::all_or_nothing("dropout", x.graph(), [&]() -> Variable {
    if (!is_floating(x.dtype())) fail("{} must have a floating type", x);
    ops::check_probability(x.graph(), rate);
    const std::optional<double> number = ops::number_of(rate);
    if (number == 0) return x;
    if (!number) ops::expect_broadcast_to("the rate", rate.variable(), x);
    const Variable draws = ops::draw("random_uniform", x.graph(), float32, ops::sizes_of(x));
    return apply_op(
        "dropout",
        {x, draws, number ? x.graph().constant(Tensor::scalar(*number)) : ops::ensured_probability(rate.variable())});
  });
}

}  // namespace dodiff
