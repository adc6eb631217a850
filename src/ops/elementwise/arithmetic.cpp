#include "dodiff/ops/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/size_symbols.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builtin.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {
namespace {

// Integers are divided by zero only when the op runs.
constexpr Trait kDividing = Trait::elementwise | Trait::in_place;

// Beyond this, arithmetic on a Dim need not wrap as the loop's does.
bool is_moderate(Dim dim) { return !dim.is_static() || (dim.size() > -(1LL << 31) && dim.size() < (1LL << 31)); }

// The `contents` rule of an op that `combine`s its first and last inputs' elements.
auto combined_contents(Dim (*combine)(Dim, Dim)) {
  return [combine](const InferContext& op) -> std::optional<Dims> {
    const std::optional<Dims> a = contents_of(op, 0);
    const std::optional<Dims> b = contents_of(op, op.input_count() - 1);
    if (op.dtype(0) != int64 || !a || !b || a->empty() || b->empty()) return std::nullopt;
    Dims result;
    for (std::size_t index = 0; index < std::max(a->size(), b->size()); ++index) {
      const Dim left = (*a)[index % a->size()];
      const Dim right = (*b)[index % b->size()];
      result.push_back(is_moderate(left) && is_moderate(right) ? combine(left, right) : Dim::unknown());
    }
    return result;
  };
}

Dim floor_divide_dims(Dim a, Dim b) { return b.is_static() && b.size() > 0 ? floor_divide(a, b) : Dim::unknown(); }

template <bool kLarger>
Dim extreme_dim(Dim a, Dim b) {
  // A plan assumes that a number does not clamp a symbolic size.
  if (a.is_static()) std::swap(a, b);
  if (b.is_static() && assume_at_least(kLarger ? a - b : b - a, 0)) return a;
  if (!(a - b).is_static()) return Dim::unknown();
  return ((a - b).size() > 0) == kLarger ? a : b;
}

// The negative of `gradient` for the second input. Summing first leaves fewer elements to negate.
Variable negated_for_second(const DiffContext& op, const Variable& gradient) {
  if (!op.wants(1)) return {};
  const Shape shape = op.input(1).shape();
  return negative(shape.is_static() && shape != gradient.shape() ? sum_to(gradient, shape) : gradient);
}

Gradients product_gradients(const DiffContext& op) {
  return {op.wants(0) ? chain(op.gradient(), op.input(1)) : Variable(),
          op.wants(1) ? chain(op.gradient(), op.input(0)) : Variable()};
}

Gradients scaled_chain_gradients(const DiffContext& op) {
  Gradients gradients(op.inputs().size());
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    if (!op.wants(input)) continue;
    Variables factors = op.inputs();
    factors[input] = op.gradient();
    gradients[input] = scaled_chain(factors, op.attribute<double>("scale"));
  }
  return gradients;
}

Gradients quotient_gradients(const DiffContext& op, double scale) {
  const Variable first = chain_divide(op.gradient(), op.input(1), scale);
  return {first, op.wants(1) ? scaled_chain({first, op.output()}, -1 / scale) : Variable()};
}

// Whether it is a constant, or one that pow's rule has lowered.
bool is_fixed_exponent(Variable exponent) {
  while (exponent.kind() == VariableKind::result && &exponent.node().op() == &builtin::subtract.record()) {
    const Variables inputs = exponent.node().inputs();
    if (inputs[1].kind() != VariableKind::constant) return false;
    exponent = inputs[0];
  }
  return exponent.kind() == VariableKind::constant;
}

// At a base of 0, a logarithm and a negative power would make the derivatives by the exponent infinite, so 1 stands
// in for the base wherever that changes no derivative that exists.
Gradients pow_gradients(const DiffContext& op) {
  const Variable& base = op.input(0);
  const Variable& exponent = op.input(1);
  Gradients gradients(2);
  if (op.wants(0)) {
    const Variable safe =
        is_fixed_exponent(exponent) ? base : where(logical_and(equal(base, 0), equal(exponent, 0)), 1, base);
    gradients[0] = scaled_chain({op.gradient(), exponent, pow(safe, exponent - 1)});
  }
  if (op.wants(1)) gradients[1] = scaled_chain({op.gradient(), op.output(), log(where(equal(base, 0), 1, base))});
  return gradients;
}

