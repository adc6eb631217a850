#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// One element of each input.
using Point = const std::vector<double>&;
using Formula = double (*)(Point);

// Axes line up from the last, and a size of 1 gives way to any other.
Sizes common_shape(const Tensors& inputs) {
  Sizes shape;
  for (const Tensor& input : inputs) {
    while (std::ssize(shape) < input.rank()) shape.insert(shape.begin(), 1);
    auto common = shape.end() - input.rank();
    for (const std::int64_t size : input.shape()) {
      if (size != 1) *common = size;
      ++common;
    }
  }
  return shape;
}

// By default the result has the type of the last input.
OpCase row(const char* op, Tensors inputs, Formula formula, Attributes attributes = {},
           std::optional<DType> dtype = {}) {
  const auto reference = [formula, dtype](const Tensors& given) -> Tensors {
    const auto element = [&](const Sizes& index) {
      std::vector<double> point;
      point.reserve(given.size());
      for (const Tensor& input : given) point.push_back(at(input, index));
      return formula(point);
    };
    return {tabulate(common_shape(given), element, dtype.value_or(given.back().dtype()))};
  };
  return {.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes), .reference = reference};
}

OpCase predicate(const char* op, Tensors inputs, Formula formula) {
  OpCase result = row(op, std::move(inputs), formula, {}, boolean);
  result.order = 0;
  return result;
}

double truth(bool value) { return value ? 1 : 0; }

// Rows of 19 leave a remainder on every instruction set.
Tensor matrix(double low = -2, double high = 2) { return reals({2, 19}, low, high); }

// Quarters from -span to span, plus `offset`: they are exact in every type, and keep a known distance from kinks.
Tensor quarters(const Sizes& shape, std::int64_t span, double offset = 0.125) {
  const Tensor whole = integers(shape, -4 * span, 4 * span);
  return tabulate(shape, [&](const Sizes& index) { return (at(whole, index) / 4) + offset; });
}

Tensor stepped(std::int64_t span = 2) { return quarters({2, 19}, span); }

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double bell(double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); }
double below(double x) { return (1 + std::erf(x / std::numbers::sqrt2)) / 2; }
double gelu_tanh(double x) { return std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))); }

double approximate_gelu_slope(double x) {
  const double t = gelu_tanh(x);
  return (1 + t + (x * (1 - (t * t)) * std::sqrt(2 / std::numbers::pi) * (1 + (0.134145 * x * x)))) / 2;
}

