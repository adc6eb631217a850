// Elementary functions and activations. ONNX Runtime has many of them for float32 only, so float64 gets a formula.
#include <limits>
#include <numbers>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/special.hpp"
#include "formats/onnx/export/rule.hpp"

namespace dodiff::onnx_export {
namespace {

template <Variable (*kFormula)(const Variable&)>
Variable native_or(const Export& op) {
  return op.dtype() == float32 ? op.onnx(op.op().onnx_name, op.inputs()) : kFormula(op.input(0));
}

// Computes the angle in float32, and adds the tangent of its error. The error is so small that it equals its tangent.
Variable refined_atan(const Variable& x) {
  const Variable slope = clip(x, -1e30, 1e30);
  const Variable angle = cast(atan(cast(slope, float32)), float64);
  return angle + (slope * cos(angle) - sin(angle)) / (cos(angle) + slope * sin(angle));
}

Variable asin_of(const Variable& x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
Variable acos_of(const Variable& x) { return atan2(sqrt((1 - x) * (1 + x)), x); }
Variable cos_of(const Variable& x) { return 1 - 2 * square(sin(x * 0.5)); }
Variable relu_of(const Variable& x) { return maximum(x, 0); }
Variable tan_of(const Variable& x) { return sin(x) / cos(x); }
Variable sinh_of(const Variable& x) { return (expm1(x) - expm1(-x)) * 0.5; }
Variable cosh_of(const Variable& x) { return (exp(x) + exp(-x)) * 0.5; }
Variable atanh_of(const Variable& x) { return (log1p(x) - log1p(-x)) * 0.5; }
Variable acosh_of(const Variable& x) { return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)); }
Variable softplus_of(const Variable& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Variable asinh_of(const Variable& x) {
  const Variable size = abs(x);
  return sign(x) * where(size > 1e100, log(size) + std::numbers::ln2, log1p(size + x * x / (1 + sqrt(1 + x * x))));
}

// The quotient cancels the error of rounding 1 + x.
Variable write_log1p(const Export& op) {
  const Variable& x = op.input(0);
  const Variable sum = 1 + x;
  return where(logical_or(equal(sum, 1), logical_and(is_inf(x), x > 0)), x, log(sum) * (x / (sum - 1)));
}

Variable write_expm1(const Export& op) {
  const Variable& x = op.input(0);
  const Variable power = exp(x);
  return where(abs(x) < 1, where(equal(power, 1), x, (power - 1) * (x / log(power))), power - 1);
}

Variable write_atan2(const Export& op) {
  const Variable& y = op.input(0);
  const Variable& x = op.input(1);
  const auto has_minus = [](const Variable& number) { return logical_or(number < 0, 1 / number < 0); };
  const Variable slope = where(logical_and(is_inf(x), is_inf(y)), 1, abs(y / x));
  const Variable acute = atan(where(logical_and(equal(x, 0), equal(y, 0)), 0, slope));
  const Variable angle = where(has_minus(x), std::numbers::pi - acute, acute);
  return where(has_minus(y), -angle, angle);
}

// Winitzki's estimate, which is within 0.2%, and Halley's steps from there.
Variable write_erfinv(const Export& op) {
  constexpr double kFit = 0.147;
  const Variable x = abs(op.input(0));
  const Variable logarithm = log((1 - x) * (1 + x));
  const Variable middle = 2 / (std::numbers::pi * kFit) + logarithm * 0.5;
  Variable y = sqrt(maximum(sqrt(square(middle) - logarithm / kFit) - middle, 0));
  for (int step = 0; step < 3; ++step) {
    const Variable excess = where(x < 0.5, erf(y) - x, 1 - x - erfc(y));
    y = y - excess / (2 * std::numbers::inv_sqrtpi * exp(-square(y)) + y * excess);
  }
  return sign(op.input(0)) * where(equal(x, 1), std::numeric_limits<double>::infinity(), y);
}

Variable write_rectifier(const Export& op) {
  const Variable& x = op.input(0);
  if (op.dtype() == float32) return op.onnx(op.op().onnx_name, {x}, op.attributes());
  return where(x > 0, x, op.attribute<double>("alpha") * (op.op().name == "elu" ? expm1(x) : x));
}

Variable write_gelu(const Export& op) {
  if (op.dtype() != float32) return op.decomposed().front();
  return op.onnx("Gelu", op.inputs(), {{"approximate", op.attribute<bool>("approximate") ? "tanh" : "none"}});
}

Variable write_relu6_bp(const Export& op) {
  return where(logical_and(op.input(0) > op.attribute<double>("cutoff"), op.input(0) < 6), op.input(1), 0);
}

Variable write_leaky_relu_bp(const Export& op) {
  return where(op.input(0) > 0, op.input(1), op.attribute<double>("alpha") * op.input(1));
}

}  // namespace

Rules function_rules() {
  return {
      "exp",
      "log",
      "reciprocal",
      "sigmoid",
      "sin",
      "sqrt",
      "tanh",
      {"acos", native_or<acos_of>},
      {"acosh", native_or<acosh_of>},
      {"asin", native_or<asin_of>},
      {"asinh", native_or<asinh_of>},
      {"atan", native_or<refined_atan>},
      {"atan2", write_atan2},
      {"atanh", native_or<atanh_of>},
      {"cos", native_or<cos_of>},
      {"cosh", native_or<cosh_of>},
      {"elu", write_rectifier},
      {"erfinv", write_erfinv},
      {"expm1", write_expm1},
      {"gelu", write_gelu},
      {"leaky_relu", write_rectifier},
      {"leaky_relu_bp", write_leaky_relu_bp},
      {"log1p", write_log1p},
      {"relu", native_or<relu_of>},
      {"relu6", +[](const Export& op) { return clip(op.input(0), op.attribute<double>("cutoff"), 6); }},
      {"relu6_bp", write_relu6_bp},
      {"relu_bp", +[](const Export& op) { return where(op.input(0) > 0, op.input(1), 0); }},
      {"rsqrt", +[](const Export& op) { return reciprocal(sqrt(op.input(0))); }},
      {"sigmoid_bp", +[](const Export& op) { return chain(op.input(0) * (1 - op.input(0)), op.input(1)); }},
      {"sinh", native_or<sinh_of>},
      {"softplus", native_or<softplus_of>},
      {"tan", native_or<tan_of>},
      {"tanh_bp", +[](const Export& op) { return chain(1 - square(op.input(0)), op.input(1)); }},
  };
}

}  // namespace dodiff::onnx_export