// The point is scaled to the unit square first, so that the squares neither overflow nor underflow.
Gradients atan2_gradients(const DiffContext& op) {
  const Variable larger = stop_gradient(maximum(abs(op.input(0)), abs(op.input(1))));
  const Variable scale = where(logical_and(larger > 0, is_finite(larger)), larger, 1);
  const Variable y = op.input(0) / scale;
  const Variable x = op.input(1) / scale;
  const Variable share = chain_divide(op.gradient(), scale * (square(y) + square(x)));
  return {chain(share, x), scaled_chain({share, y}, -1)};
}

Loop pow_loop(const KernelContext& op) {
  const Tensor& exponent = op.facts(1).value;
  if (is_floating(op.dtype(0)) && exponent.defined() && exponent.element_count() == 1) {
    const auto power = exponent.item<double>();
    if (power == 1 || power == 2 || power == 3)
      return kernels::elementwise_loop(message("pow_{}", static_cast<int>(power)), op.dtype(0));
  }
  return kernels::elementwise_loop("pow", op.dtype(0));
}

Register unroll_pow(const UnrollContext& x) {
  const Tensor& exponent = x.facts(1).value;
  const double power = exponent.defined() && exponent.element_count() == 1 ? exponent.item<double>() : 0;
  if (power == 1) return x[0];
  if (power == 2 || power == 3) return power == 2 ? x[0] * x[0] : x[0] * x[0] * x[0];
  return x[0].call([](auto base, auto y) { return std::pow(base, y); }, x[1]);
}

// floor_divide or mod, for integers.
template <bool kRemainder>
Registers unroll_floored(const UnrollContext& x) {
  if (is_floating(x.dtype(0))) return {};
  if (const Tensor& divisor = x.facts(1).value; kRemainder && divisor.defined() && divisor.element_count() == 1) {
    const auto known = divisor.item<double>();
    if (known > 0 && known < 0x1p32 && std::has_single_bit(static_cast<std::uint32_t>(known)))
      return {x[0] & (known - 1)};
  }
  const Register quotient = x[0] / x[1];
  const Register remainder = x[0] - quotient * x[1];
  const Register overshoots = (remainder != 0) & ((remainder < 0) ^ (x[1] < 0));
  return {kRemainder ? remainder + where(overshoots, x[1], 0) : quotient - cast(overshoots, quotient.dtype())};
}

double scale_of(const OpContext& op) { return op.attribute<double>("scale"); }

Variable maximum_bp(const Variable& a, const Variable& b, const Variable& g) {
  return apply_op("maximum_bp", {a, b, g});
}

Variable squared_difference_bp(const DiffContext& op) {
  return apply_op("squared_difference_bp", {op.input(0), op.input(1), op.gradient()});
}

