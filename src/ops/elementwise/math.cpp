#include "dodiff/ops/math.hpp"

#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {
namespace {

// 1 - x², without cancellation near 1.
Variable one_minus_square(const Variable& x) { return (1 - x) * (1 + x); }

Gradients clip_gradients(const DiffContext& op) {
  const Variable above_low = op.input(0) > op.input(1);
  const Variable below_high = maximum(op.input(0), op.input(1)) < op.input(2);
  const Variable rest = where(below_high, op.gradient(), 0);
  return {where(above_low, rest, 0), where(above_low, 0, rest), where(below_high, 0, op.gradient())};
}

void add_piecewise_ops(OpDefs& all) {
  add_unary(all, {"abs", "The absolute value.", "Abs", "Abs", {"SDMath.abs"}}, Takes::numbers,
            [](auto& x, auto&, auto& g) { return chain(g, sign(x)); });
  all.back().unroll = formula([](auto& x) { return abs(x[0]); });
  add_stepped(all, {"sign", "-1, 0 or 1, by the sign of x.", "Sign", "Sign", {"SDMath.sign"}}, Takes::numbers, 1);
  all.back().unroll = formula([](auto& x) { return where(x[0] > 0, 1, where(x[0] < 0, -1, x[0])); });
  add_stepped(all, {"floor", "Rounds down.", "Floor", "Floor", {"SDMath.floor"}}, Takes::numbers, 1);
  all.back().unroll = formula([](auto& x) { return floor(x[0]); });
  add_stepped(all, {"ceil", "Rounds up.", "Ceil", "Ceil", {"SDMath.ceil"}}, Takes::numbers, 1);
  all.back().unroll = formula([](auto& x) { return ceil(x[0]); });
  add_stepped(
      all,
      {"round", "Rounds to the nearest whole number, and halves to the even one.", "Round", "Round", {"SDMath.round"}},
      Takes::numbers, 1);
  all.back().unroll = formula([](auto& x) { return round(x[0]); });
  all.back().other_tensorflow_names = {"Rint"};
  add_elementwise(all, {"clip", "min(max(x, low), high).", "Clip", "ClipByValue", {"SDMath.clipByValue"}},
                  Takes::numbers, 3, clip_gradients);
  all.back().unroll = formula([](auto& x) { return minimum_of(maximum_of(x[0], x[1]), x[2]); });
}

void add_power_ops(OpDefs& all) {
  add_unary(all, {"square", "x².", "", "Square", {"SDMath.square"}}, Takes::numbers,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, x}, 2); });
  all.back().unroll = formula([](auto& x) { return x[0] * x[0]; });
  add_unary(all, {"sqrt", "The square root.", "Sqrt", "Sqrt", {"SDMath.sqrt"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return chain_divide(g, y, 0.5); });
  all.back().unroll = formula([](auto& x) { return sqrt(x[0]); });
  add_unary(all, {"rsqrt", "1 / sqrt(x).", "", "Rsqrt", {"SDMath.rsqrt"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return scaled_chain({g, y, square(y)}, -0.5); });
  all.back().unroll = formula([](auto& x) { return 1 / sqrt(x[0]); });
  add_unary(all, {"reciprocal", "1 / x.", "Reciprocal", "Reciprocal", {"SDMath.reciprocal"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return scaled_chain({g, y, y}, -1); });
  all.back().unroll = formula([](auto& x) { return 1 / x[0]; });
  all.back().other_tensorflow_names = {"Inv"};
  add_unary(all, {"exp", "e to the power x.", "Exp", "Exp", {"SDMath.exp"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return chain(g, y); });
  all.back().unroll = calling([](auto x) { return std::exp(x); });
  add_unary(all, {"expm1", "exp(x) - 1, accurate near 0.", "", "Expm1", {"SDMath.expm1"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, exp(x)); });
  all.back().unroll = calling([](auto x) { return std::expm1(x); });
  add_unary(all, {"log", "The natural logarithm.", "Log", "Log", {"SDMath.log"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain_divide(g, x); });
  all.back().unroll = calling([](auto x) { return std::log(x); });
  add_unary(all, {"log1p", "log(1 + x), accurate near 0.", "", "Log1p", {"SDMath.log1p"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain_divide(g, 1 + x); });
  all.back().unroll = calling([](auto x) { return std::log1p(x); });
  add_unary(all, {"erf", "The error function.", "Erf", "Erf", {"SDMath.erf"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, exp(-square(x))}, kErfSlope); });
  all.back().unroll = calling([](auto x) { return std::erf(x); });
  add_unary(all, {"erfc", "1 - erf(x), accurate for large x.", "", "Erfc", {"SDMath.erfc"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, exp(-square(x))}, -kErfSlope); });
  all.back().unroll = calling([](auto x) { return std::erfc(x); });
}

void add_trigonometric_ops(OpDefs& all) {
  add_unary(all, {"sin", "The sine.", "Sin", "Sin", {"SDMath.sin"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, cos(x)); });
  all.back().unroll = formula([](auto& x) { return sin(x[0]); });
  add_unary(all, {"cos", "The cosine.", "Cos", "Cos", {"SDMath.cos"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, sin(x)}, -1); });
  all.back().unroll = formula([](auto& x) { return cos(x[0]); });
  add_unary(all, {"tan", "The tangent.", "Tan", "Tan", {"SDMath.tan"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return chain(g, 1 + square(y)); });
  all.back().unroll = calling([](auto x) { return std::tan(x); });
  add_unary(all, {"asin", "The inverse sine.", "Asin", "Asin", {"SDMath.asin"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, rsqrt(one_minus_square(x))); });
  all.back().unroll = calling([](auto x) { return std::asin(x); });
  add_unary(all, {"acos", "The inverse cosine.", "Acos", "Acos", {"SDMath.acos"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, rsqrt(one_minus_square(x))}, -1); });
  all.back().unroll = calling([](auto x) { return std::acos(x); });
  add_unary(all, {"atan", "The inverse tangent.", "Atan", "Atan", {"SDMath.atan"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain_divide(g, 1 + square(x)); });
  all.back().unroll = calling([](auto x) { return std::atan(x); });
}

void add_hyperbolic_ops(OpDefs& all) {
  add_unary(all, {"sinh", "The hyperbolic sine.", "Sinh", "Sinh", {"SDMath.sinh"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, cosh(x)); });
  all.back().unroll = calling([](auto x) { return std::sinh(x); });
  add_unary(all, {"cosh", "The hyperbolic cosine.", "Cosh", "Cosh", {"SDMath.cosh"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, sinh(x)); });
  all.back().unroll = calling([](auto x) { return std::cosh(x); });
  add_unary(all, {"asinh", "The inverse hyperbolic sine.", "Asinh", "Asinh", {"SDMath.asinh"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return chain_divide(g, cosh(y)); });
  all.back().unroll = calling([](auto x) { return std::asinh(x); });
  add_unary(all, {"acosh", "The inverse hyperbolic cosine.", "Acosh", "Acosh", {"SDMath.acosh"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return scaled_chain({g, rsqrt(x - 1), rsqrt(x + 1)}); });
  all.back().unroll = calling([](auto x) { return std::acosh(x); });
  add_unary(all, {"atanh", "The inverse hyperbolic tangent.", "Atanh", "Atanh", {"SDMath.atanh"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain_divide(g, one_minus_square(x)); });
  all.back().unroll = calling([](auto x) { return std::atanh(x); });
  add_unary(all, {"tanh", "The hyperbolic tangent.", "Tanh", "Tanh", {"SDMath.tanh", "SDNN.tanh"}}, Takes::reals,
            [](auto&, auto& y, auto& g) { return apply_op("tanh_bp", {y, g}); });
  all.back().unroll = calling([](auto x) { return std::tanh(x); });
  add_elementwise(all, {"tanh_bp", "Given tanh's result y and g: (1 - y²) g.", "", "TanhGrad"}, Takes::reals, 2,
                  [](const DiffContext& op) -> Gradients {
                    return {scaled_chain({op.gradient(), op.input(1), op.input(0)}, -2),
                            apply_op("tanh_bp", {op.input(0), op.gradient()})};
                  });
  all.back().unroll = formula([](auto& x) { return chain((1 - x[0]) * (1 + x[0]), x[1]); });
}

}  // namespace

void add_math_ops(OpDefs& all) {
  add_piecewise_ops(all);
  add_power_ops(all);
  add_trigonometric_ops(all);
  add_hyperbolic_ops(all);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable clip(const Operand& x, const Operand& low, const Operand& high) {
  return ops::apply_operands("clip", {x, low, high});
}

Variable abs(const Input& x) { return apply_op("abs", {x}); }
Variable sign(const Input& x) { return apply_op("sign", {x}); }
Variable square(const Input& x) { return apply_op("square", {x}); }
Variable floor(const Input& x) { return apply_op("floor", {x}); }
Variable ceil(const Input& x) { return apply_op("ceil", {x}); }
Variable round(const Input& x) { return apply_op("round", {x}); }
Variable sqrt(const Input& x) { return apply_op("sqrt", {x}); }
Variable rsqrt(const Input& x) { return apply_op("rsqrt", {x}); }
Variable reciprocal(const Input& x) { return apply_op("reciprocal", {x}); }
Variable exp(const Input& x) { return apply_op("exp", {x}); }
Variable expm1(const Input& x) { return apply_op("expm1", {x}); }
Variable log(const Input& x) { return apply_op("log", {x}); }
Variable log1p(const Input& x) { return apply_op("log1p", {x}); }
Variable sin(const Input& x) { return apply_op("sin", {x}); }
Variable cos(const Input& x) { return apply_op("cos", {x}); }
Variable tan(const Input& x) { return apply_op("tan", {x}); }
Variable asin(const Input& x) { return apply_op("asin", {x}); }
Variable acos(const Input& x) { return apply_op("acos", {x}); }
Variable atan(const Input& x) { return apply_op("atan", {x}); }
Variable sinh(const Input& x) { return apply_op("sinh", {x}); }
Variable cosh(const Input& x) { return apply_op("cosh", {x}); }
Variable tanh(const Input& x) { return apply_op("tanh", {x}); }
Variable asinh(const Input& x) { return apply_op("asinh", {x}); }
Variable acosh(const Input& x) { return apply_op("acosh", {x}); }
Variable atanh(const Input& x) { return apply_op("atanh", {x}); }
Variable erf(const Input& x) { return apply_op("erf", {x}); }
Variable erfc(const Input& x) { return apply_op("erfc", {x}); }

}  // namespace dodiff