OpCases arithmetic_cases() {
  const Formula sum = [](Point p) { return p[0] + p[1]; };
  const Formula difference = [](Point p) { return p[0] - p[1]; };
  const Formula product = [](Point p) { return p[0] * p[1]; };
  const Formula power = [](Point p) { return std::pow(p[0], p[1]); };
  const Formula larger = [](Point p) { return std::max(p[0], p[1]); };
  const Formula smaller = [](Point p) { return std::min(p[0], p[1]); };
  const Formula floored = [](Point p) { return std::floor(p[0] / p[1]); };
  const Formula modulo = [](Point p) { return p[0] - (std::floor(p[0] / p[1]) * p[1]); };
  const Formula squared = [](Point p) { return (p[0] - p[1]) * (p[0] - p[1]); };
  const Tensor divisors({2, 1}, std::vector{0.75, -1.5});
  const Tensor whole_divisors({2, 1}, std::vector<std::int64_t>{3, -4});
  return {
      row("add", {matrix(), matrix()}, sum),
      row("add", {reals({2, 1, 3}), reals({4, 1})}, sum),
      row("add", {reals({0, 3}), reals({3})}, sum),
      row("add", {reals({}), reals({})}, sum),
      row("add", {integers({2, 5}, -9, 9, int8), integers({5}, -9, 9, int8)}, sum),
      row("subtract", {matrix(), reals({19})}, difference),
      row("subtract", {reals({}), matrix()}, difference),
      row("subtract", {integers({5}, -9, 9), integers({}, -9, 9)}, difference),
      row("multiply", {matrix(), reals({2, 1})}, product),
      row("multiply", {integers({5}, 0, 99, uint16), integers({5}, 0, 99, uint16)}, product),
      row("divide", {matrix(), reals({19}, 0.5, 2)}, [](Point p) { return p[0] / p[1]; }),
      row("divide", {integers({9}, -20, 20), whole_divisors}, [](Point p) { return std::trunc(p[0] / p[1]); }),
      row("negative", {matrix()}, [](Point p) { return -p[0]; }),
      row("pow", {matrix(0.5, 2), reals({19})}, power),
      row("pow", {integers({2, 5}, -4, 5, int32), integers({5}, 0, 6, int32)}, power),
      row("maximum", {stepped(), quarters({19}, 2, 0)}, larger),
      row("maximum", {integers({7}, -9, 9), integers({7}, -9, 9)}, larger),
      row("minimum", {stepped(), quarters({2, 1}, 1, 0)}, smaller),
      row("minimum", {integers({7}, 0, 9, uint8), integers({7}, 0, 9, uint8)}, smaller),
      row("maximum_bp", {stepped(), quarters({19}, 2, 0), matrix()}, [](Point p) { return p[0] > p[1] ? p[2] : 0; }),
      row("floor_divide", {stepped(5), divisors}, floored),
      row("floor_divide", {integers({9}, -20, 20), whole_divisors}, floored),
      row("mod", {stepped(5), divisors}, modulo),
      row("mod", {integers({9}, -20, 20), whole_divisors}, modulo),
      row("atan2", {stepped(), divisors}, [](Point p) { return std::atan2(p[0], p[1]); }),
      row("squared_difference", {matrix(), reals({19})}, squared),
      row("squared_difference", {reals({}), matrix()}, squared),
      row("squared_difference", {integers({5}, -9, 9), integers({5}, -9, 9)}, squared),
      row("squared_difference_bp", {reals({2, 1}), reals({19}), matrix()},
          [](Point p) { return 2 * (p[0] - p[1]) * p[2]; }),
      row("chain", {matrix(), reals({19})}, product),
      row("scaled_chain", {matrix(), reals({})}, [](Point p) { return -2 * p[0] * p[1]; }, {{"scale", -2.0}}),
      row("scaled_chain", {matrix(), reals({19}), reals({2, 1})}, [](Point p) { return p[0] * p[1] * p[2] / 2; },
          {{"scale", 0.5}}),
      row("chain_divide", {matrix(), reals({19}, 0.5, 2)}, [](Point p) { return 0.5 * p[0] / p[1]; }, {{"scale", 0.5}}),
  };
}