void add_basic_ops(OpDefs& all) {
  add_elementwise(all, {"add", "a + b.", "Add", "AddV2", {"SDMath.add"}}, Takes::numbers, 2,
                  [](const DiffContext& op) -> Gradients { return {op.gradient(), op.gradient()}; });
  all.back().unroll = formula([](auto& x) { return x[0] + x[1]; });
  all.back().traits |= Trait::commutative;
  all.back().other_tensorflow_names = {"Add"};
  all.back().contents = combined_contents([](Dim a, Dim b) { return a + b; });

  add_elementwise(
      all, {"subtract", "a - b.", "Sub", "Sub", {"SDMath.sub"}}, Takes::numbers, 2,
      [](const DiffContext& op) -> Gradients { return {op.gradient(), negated_for_second(op, op.gradient())}; });
  all.back().unroll = formula([](auto& x) { return x[0] - x[1]; });
  all.back().neutral_operand = 0;
  all.back().contents = combined_contents([](Dim a, Dim b) { return a - b; });

  add_elementwise(all, {"multiply", "a * b.", "Mul", "Mul", {"SDMath.mul"}}, Takes::numbers, 2, product_gradients);
  all.back().sparsity = sparsity_of_product;
  all.back().unroll = formula([](auto& x) { return x[0] * x[1]; });
  all.back().neutral_operand = 1;
  all.back().traits |= Trait::commutative;
  all.back().contents = combined_contents([](Dim a, Dim b) { return a * b; });

  add_elementwise(all, {"divide", "a / b; integers round towards zero.", "Div", "RealDiv", {"SDMath.div"}},
                  Takes::numbers, 2, [](const DiffContext& op) { return quotient_gradients(op, 1); });
  all.back().unroll = formula([](auto& x) { return x[0] / x[1]; });
  all.back().neutral_operand = 1;
  all.back().other_tensorflow_names = {"Div"};
  all.back().traits = kDividing;

  add_unary(all, {"negative", "-x.", "Neg", "Neg", {"SDMath.neg"}}, Takes::numbers,
            [](auto&, auto&, auto& g) { return -g; });
  all.back().unroll = formula([](auto& x) { return -x[0]; });
  all.back().traits |= Trait::linear;
  all.back().contents = combined_contents([](Dim x, Dim /*same*/) { return Dim(0) - x; });

  add_elementwise(all, {"pow", "A base to the power of an exponent.", "Pow", "Pow", {"SDMath.pow"}}, Takes::numbers, 2,
                  pow_gradients);
  all.back().unroll = real_formula(unroll_pow);
  all.back().traits = kDividing;
  all.back().loop = pow_loop;

  add_stepped(all, {"floor_divide", "a / b, rounded down.", "", "FloorDiv", {"SDMath.floorDiv"}}, Takes::numbers, 2);
  all.back().unroll = unroll_floored<false>;
  all.back().traits = kDividing | Trait::not_differentiable;
  all.back().contents = combined_contents(floor_divide_dims);

  add_elementwise(all,
                  {"mod",
                   "What floor_divide leaves, which has b's sign.",
                   "Mod",
                   "FloorMod",
                   {"SDMath.floorMod", "SDMath.mod", "SDBaseOps.scalarFloorMod"}},
                  Takes::numbers, 2, [](const DiffContext& op) -> Gradients {
                    return {op.gradient(), scaled_chain({op.gradient(), floor_divide(op.input(0), op.input(1))}, -1)};
                  });
  all.back().unroll = unroll_floored<true>;
  all.back().traits = kDividing;

  add_elementwise(all, {"atan2", "The angle of the point (x, y), given y and x.", "", "Atan2", {"SDMath.atan2"}},
                  Takes::reals, 2, atan2_gradients);
  all.back().unroll = formula([](auto& x) { return x[0].call([](auto a, auto b) { return std::atan2(a, b); }, x[1]); });
}

void add_extreme_ops(OpDefs& all) {
  add_elementwise(all,
                  {"maximum",
                   "The larger of a and b, or NaN if either is.",
                   "Max",
                   "Maximum",
                   {"SDMath.max", "SDBaseOps.scalarMax", "SDNN.relu"}},
                  Takes::numbers, 2, [](const DiffContext& op) -> Gradients {
                    return {maximum_bp(op.input(0), op.input(1), op.gradient()),
                            maximum_bp(op.input(1), op.input(0), op.gradient())};
                  });
  all.back().unroll = formula([](auto& x) { return maximum_of(x[0], x[1]); });
  all.back().traits |= Trait::commutative;
  all.back().contents = combined_contents(extreme_dim<true>);

  add_elementwise(all,
                  {"minimum",
                   "The smaller of a and b, or NaN if either is.",
                   "Min",
                   "Minimum",
                   {"SDMath.min", "SDBaseOps.scalarMin"}},
                  Takes::numbers, 2, [](const DiffContext& op) -> Gradients {
                    return {maximum_bp(op.input(1), op.input(0), op.gradient()),
                            maximum_bp(op.input(0), op.input(1), op.gradient())};
                  });
  all.back().unroll = formula([](auto& x) { return minimum_of(x[0], x[1]); });
  all.back().traits |= Trait::commutative;
  all.back().contents = combined_contents(extreme_dim<false>);

  add_elementwise(all, {"maximum_bp", "Given a, b and g: 0 where a is below b, half of g at a tie, and g elsewhere."},
                  Takes::reals, 3, [](const DiffContext& op) -> Gradients {
                    return {{}, {}, maximum_bp(op.input(0), op.input(1), op.gradient())};
                  });
  all.back().unroll = formula([](auto& x) { return where(x[0] < x[1], 0, where(x[0] == x[1], x[2] * 0.5, x[2])); });
}

