// Arithmetic, comparisons, casts and activations.
#include <algorithm>
#include <limits>

#include "base/dim_expression.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/bitwise.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/special.hpp"
#include "formats/import/known_values.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/straight_through.hpp"

namespace dodiff::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Before opset 7, the second operand could be broadcast from any axis of the first on.
Variable second_operand(const Call& call) {
  Variable b = call.input(1);
  if (call.opset() >= 7 || !call.flag("broadcast") || !call.has("axis")) return b;
  const int rank = call.input().rank();
  Sizes added;
  for (int axis = b.rank(); axis + normalize_axis(call.integer("axis"), rank) < rank; ++axis) added.push_back(axis);
  return expand_dims(b, added);
}

// For the op whose record has the node's name.
Variable unary(const Call& call) { return apply_op(op_for_onnx(call.op()).name, {call.input()}); }

Variable binary(const Call& call) {
  return apply_op(op_for_onnx(call.op()).name, {call.input(), second_operand(call)});
}

Variable combined(const Call& call, Variable (*combine)(const Operand&, const Operand&)) {
  Variable result = call.input();
  for (std::size_t i = 1; i < call.input_count(); ++i) result = combine(result, call.input(i));
  return result;
}

Variable convert_sum(const Call& call) { return combined(call, add); }

Variable convert_mean(const Call& call) { return convert_sum(call) / call.input_count(); }

bool is_never_negative(Dim dim) {
  return std::ranges::all_of(terms_of(dim), [](const DimTerm& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.atoms, [](Dim atom) { return atom_of(atom).kind == DimAtom::Kind::name; });
  });
}

bool holds_sizes(const Variable& x) {
  const std::optional<Dims> contents = contents_of(x);
  return contents && std::ranges::all_of(*contents, is_never_negative);
}

// Only rounding down keeps named sizes, and on sizes it is the same as rounding towards zero.
Variable convert_div(const Call& call) {
  const Variable divisor = second_operand(call);
  return holds_sizes(call.input()) && holds_sizes(divisor) ? floor_divide(call.input(), divisor)
                                                           : call.input() / divisor;
}

// Exporters spell an expansion's shape as where(shape == -1, 1, shape). These two keep the named sizes in it.
Variable convert_equal(const Call& call) {
  Variable result = binary(call);
  const std::optional<Dims> a = contents_of(call.input(0));
  const std::optional<Dims> b = contents_of(call.input(1));
  if (!a || !b || a->empty() || b->empty()) return result;
  std::vector<bool> verdicts;
  for (std::size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
    const Dim left = (*a)[i % a->size()];
    const Dim right = (*b)[i % b->size()];
    const bool is_below = right.is_static() && right.size() < 0 && is_never_negative(left);
    if (left != right && !is_below && !provably_different(left, right)) return result;
    verdicts.push_back(left == right);
  }
  return call.graph().constant({result.shape().sizes(), verdicts});
}

Variable convert_where(const Call& call) {
  const Variable a = call.input(1);
  const Variable b = call.input(2);
  Variable result = where(call.input(), a, b);
  const bool picks_sizes = contents_of(b) && a.shape() == result.shape() && b.shape() == a.shape() && a.rank() == 1;
  if (!picks_sizes || !call.known(call.input()).defined()) return result;
  const Variable places = positions(a, 0);
  const Tensor chosen = call.known(where(call.input(), places, places + a.shape()[0].size()));
  if (!chosen.defined()) return result;
  const Tensor first = call.known(a);
  return gather(concatenate({first.defined() ? call.graph().constant(first) : a, b}),
                call.constant(chosen.to_vector<std::int64_t>()));
}

Variable convert_pow(const Call& call) {
  const Variable base = call.input();
  const Variable exponent = second_operand(call);
  const DType common = !is_floating(base.dtype()) && is_floating(exponent.dtype()) ? float64 : base.dtype();
  return cast(pow(cast(base, common), cast(exponent, common)), base.dtype());
}

Variable convert_clip(const Call& call) {
  const Variable x = call.input();
  const auto bound = [&](std::string_view name, std::size_t input, double otherwise) {
    return call.has_input(input) ? as_scalar(call.input(input)) : call.scalar(x.dtype(), call.real(name, otherwise));
  };
  const auto is = [&](const Variable& limit, double number) {
    const Tensor value = call.known(limit);
    return value.defined() && value.item<double>() == number;
  };
  const double largest = call.opset() < 11 ? std::numeric_limits<float>::max() : kInfinity;
  const Variable low = bound("min", 1, -largest);
  const Variable high = bound("max", 2, largest);
  return is_floating(x.dtype()) && is(low, 0) && is(high, 6) ? relu6(x) : clip(x, low, high);
}

Variable convert_is_inf(const Call& call) {
  const Variable x = call.input();
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (negative && positive) return is_inf(x);
  return negative || positive ? equal(x, positive ? kInfinity : -kInfinity) : less(x, x);
}