OpCases math_cases() {
  const Formula sign = [](Point p) { return truth(p[0] > 0) - truth(p[0] < 0); };
  const Formula clip = [](Point p) { return std::min(std::max(p[0], p[1]), p[2]); };
  return {
      row("abs", {stepped()}, [](Point p) { return std::abs(p[0]); }),
      row("abs", {integers({9}, -9, 9, int16)}, [](Point p) { return std::abs(p[0]); }),
      row("sign", {stepped()}, sign),
      row("sign", {integers({9}, -2, 3)}, sign),
      row("floor", {stepped()}, [](Point p) { return std::floor(p[0]); }),
      row("ceil", {stepped()}, [](Point p) { return std::ceil(p[0]); }),
      row("round", {stepped()}, [](Point p) { return std::round(p[0]); }),
      row("clip", {stepped(), quarters({19}, 1, -0.5), quarters({2, 1}, 1, 0.5625)}, clip),
      row("clip", {integers({9}, -9, 9), integers({}, -4, 0), integers({}, 1, 4)}, clip),
      row("square", {matrix()}, [](Point p) { return p[0] * p[0]; }),
      row("sqrt", {matrix(0.3, 4)}, [](Point p) { return std::sqrt(p[0]); }),
      row("rsqrt", {matrix(0.3, 4)}, [](Point p) { return 1 / std::sqrt(p[0]); }),
      row("reciprocal", {matrix(-3, -0.5)}, [](Point p) { return 1 / p[0]; }),
      row("exp", {matrix()}, [](Point p) { return std::exp(p[0]); }),
      row("expm1", {matrix()}, [](Point p) { return std::expm1(p[0]); }),
      row("log", {matrix(0.3, 4)}, [](Point p) { return std::log(p[0]); }),
      row("log1p", {matrix(-0.6, 3)}, [](Point p) { return std::log1p(p[0]); }),
      row("erf", {matrix()}, [](Point p) { return std::erf(p[0]); }),
      row("erfc", {matrix()}, [](Point p) { return std::erfc(p[0]); }),
      row("sin", {matrix(-5, 5)}, [](Point p) { return std::sin(p[0]); }),
      row("cos", {matrix(-5, 5)}, [](Point p) { return std::cos(p[0]); }),
      row("tan", {matrix(-1, 1)}, [](Point p) { return std::tan(p[0]); }),
      row("asin", {matrix(-0.8, 0.8)}, [](Point p) { return std::asin(p[0]); }),
      row("acos", {matrix(-0.8, 0.8)}, [](Point p) { return std::acos(p[0]); }),
      row("atan", {matrix()}, [](Point p) { return std::atan(p[0]); }),
      row("sinh", {matrix()}, [](Point p) { return std::sinh(p[0]); }),
      row("cosh", {matrix()}, [](Point p) { return std::cosh(p[0]); }),
      row("tanh", {matrix()}, [](Point p) { return std::tanh(p[0]); }),
      row("asinh", {matrix()}, [](Point p) { return std::asinh(p[0]); }),
      row("acosh", {matrix(1.3, 4)}, [](Point p) { return std::acosh(p[0]); }),
      row("atanh", {matrix(-0.8, 0.8)}, [](Point p) { return std::atanh(p[0]); }),
      row("tanh_bp", {matrix(-1, 1), matrix()}, [](Point p) { return (1 - (p[0] * p[0])) * p[1]; }),
  };
}

OpCases logic_cases() {
  const auto pair = [](DType dtype) {
    return Tensors{integers({2, 19}, 0, 3).cast(dtype), integers({19}, 0, 3).cast(dtype)};
  };
  const Tensor unusual({5}, std::vector<double>{1, NAN, INFINITY, -INFINITY, 0});
  const Formula choice = [](Point p) { return p[0] != 0 ? p[1] : p[2]; };
  const Formula same = [](Point p) { return p[0]; };
  OpCases cases{
      predicate("logical_and", pair(boolean), [](Point p) { return p[0] * p[1]; }),
      predicate("logical_or", pair(boolean), [](Point p) { return std::max(p[0], p[1]); }),
      predicate("logical_xor", pair(boolean), [](Point p) { return truth(p[0] != p[1]); }),
      predicate("logical_not", {booleans({9})}, [](Point p) { return 1 - p[0]; }),
      predicate("is_nan", {unusual}, [](Point p) { return truth(std::isnan(p[0])); }),
      predicate("is_inf", {unusual}, [](Point p) { return truth(std::isinf(p[0])); }),
      predicate("is_finite", {unusual}, [](Point p) { return truth(std::isfinite(p[0])); }),
      row("where", {booleans({2, 19}), matrix(), reals({})}, choice),
      row("where", {booleans({4, 1}), reals({19}), reals({4, 19})}, choice),
      row("where", {booleans({9}), integers({9}, 0, 9), integers({}, 10, 19)}, choice),
      row("cast", {matrix()}, same, {{"dtype", float64}}),
      row("cast", {booleans({2, 19})}, same, {{"dtype", float64}}, float64),
      row("cast", {integers({9}, -99, 99, int8)}, same, {{"dtype", float64}}, float64),
      row(
          "cast", {stepped(9)}, [](Point p) { return std::trunc(p[0]); }, {{"dtype", int32}}, int32),
      row(
          "cast", {stepped()}, [](Point p) { return truth(p[0] != 0); }, {{"dtype", boolean}}, boolean),
  };
  for (const DType dtype : {float64, int32, boolean}) {
    cases.push_back(predicate("equal", pair(dtype), [](Point p) { return truth(p[0] == p[1]); }));
    cases.push_back(predicate("not_equal", pair(dtype), [](Point p) { return truth(p[0] != p[1]); }));
    cases.push_back(predicate("less", pair(dtype), [](Point p) { return truth(p[0] < p[1]); }));
    cases.push_back(predicate("less_equal", pair(dtype), [](Point p) { return truth(p[0] <= p[1]); }));
    cases.push_back(predicate("greater", pair(dtype), [](Point p) { return truth(p[0] > p[1]); }));
    cases.push_back(predicate("greater_equal", pair(dtype), [](Point p) { return truth(p[0] >= p[1]); }));
  }
  return cases;
}