void add_squared_difference_ops(OpDefs& all) {
  add_elementwise(all, {"squared_difference", "(x - z)².", "", "SquaredDifference", {"SDMath.squaredDifference"}},
                  Takes::numbers, 2, [](const DiffContext& op) -> Gradients {
                    const Variable gradient = squared_difference_bp(op);
                    return {gradient, negated_for_second(op, gradient)};
                  });
  all.back().unroll = formula([](auto& x) { return (x[0] - x[1]) * (x[0] - x[1]); });
  all.back().traits |= Trait::commutative;
  all.back().decompose = [](const BuildContext& op) -> Variables { return {square(op.input(0) - op.input(1))}; };

  add_elementwise(all, {"squared_difference_bp", "Given x, z and g: 2 (x - z) g, the gradient at x."}, Takes::reals, 3,
                  [](const DiffContext& op) -> Gradients {
                    const Variable gradient = scaled_chain({op.gradient(), op.input(2)}, 2);
                    return {gradient, negated_for_second(op, gradient), squared_difference_bp(op)};
                  });
  all.back().unroll = formula([](auto& x) { return chain((x[0] - x[1]) * 2, x[2]); });
  all.back().decompose = [](const BuildContext& op) -> Variables {
    return {scaled_chain({op.input(0) - op.input(1), op.input(2)}, 2)};
  };
}

void give_scale(OpDef& record) {
  record.attributes = {{"scale", 1.0}};
  record.infer = [infer = record.infer](const InferContext& op) {
    const double scale = op.attribute<double>("scale");
    if (!std::isnormal(scale)) fail("\"scale\" must be finite and not zero, but is {}", scale);
    return infer(op);
  };
}

void add_chain_ops(OpDefs& all) {
  add_elementwise(all, {"chain", "a * b, but 0 if either is 0, even against an infinity or a NaN."}, Takes::reals, 2,
                  product_gradients);
  all.back().sparsity = sparsity_of_product;
  all.back().unroll = formula([](auto& x) { return chain(x[0], x[1]); });
  all.back().traits |= Trait::commutative;

  give_scale(add_elementwise(all, {"scaled_chain", "The chain of two or three factors, times `scale`."}, Takes::reals,
                             {2, 3}, scaled_chain_gradients));
  all.back().sparsity = sparsity_of_product;
  all.back().unroll = formula([](auto& x) {
    const Register two = chain(x[0], x[1]);
    return chain(x.input_count() == 2 ? two : chain(two, x[2]), scale_of(x));
  });
  all.back().loop = [](const KernelContext& op) {
    return kernels::elementwise_loop(op.input_count() == 2 ? "scaled_chain" : "scaled_chain_of_three", op.dtype(0),
                                     op.attribute<double>("scale"));
  };

  give_scale(
      add_elementwise(all, {"chain_divide", "`scale` * a / b, but 0 if a is 0 or b is infinite."}, Takes::reals, 2,
                      [](const DiffContext& op) { return quotient_gradients(op, op.attribute<double>("scale")); }));
  all.back().unroll = formula([](auto& x) { return chain(chain_divide(x[0], x[1]), scale_of(x)); });
}

}  // namespace

void add_arithmetic_ops(OpDefs& all) {
  add_basic_ops(all);
  add_extreme_ops(all);
  add_squared_difference_ops(all);
  add_chain_ops(all);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable negative(const Input& x) { return apply_op("negative", {x}); }
Variable add(const Operand& a, const Operand& b) { return ops::apply_operands("add", {a, b}); }
Variable subtract(const Operand& a, const Operand& b) { return ops::apply_operands("subtract", {a, b}); }
Variable multiply(const Operand& a, const Operand& b) { return ops::apply_operands("multiply", {a, b}); }
Variable divide(const Operand& a, const Operand& b) { return ops::apply_operands("divide", {a, b}); }
Variable maximum(const Operand& a, const Operand& b) { return ops::apply_operands("maximum", {a, b}); }
Variable minimum(const Operand& a, const Operand& b) { return ops::apply_operands("minimum", {a, b}); }
Variable floor_divide(const Operand& a, const Operand& b) { return ops::apply_operands("floor_divide", {a, b}); }
Variable mod(const Operand& a, const Operand& b) { return ops::apply_operands("mod", {a, b}); }
Variable chain(const Operand& a, const Operand& b) { return ops::apply_operands("chain", {a, b}); }
Variable pow(const Operand& base, const Operand& exponent) { return ops::apply_operands("pow", {base, exponent}); }
Variable atan2(const Operand& y, const Operand& x) { return ops::apply_operands("atan2", {y, x}); }
Variable squared_difference(const Operand& x, const Operand& z) {
  return ops::apply_operands("squared_difference", {x, z});
}

}  // namespace dodiff
