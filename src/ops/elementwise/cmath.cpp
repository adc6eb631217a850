#include "dodiff/ops/cmath.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/special.hpp"
#include "graph/literals.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::ops {
namespace {

// Each of these ops runs the C library's function. Its decomposition is for ONNX, which lacks the op, and may round
// differently.
void add_c_function(OpDefs& all, const OpNames& names, Arity inputs, DiffRule rule,
                    Variable (*decompose)(const Variables& inputs)) {
  OpDef& record = rule != nullptr ? add_elementwise(all, names, Takes::reals, inputs, rule)
                                  : add_stepped(all, names, Takes::reals, inputs);
  record.decompose = [decompose](const BuildContext& op) -> Variables { return {decompose(op.inputs())}; };
}

// Builds a function from several nodes. Numbers take the type of the variables, and half types compute in float32.
Variable composed_function(std::string_view name, Takes takes, std::initializer_list<Operand> operands,
                           Variable (*build)(const Variables& inputs)) {
  Variables inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) inputs.push_back(operand.variable_or_literal());
  const Variable* first = first_in_graph(inputs);
  if (first == nullptr) {
    const Graph scratch;
    return as_literal(name, build(with_constants(Access::data(scratch), inputs)));
  }
  const Variable like = *first;
  return all_or_nothing(name, like.graph(), [&] {
    if (takes == Takes::reals && !is_floating(like.dtype())) fail("{} must have a floating type", like);
    for (Variable& input : inputs) {
      if (input.is_literal()) {
        input = constant_of(Access::graph_of(like), {.dtype = computing_type(like.dtype())}, *number_in(input));
      } else if (input.dtype() == like.dtype()) {
        input = widened(input);
      } else {
        fail("{} and {} must have the same type; cast one of them", like, input);
      }
    }
    const Variable result = build(inputs);
    return is_floating(result.dtype()) ? cast(result, like.dtype()) : result;
  });
}

Variable unless_nan(const Variable& a, const Variable& b, const Variable& otherwise) {
  return is_floating(a.dtype()) ? where(is_nan(a), b, where(is_nan(b), a, otherwise)) : otherwise;
}

Variable euclidean_length(const Variables& sides) {
  // An infinite side makes the result infinite, even beside a NaN.
  Variable infinite = is_inf(sides.front());
  for (std::size_t i = 1; i < sides.size(); ++i) infinite = logical_or(infinite, is_inf(sides[i]));
  Variables parts = sides;
  for (Variable& part : parts) part = where(logical_and(infinite, is_nan(part)), 0, part);
  return norm2(stack(broadcast_together(parts)), 0);
}

}  // namespace

