#include <cmath>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

bool may_broadcast(const Shape& a, const Shape& b) {
  for (int axis = a.has_rank() && b.has_rank() ? -std::min(a.rank(), b.rank()) : 0; axis < 0; ++axis) {
    if (provably_different(a[axis], b[axis]) && provably_different(a[axis], 1) && provably_different(b[axis], 1))
      return false;
  }
  return true;
}

Variable convert_equality(const Call& call) {
  const bool negated = call.node.op == "NotEqual";
  const Variable& a = call.input(0);
  const Variable& b = call.input(1);
  if (!call.node.flag("incompatible_shape_error", true) && !may_broadcast(a.shape(), b.shape())) {
    return call.constant(boolean, negated ? 1 : 0);
  }
  return negated ? not_equal(a, b) : equal(a, b);
}

int significant_bits(DType dtype) {
  if (dtype == bfloat16) return 8;
  if (dtype == float16) return 11;
  return dtype == float32 ? 24 : 53;
}

Variable convert_cast(const Call& call) {
  const Variable& x = call.input();
  const DType to = call.node.dtype("DstT");
  Variable rounded = cast(x, to);
  if (!call.node.flag("Truncate") || !is_floating(x.dtype()) || !is_floating(to) || size_of(to) >= size_of(x.dtype())) {
    return rounded;
  }
  // Where rounding went away from zero, this factor leads to the next number towards it.
  const Variable back = cast(rounded, x.dtype());
  return where(abs(back) > abs(x), cast(back * (1 - std::ldexp(1.0, -significant_bits(to))), to), rounded);
}

// The condition is a scalar, a vector that chooses rows, or has the others' shape.
Variable convert_select(const Call& call) {
  Variable condition = call.input(0);
  const Variable& a = call.input(1);
  if (!condition.shape().has_rank() || !a.shape().has_rank()) {
    const Variable sizes = shape_of(condition);
    const Variable ones = broadcast_to(call.constant(int64, 1), shape_of(shape_of(a)) - shape_of(sizes));
    condition = reshape(condition, concatenate({sizes, ones}));
  } else if (condition.rank() == 1) {
    while (condition.rank() < a.rank()) condition = expand_dims(condition, -1);
  }
  return where(condition, a, call.input(2));
}

Variable convert_relu(const Call& call) {
  const Variable& x = call.input();
  return is_floating(x.dtype()) ? relu(x) : maximum(x, 0);
}

Variable convert_relu6(const Call& call) {
  const Variable& x = call.input();
  return is_floating(x.dtype()) ? relu6(x) : clip(x, 0, 6);
}

Variable convert_reciprocal(const Call& call) {
  const Variable& x = call.input();
  return is_floating(x.dtype()) ? reciprocal(x) : 1 / x;
}

// TensorFlow rounds the quotient of reals first, so that 1 holds 0.1 ten times.
Variable convert_floor_div(const Call& call) {
  const Variable& a = call.input(0);
  return is_floating(a.dtype()) ? floor(a / call.input(1)) : floor_divide(a, call.input(1));
}

// Where the bounds cross, the lower one wins.
Variable convert_clip_by_value(const Call& call) {
  return clip(call.input(0), call.input(1), maximum(call.input(2), call.input(1)));
}

}  // namespace

Converters elementwise_converters() {
  return {
      {"Abs", "abs"},
      {"Acos", "acos"},
      {"Acosh", "acosh"},
      {"Add", "add"},
      {"AddN", "add_n"},
      {"AddV2", "add"},
      {"AdjustContrastv2", "adjust_contrast"},
      {"AdjustHue", "adjust_hue"},
      {"AdjustSaturation", "adjust_saturation"},
      {"Asin", "asin"},
      {"Asinh", "asinh"},
      {"Atan", "atan"},
      {"Atan2", "atan2"},
      {"Atanh", "atanh"},
      {"Cast", convert_cast},
      {"Ceil", "ceil"},
      {"ClipByValue", convert_clip_by_value},
      {"Cos", "cos"},
      {"Cosh", "cosh"},
      {"Digamma", "digamma"},
      {"Div", "divide"},
      {"Elu", "elu"},
      {"Equal", convert_equality},
      {"Erf", "erf"},
      {"Erfc", "erfc"},
      {"Exp", "exp"},
      {"Expm1", "expm1"},
      {"Floor", "floor"},
      {"FloorDiv", convert_floor_div},
      {"FloorMod", "mod"},
      {"Greater", "greater"},
      {"GreaterEqual", "greater_equal"},
      {"HSVToRGB", "hsv_to_rgb"},
      {"Inv", convert_reciprocal},
      {"IsFinite", "is_finite"},
      {"IsInf", "is_inf"},
      {"IsNan", "is_nan"},
      {"LeakyRelu", +[](const Call& call) { return leaky_relu(call.input(), call.node.real("alpha", 0.2F)); }},
      {"Less", "less"},
      {"LessEqual", "less_equal"},
      {"Lgamma", "lgamma"},
      {"Log", "log"},
      {"Log1p", "log1p"},
      {"LogicalAnd", "logical_and"},
      {"LogicalNot", "logical_not"},
      {"LogicalOr", "logical_or"},
      {"Maximum", "maximum"},
      {"Minimum", "minimum"},
      {"Mod", "fmod"},
      {"Mul", "multiply"},
      {"Neg", "negative"},
      {"NotEqual", convert_equality},
      {"Pow", "pow"},
      {"RGBToHSV", "rgb_to_hsv"},
      {"RealDiv", "divide"},
      {"Reciprocal", convert_reciprocal},
      {"Relu", convert_relu},
      {"Relu6", convert_relu6},
      {"Rint", "round"},
      {"Round", "round"},
      {"Rsqrt", "rsqrt"},
      {"Select", convert_select},
      {"SelectV2", "where"},
      {"Selu", "selu"},
      {"Sigmoid", "sigmoid"},
      {"SigmoidGrad", "sigmoid_bp"},
      {"Sign", "sign"},
      {"Sin", "sin"},
      {"Sinh", "sinh"},
      {"Softplus", "softplus"},
      {"Softsign", "softsign"},
      {"Sqrt", "sqrt"},
      {"Square", "square"},
      {"SquaredDifference", "squared_difference"},
      {"Sub", "subtract"},
      {"Tan", "tan"},
      {"Tanh", "tanh"},
      {"TanhGrad", "tanh_bp"},
      {"TruncateDiv", "truncate_divide"},
      {"TruncateMod", "fmod"},
  };
}

}  // namespace dodiff::tensorflow
