#include "dodiff/ops/special.hpp"

#include <numbers>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/conditions.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/exact_value.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/composite.hpp"

namespace dodiff::ops {
namespace {

// Its factorial fits in a double.
constexpr std::int64_t kHighestOrder = 170;

int order_of(const OpContext& op) {
  const auto order = op.attribute<std::int64_t>("order");
  if (order < 0 || order > kHighestOrder) fail("\"order\" is {}, but must be from 0 to {}", order, kHighestOrder);
  return static_cast<int>(order);
}

Variable decompose_logaddexp(const BuildContext& op) {
  const Variable& a = op.input(0);
  const Variable& b = op.input(1);
  const Variable larger = where(a > b, a, b);
  const Variable total = larger + softplus(where(a > b, b, a) - larger);
  return where(logical_and(equal(a, b), is_inf(a)), stop_gradient(a), total);
}

Variable decompose_rational_tanh(const BuildContext& op) {
  // The result is 1 to every digit long before the fourth power overflows.
  constexpr double kSaturated = 3e4;
  const Variable& x = op.input(0);
  // Unlike abs, this has a slope at 0, where the function has one.
  const Variable side = where(x < 0, -1, scalar_like(x, 1));
  const Variable y = minimum(side * x * (2.0 / 3), kSaturated);
  const Variable growth = y + square(y) + 1.41645 * square(square(y));
  return 1.7159 * side * (growth / (1 + growth));
}

void add_integer_friendly_ops(OpDefs& all) {
  const Signature two{.inputs = 2, .takes = Takes::numbers};
  add_composite(all, {"cube", "x³.", "", "", {"SDMath.cube"}}, {.takes = Takes::numbers},
                [](const BuildContext& op) { return pow(op.input(0), 3); });
  add_composite(all, {"reverse_subtract", "b - a.", "", "", {"SDMath.rsub"}}, two,
                [](const BuildContext& op) { return op.input(1) - op.input(0); });
  add_composite(all, {"reverse_divide", "b / a.", "", "", {"SDMath.rdiv"}}, two,
                [](const BuildContext& op) { return op.input(1) / op.input(0); });
  add_composite(all, {"trunc", "Rounds towards zero."}, {.takes = Takes::numbers, .traits = Trait::not_differentiable},
                [](const BuildContext& op) {
                  const Variable& x = op.input(0);
                  return where(x < 0, ceil(x), floor(x));
                });
  add_composite(all, {"truncate_divide", "a / b, rounded towards zero.", "", "TruncateDiv"},
                {.inputs = 2, .takes = Takes::numbers, .traits = Trait::not_differentiable},
                [](const BuildContext& op) {
                  const Variable& a = op.input(0);
                  const Variable& b = op.input(1);
                  if (is_integer(a.dtype())) return a / b;
                  // a / b may round up to a whole number, which floor_divide allows for.
                  const Variable size = floor_divide(abs(a), abs(b));
                  return where(a / b < 0, -size, size);
                });
  add_elementwise(
      all, {"fmod", "What truncate_divide leaves, which has a's sign.", "", "TruncateMod"}, Takes::numbers, 2,
      [](const DiffContext& op) -> Gradients {
        return {op.gradient(), scaled_chain({op.gradient(), truncate_divide(op.input(0), op.input(1))}, -1)};
      })
      .traits = Trait::elementwise | Trait::in_place;
  all.back().other_tensorflow_names = {"Mod"};
  add_composite(all, {"heaviside", "1 where x is above `cutoff`, else 0.", "", "", {"SDMath.step"}},
                {.attributes = {{"cutoff", 0.0}}, .takes = Takes::numbers, .traits = Trait::not_differentiable},
                [](const BuildContext& op) {
                  const Variable& x = op.input(0);
                  return cast(match_condition(x, "greater", op.attribute<double>("cutoff")), x.dtype());
                });
}

// The decomposition gives the derivatives. Only the loop is exact at the powers of the base.
void add_logarithm(OpDefs& all, const OpNames& names, double log_of_base) {
  add_elementwise(all, names, Takes::reals, 1, nullptr).decompose = [log_of_base](const BuildContext& op) -> Variables {
    return {log(op.input(0)) / log_of_base};
  };
}

void add_gamma_ops(OpDefs& all) {
  add_unary(all, {"lgamma", "The logarithm of the gamma function's absolute value.", "", "Lgamma"}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, digamma(x)); });
  OpDef& derivative = add_elementwise(all, {"polygamma", "The derivative of digamma of the given order."}, Takes::reals,
                                      1, [](const DiffContext& op) -> Gradients {
                                        return {chain(op.gradient(), polygamma(op.input(0), order_of(op) + 1))};
                                      });
  derivative.attributes = {{"order", 0}};
  derivative.infer = [infer = derivative.infer](const InferContext& op) {
    order_of(op);
    return infer(op);
  };
  derivative.loop = [](const KernelContext& op) {
    return kernels::elementwise_loop("polygamma", op.dtype(0), order_of(op));
  };
  add_composite(all, {"digamma", "The derivative of lgamma.", "", "Digamma"}, {.takes = Takes::reals},
                [](const BuildContext& op) { return polygamma(op.input(0), 0); });
}

}  // namespace