// Between integers of one width, a cast keeps the bits.
Variable convert_bit_cast(const Call& call) {
  const DType from = call.input().dtype();
  const DType to = dtype_of_code(call.integer("to"));
  if (from != to && (size_of(from) != size_of(to) || is_floating(from) || !is_integer(to))) {
    fail("the bits of {} cannot be read as {}", from, to);
  }
  return cast(call.input(), to);
}

Variable convert_prelu(const Call& call) {
  const Variable x = call.input();
  const Variable slope = call.input(1);
  const bool by_channel = call.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return prelu(x, by_channel ? along(slope, 1, x.rank()) : slope);
}

Converters arithmetic_converters() {
  return {
      {"BitCast", convert_bit_cast},
      {"BitShift",
       [](const Call& call) {
         const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == 0;
         return (left ? left_shift : right_shift)(call.input(), call.input(1));
       }},
      {"BitwiseAnd", [](const Call& call) { return bitwise_and(call.input(), call.input(1)); }},
      {"BitwiseNot", [](const Call& call) { return bitwise_not(call.input()); }},
      {"BitwiseOr", [](const Call& call) { return bitwise_or(call.input(), call.input(1)); }},
      {"BitwiseXor", [](const Call& call) { return bitwise_xor(call.input(), call.input(1)); }},
      {"Cast", [](const Call& call) { return Values{cast_value(call.value(0), dtype_of_code(call.integer("to")))}; }},
      {"CastLike", [](const Call& call) { return Values{cast_value(call.value(0), call.input(1).dtype())}; }},
      {"Clip", convert_clip},
      {"Div", convert_div},
      {"Equal", convert_equal},
      // ONNX has no such op, but tf2onnx writes it.
      {"Erfc", [](const Call& call) { return erfc(call.input()); }},
      {"IsInf", convert_is_inf},
      {"Max", [](const Call& call) { return combined(call, maximum); }},
      {"Mean", widely<convert_mean>},
      {"Min", [](const Call& call) { return combined(call, minimum); }},
      {"Mod",
       [](const Call& call) {
         return call.flag("fmod") ? fmod(call.input(), call.input(1)) : mod(call.input(), call.input(1));
       }},
      {"Pow", widely<convert_pow>},
      {"Sum", [](const Call& call) { return call.input_count() > 2 ? widely<convert_sum>(call) : convert_sum(call); }},
      {"Where", convert_where},
  };
}

Converters activation_converters() {
  return {
      {"Celu", [](const Call& call) { return celu(call.input(), call.real("alpha", 1)); }},
      {"Elu", [](const Call& call) { return elu(call.input(), call.real("alpha", 1)); }},
      {"Gelu",
       [](const Call& call) {
         return gelu(call.input(), {.approximate = call.choice("approximate", {"none", "tanh"}) == 1});
       }},
      {"HardSigmoid",
       [](const Call& call) { return hard_sigmoid(call.input(), call.real("alpha", 0.2), call.real("beta", 0.5)); }},
      {"HardSwish", [](const Call& call) { return hard_swish(call.input()); }},
      {"LeakyRelu", [](const Call& call) { return leaky_relu(call.input(), call.real("alpha", 0.01)); }},
      {"Mish", [](const Call& call) { return mish(call.input()); }},
      {"PRelu", convert_prelu},
      {"Relu",
       [](const Call& call) {
         return is_floating(call.input().dtype()) ? relu(call.input()) : maximum(call.input(), 0);
       }},
      {"Selu",
       [](const Call& call) {
         const SeluOptions usual;
         return selu(call.input(),
                     {.alpha = call.real("alpha", usual.alpha), .scale = call.real("gamma", usual.scale)});
       }},
      {"Shrink",
       [](const Call& call) {
         const Variable x = call.input();
         const Variable real = is_floating(x.dtype()) ? x : cast(x, float64);
         return cast(shrink(real, call.real("lambd", 0.5), call.real("bias", 0)), x.dtype());
       }},
      {"Softsign", [](const Call& call) { return softsign(call.input()); }},
      {"Swish",
       [](const Call& call) {
         const double alpha = call.real("alpha", 1);
         return alpha == 1 ? silu(call.input()) : call.input() * sigmoid(call.input() * alpha);
       }},
      {"ThresholdedRelu", [](const Call& call) { return thresholded_relu(call.input(), call.real("alpha", 1)); }},
  };
}

}  // namespace

Converters elementwise_converters() {
  Converters all = arithmetic_converters();
  std::ranges::copy(activation_converters(), std::back_inserter(all));
  for (const char* op : {"Abs",   "Acos",    "Acosh", "Asin",  "Asinh", "Atan",     "Atanh", "Ceil", "Cos",
                         "Cosh",  "Erf",     "Exp",   "Floor", "IsNaN", "Log",      "Neg",   "Not",  "Reciprocal",
                         "Round", "Sigmoid", "Sign",  "Sin",   "Sinh",  "Softplus", "Sqrt",  "Tan",  "Tanh"}) {
    all.emplace_back(op, unary);
  }
  for (const char* op : {"Add", "And", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mul", "Or", "Sub", "Xor"}) {
    all.emplace_back(op, binary);
  }
  return all;
}

}  // namespace dodiff::onnx