OpCases activation_cases() {
  const Attributes approximate{{"approximate", true}};
  return {
      row("relu", {stepped()}, [](Point p) { return std::max(p[0], 0.0); }),
      row("relu", {integers({9}, -9, 9)}, [](Point p) { return std::max(p[0], 0.0); }),
      row("relu_bp", {stepped(), matrix()}, [](Point p) { return p[0] > 0 ? p[1] : 0; }),
      row("relu6", {stepped(9)}, [](Point p) { return std::clamp(p[0], 0.0, 6.0); }),
      row("relu6", {stepped(9)}, [](Point p) { return std::clamp(p[0], -1.5, 6.0); }, {{"cutoff", -1.5}}),
      row("hard_swish_bp", {stepped(9), matrix()},
          [](Point p) { return p[0] <= -3 ? 0 : p[1] * (p[0] >= 3 ? 1 : p[0] / 3 + 0.5); }),
      row("relu6_bp", {stepped(9), matrix()}, [](Point p) { return p[0] > 2 && p[0] < 6 ? p[1] : 0; },
          {{"cutoff", 2.0}}),
      row("leaky_relu", {stepped()}, [](Point p) { return p[0] > 0 ? p[0] : 0.01 * p[0]; }),
      row("leaky_relu", {stepped()}, [](Point p) { return p[0] > 0 ? p[0] : -0.5 * p[0]; }, {{"alpha", -0.5}}),
      row("leaky_relu_bp", {stepped(), matrix()}, [](Point p) { return p[0] > 0 ? p[1] : 0.2 * p[1]; },
          {{"alpha", 0.2}}),
      row("elu", {stepped()}, [](Point p) { return p[0] > 0 ? p[0] : 1.5 * (std::exp(p[0]) - 1); }, {{"alpha", 1.5}}),
      row("sigmoid", {matrix(-5, 5)}, [](Point p) { return logistic(p[0]); }),
      row("sigmoid_bp", {matrix(0, 1), matrix()}, [](Point p) { return p[0] * (1 - p[0]) * p[1]; }),
      row("softplus", {matrix(-5, 5)}, [](Point p) { return std::log(1 + std::exp(p[0])); }),
      row("silu", {matrix(-5, 5)}, [](Point p) { return p[0] * logistic(p[0]); }),
      row("silu_bp", {matrix(-5, 5), matrix()},
          [](Point p) { return logistic(p[0]) * (1 + (p[0] * logistic(-p[0]))) * p[1]; }),
      row("gelu", {matrix(-4, 4)}, [](Point p) { return p[0] * below(p[0]); }),
      row(
          "gelu", {matrix(-4, 4)}, [](Point p) { return p[0] * (1 + gelu_tanh(p[0])) / 2; }, approximate),
      row("gelu_bp", {matrix(-4, 4), matrix()}, [](Point p) { return (below(p[0]) + (p[0] * bell(p[0]))) * p[1]; }),
      row(
          "gelu_bp", {matrix(-4, 4), matrix()}, [](Point p) { return approximate_gelu_slope(p[0]) * p[1]; },
          approximate),
  };
}

const OpRows kArithmeticRows("arithmetic", arithmetic_cases);
const OpRows kMathRows("math", math_cases);
const OpRows kLogicRows("logic", logic_cases);
const OpRows kActivationRows("activations", activation_cases);

}  // namespace
}  // namespace dodiff::testing