void add_special_ops(OpDefs& all) {
  add_integer_friendly_ops(all);
  add_gamma_ops(all);
  const Signature one{.takes = Takes::reals};
  const Signature two{.inputs = 2, .takes = Takes::reals};
  add_logarithm(all, {"log2", "The logarithm to base 2."}, std::numbers::ln2);
  add_logarithm(all, {"log10", "The logarithm to base 10."}, std::numbers::ln10);
  add_composite(all, {"xlogy", "x log(y), but 0 where x is 0."}, two,
                [](const BuildContext& op) { return chain(op.input(0), log(op.input(1))); });
  add_composite(all, {"logaddexp", "log(exp(a) + exp(b)), with no overflow."}, two, decompose_logaddexp);
  all.back().traits |= Trait::commutative;
  add_unary(all, {"erfinv", "The inverse of erf."}, Takes::reals,
            [](auto&, auto& y, auto& g) { return scaled_chain({g, exp(square(y))}, 1 / kErfSlope); });
  add_composite(
      all,
      {"rational_tanh", "A rational function that is close to 1.7159 tanh(2x / 3).", "", "", {"SDMath.rationalTanh"}},
      one, decompose_rational_tanh);
  add_composite(all, {"rectified_tanh", "max(tanh(x), 0).", "", "", {"SDMath.rectifiedTanh"}}, one,
                [](const BuildContext& op) { return relu(tanh(op.input(0))); });
}

}  // namespace dodiff::ops

namespace dodiff {

Variable cube(const Input& x) { return apply_op("cube", {x}); }
Variable trunc(const Input& x) { return apply_op("trunc", {x}); }
Variable truncate_divide(const Operand& a, const Operand& b) { return ops::apply_operands("truncate_divide", {a, b}); }
Variable fmod(const Operand& a, const Operand& b) { return ops::apply_operands("fmod", {a, b}); }
Variable reverse_subtract(const Operand& a, const Operand& b) { return subtract(b, a); }
Variable reverse_divide(const Operand& a, const Operand& b) { return divide(b, a); }
Variable heaviside(const Input& x, Scalar cutoff) {
  const Attribute value = value_attribute(cutoff);
  if (value.kind() == AttributeKind::real) return apply_op("heaviside", {x}, {{"cutoff", value}});
  return cast(match_condition(x, "greater", cutoff), x.dtype());
}
Variable log2(const Input& x) { return apply_op("log2", {x}); }
Variable log10(const Input& x) { return apply_op("log10", {x}); }
Variable xlogy(const Operand& x, const Operand& y) { return ops::apply_operands("xlogy", {x, y}); }
Variable logaddexp(const Operand& a, const Operand& b) { return ops::apply_operands("logaddexp", {a, b}); }
Variable lgamma(const Input& x) { return apply_op("lgamma", {x}); }
Variable digamma(const Input& x) { return apply_op("digamma", {x}); }
Variable polygamma(const Input& x, Integer order) { return apply_op("polygamma", {x}, {{"order", order}}); }
Variable erfinv(const Input& x) { return apply_op("erfinv", {x}); }
Variable rational_tanh(const Input& x) { return apply_op("rational_tanh", {x}); }
Variable rectified_tanh(const Input& x) { return apply_op("rectified_tanh", {x}); }

}  // namespace dodiff