void add_cmath_ops(OpDefs& all) {
  add_c_function(
      all, {"fma", "a * b + c, rounded once."}, 3,
      [](const DiffContext& op) -> Gradients {
        return {chain(op.gradient(), op.input(1)), chain(op.gradient(), op.input(0)), op.gradient()};
      },
      [](const Variables& x) { return (x[0] * x[1]) + x[2]; });
  add_c_function(
      all, {"remainder", "a - n b, where n is the whole number nearest to a / b."}, 2,
      [](const DiffContext& op) -> Gradients {
        return {op.gradient(), scaled_chain({op.gradient(), round((op.input(0) - op.output()) / op.input(1))}, -1)};
      },
      [](const Variables& x) { return x[0] - chain(round(x[0] / x[1]), x[1]); });
  add_c_function(
      all, {"cbrt", "The cube root."}, 1,
      [](const DiffContext& op) -> Gradients { return {chain_divide(op.gradient(), 3 * square(op.output()))}; },
      [](const Variables& x) { return sign(x[0]) * pow(abs(x[0]), 1.0 / 3); });
  add_c_function(
      all, {"tgamma", "The gamma function."}, 1,
      [](const DiffContext& op) -> Gradients {
        return {scaled_chain({op.gradient(), op.output(), digamma(op.input(0))})};
      },
      [](const Variables& x) {
        const Variable size = exp(lgamma(x[0]));
        return where(logical_and(x[0] < 0, mod(x[0], 2) > 1), -size, size);
      });
  add_c_function(
      all, {"ldexp", "x times 2 to the power of an exponent, which is rounded towards zero."}, 2,
      [](const DiffContext& op) -> Gradients { return {chain(op.gradient(), ldexp(1, op.input(1)))}; },
      [](const Variables& x) { return chain(x[0], pow(2, trunc(x[1]))); });
  add_c_function(all, {"logb", "The binary exponent of x."}, 1, nullptr,
                 [](const Variables& x) { return floor(log2(abs(x[0]))); });
  add_c_function(
      all, {"copysign", "The absolute value of a, with the sign of b."}, 2,
      [](const DiffContext& op) -> Gradients {
        return {where(not_equal(signbit(op.input(0)), signbit(op.input(1))), -op.gradient(), op.gradient())};
      },
      [](const Variables& x) { return where(logical_or(x[1] < 0, 1 / x[1] < 0), -abs(x[0]), abs(x[0])); });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable fma(const Operand& a, const Operand& b, const Operand& c) { return ops::apply_operands("fma", {a, b, c}); }
Variable remainder(const Operand& a, const Operand& b) { return ops::apply_operands("remainder", {a, b}); }
Variable copysign(const Operand& size, const Operand& sign) { return ops::apply_operands("copysign", {size, sign}); }
Variable cbrt(const Input& x) { return apply_op("cbrt", {x}); }
Variable tgamma(const Input& x) { return apply_op("tgamma", {x}); }
Variable logb(const Input& x) { return apply_op("logb", {x}); }

Variable fabs(const Input& x) { return abs(x); }
Variable rint(const Input& x) { return round(x); }
Variable nearbyint(const Input& x) { return round(x); }
Variable isnan(const Input& x) { return is_nan(x); }
Variable isinf(const Input& x) { return is_inf(x); }
Variable isfinite(const Input& x) { return is_finite(x); }
Variable scalbn(const Operand& x, const Operand& exponent) { return ldexp(x, exponent); }

Variable ldexp(const Operand& x, const Operand& exponent) {
  const Variable& count = exponent.variable();
  if (!count.defined() || !is_integer(count.dtype())) return ops::apply_operands("ldexp", {x, exponent});
  return ops::all_or_nothing("ldexp", count.graph(), [&] {
    const DType dtype = floating_type_near(Access::graph_of(count), {x.variable(), count});
    const Variable wide = x.variable().defined() ? ops::widened(x.variable()) : x.variable_or_literal();
    return cast(ops::apply_operands("ldexp", {wide, cast(count, computing_type(dtype))}), dtype);
  });
}

Variable fmin(const Operand& a, const Operand& b) {
  return ops::composed_function("fmin", ops::Takes::numbers, {a, b},
                                [](const Variables& x) { return ops::unless_nan(x[0], x[1], minimum(x[0], x[1])); });
}

Variable fmax(const Operand& a, const Operand& b) {
  return ops::composed_function("fmax", ops::Takes::numbers, {a, b},
                                [](const Variables& x) { return ops::unless_nan(x[0], x[1], maximum(x[0], x[1])); });
}

Variable fdim(const Operand& a, const Operand& b) {
  return ops::composed_function("fdim", ops::Takes::reals, {a, b},
                                [](const Variables& x) { return where(x[0] <= x[1], 0, x[0] - x[1]); });
}

Variable lerp(const Operand& a, const Operand& b, const Operand& t) {
  return ops::composed_function("lerp", ops::Takes::reals, {a, b, t}, [](const Variables& x) {
    const Variable span = x[1] - x[0];
    return where(x[2] < 0.5, x[0] + (x[2] * span), x[1] - ((1 - x[2]) * span));
  });
}

Variable hypot(const Operand& x, const Operand& y) {
  return ops::composed_function("hypot", ops::Takes::reals, {x, y}, ops::euclidean_length);
}

Variable hypot(const Operand& x, const Operand& y, const Operand& z) {
  return ops::composed_function("hypot", ops::Takes::reals, {x, y, z}, ops::euclidean_length);
}

Variable exp2(const Input& x) {
  return ops::composed_function("exp2", ops::Takes::reals, {x}, [](const Variables& all) { return pow(2, all[0]); });
}

Variable signbit(const Input& x) {
  return ops::composed_function("signbit", ops::Takes::reals, {x},
                                [](const Variables& all) { return copysign(1, all[0]) < 0; });
}

Variable lround(const Input& x) {
  return ops::composed_function("lround", ops::Takes::reals, {x}, [](const Variables& all) {
    // Twice the fraction is exact, and reaches 1 from a half on. Adding a half could round up.
    Variable whole;
    const Variable fraction = modf(all[0], &whole);
    return cast(whole + trunc(2 * fraction), int64);
  });
}

Variable modf(const Input& x, Variable* whole) {
  if (whole == nullptr) fail("modf: the pointer for the whole part is null");
  Variable fraction = ops::composed_function("modf", ops::Takes::reals, {x}, [](const Variables& all) {
    return fmod(where(is_inf(all[0]), sign(all[0]), all[0]), 1);
  });
  *whole = trunc(x);
  return fraction;
}

}  // namespace dodiff
