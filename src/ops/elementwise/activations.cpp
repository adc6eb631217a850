#include "dodiff/ops/activations.hpp"

#include <cmath>
#include <numbers>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {
namespace {

// Applies this op's backward op to `point` and the gradient.
Gradients backward_at(const DiffContext& op, const Variable& point) {
  return {apply_op(op.op().name + "_bp", {point, op.gradient()}, op.attributes())};
}

Gradients backward_from_input(const DiffContext& op) { return backward_at(op, op.input(0)); }
// This lets a plan drop the input as soon as the op has run.
Gradients backward_from_output(const DiffContext& op) { return backward_at(op, op.output()); }

// The rule of a backward op whose slope is piecewise constant.
Gradients same_slope(const DiffContext& op) {
  return {{}, apply_op(op.op().name, {op.input(0), op.gradient()}, op.attributes())};
}

double real_of(const OpContext& op, std::string_view attribute) { return op.attribute<double>(attribute); }

// exp(-|x|).
Register decay(const Register& x) {
  return (-abs(x)).call([](auto a) { return std::exp(a); });
}

Register unrolled_sigmoid(const Register& x) { return where(x > 0, 1, decay(x)) / (decay(x) + 1); }

void add_rectifier_ops(OpDefs& all) {
  add_elementwise(all, {"relu", "max(x, 0).", "Relu", "Relu", {"SDNN.relu"}}, Takes::numbers, 1, backward_from_output);
  all.back().unroll = formula([](auto& x) { return larger(0, x[0]); });
  add_elementwise(all, {"relu_bp", "Given x, or relu's result, and g: g where x is positive, else 0."}, Takes::reals, 2,
                  same_slope);
  all.back().unroll = formula([](auto& x) { return where(x[0] > 0, x[1], 0); });

  // Another cutoff may be rounded in the result, which then seems to lie above it.
  add_elementwise(all, {"relu6", "min(max(x, cutoff), 6).", "", "Relu6", {"SDNN.relu6"}}, Takes::reals, 1,
                  [](const DiffContext& op) {
                    return op.attribute<double>("cutoff") == 0 ? backward_from_output(op) : backward_from_input(op);
                  });
  all.back().unroll = formula([](auto& x) { return smaller(6, larger(real_of(x, "cutoff"), x[0])); });
  all.back().attributes = {{"cutoff", 0.0}};
  add_elementwise(all, {"relu6_bp", "Given x, or relu6's result, and g: g strictly between `cutoff` and 6, else 0."},
                  Takes::reals, 2, same_slope);
  all.back().unroll = formula([](auto& x) { return where((x[0] > real_of(x, "cutoff")) & (x[0] < 6), x[1], 0); });
  all.back().attributes = {{"cutoff", 0.0}};

  add_elementwise(
      all, {"leaky_relu", "x where it is positive, else alpha * x.", "LeakyRelu", "LeakyRelu", {"SDNN.leakyRelu"}},
      Takes::reals, 1, [](const DiffContext& op) {
        return op.attribute<double>("alpha") >= 0 ? backward_from_output(op) : backward_from_input(op);
      });
  all.back().unroll = formula([](auto& x) { return where(x[0] < 0, chain(x[0], real_of(x, "alpha")), x[0]); });
  all.back().attributes = {{"alpha", 0.01}};
  add_elementwise(all, {"leaky_relu_bp", "Given x and g: g where x is positive, else alpha * g."}, Takes::reals, 2,
                  same_slope);
  all.back().unroll = formula([](auto& x) { return where(x[0] > 0, x[1], chain(x[1], real_of(x, "alpha"))); });
  all.back().attributes = {{"alpha", 0.01}};

  add_elementwise(all, {"elu", "x where it is positive, else alpha * (exp(x) - 1).", "Elu", "Elu", {"SDNN.elu"}},
                  Takes::reals, 1, [](const DiffContext& op) -> Gradients {
                    const Variable& x = op.input(0);
                    return {chain(op.gradient(), where(x > 0, 1, op.attribute<double>("alpha") * exp(x)))};
                  });
  all.back().unroll = formula([](auto& x) {
    return where(x[0] > 0, x[0], real_of(x, "alpha") * x[0].call([](auto a) { return std::expm1(a); }));
  });
  all.back().attributes = {{"alpha", 1.0}};

  add_elementwise(all, {"hard_swish", "x * clip(x / 6 + 1 / 2, 0, 1).", "HardSwish"}, Takes::reals, 1,
                  backward_from_input);
  all.back().decompose = [](const BuildContext& op) -> Variables {
    return {chain(op.input(0), relu6(op.input(0) + 3) / 6)};
  };
  add_elementwise(all, {"hard_swish_bp", "Given x and g: g times hard_swish's slope at x."}, Takes::reals, 2, nullptr);
  all.back().decompose = [](const BuildContext& op) -> Variables {
    const Variable& x = op.input(0);
    return {chain(op.input(1), where(x >= 3, 1, where(x <= -3, 0, x / 3 + 0.5)))};
  };
}

// The slope of x * sigmoid(u), given x times the slope of u.
Variable gated_slope(const Variable& u, const Variable& growth) {
  const Variable gate = sigmoid(u);
  return gate + apply_op("sigmoid_bp", {gate, growth});
}

void add_sigmoid_ops(OpDefs& all) {
  add_elementwise(all, {"sigmoid", "1 / (1 + exp(-x)).", "Sigmoid", "Sigmoid", {"SDNN.sigmoid"}}, Takes::reals, 1,
                  backward_from_output);
  all.back().unroll = formula([](auto& x) { return unrolled_sigmoid(x[0]); });
  add_elementwise(all, {"sigmoid_bp", "Given sigmoid's result y and g: y (1 - y) g.", "", "SigmoidGrad"}, Takes::reals,
                  2, [](const DiffContext& op) -> Gradients {
                    return {scaled_chain({op.gradient(), op.input(1), op.input(0) - 0.5}, -2), same_slope(op)[1]};
                  });
  all.back().unroll = formula([](auto& x) { return chain(x[0] * (1 - x[0]), x[1]); });

  add_unary(all, {"softplus", "log(1 + exp(x)).", "Softplus", "Softplus", {"SDNN.softplus"}}, Takes::reals,
            [](auto& x, auto&, auto& g) { return chain(g, sigmoid(x)); });
  all.back().unroll =
      formula([](auto& x) { return larger(0, x[0]) + decay(x[0]).call([](auto a) { return std::log1p(a); }); });

  add_elementwise(all, {"silu", "x * sigmoid(x).", "Swish", "", {"SDNN.swish"}}, Takes::reals, 1, backward_from_input);
  all.back().unroll = formula([](auto& x) { return chain(x[0], unrolled_sigmoid(x[0])); });
  all.back().decompose = [](const BuildContext& op) -> Variables { return {chain(op.input(0), sigmoid(op.input(0)))}; };
  add_elementwise(all, {"silu_bp", "Given x and g: g times silu's slope at x."}, Takes::reals, 2, nullptr);
  all.back().decompose = [](const BuildContext& op) -> Variables {
    return {chain(op.input(1), gated_slope(op.input(0), op.input(0)))};
  };
}

// With `power` 1, twice the argument of the approximation's tanh; with 3, x times the slope of that.
Variable gelu_cubic(const Variable& x, double power) {
  return x * ((square(x) * (power * kernels::kGeluCubic)) + kernels::kGeluLinear);
}

Variable normal_distribution(const Variable& x) { return 0.5 * erfc(x * (-std::numbers::sqrt2 / 2)); }

Variables decompose_gelu(const BuildContext& op) {
  const Variable& x = op.input(0);
  return {chain(x, op.attribute<bool>("approximate") ? sigmoid(gelu_cubic(x, 1)) : normal_distribution(x))};
}

Variables decompose_gelu_bp(const BuildContext& op) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const Variable& x = op.input(0);
  const Variable slope = op.attribute<bool>("approximate")
                             ? gated_slope(gelu_cubic(x, 1), gelu_cubic(x, 3))
                             : normal_distribution(x) + scaled_chain({x, exp(-0.5 * square(x))}, kPeak);
  return {chain(op.input(1), slope)};
}

void add_gelu_op(OpDefs& all, const OpNames& names, Arity inputs, DiffRule rule,
                 Variables (*decompose)(const BuildContext&)) {
  OpDef& record = add_elementwise(all, names, Takes::reals, inputs, rule);
  record.attributes = {{"approximate", false}};
  record.decompose = decompose;
  record.loop = [](const KernelContext& op) {
    return kernels::elementwise_loop((op.attribute<bool>("approximate") ? "approximate_" : "") + op.op().name,
                                     op.dtype(0));
  };
}

}  // namespace

void add_activation_ops(OpDefs& all) {
  add_rectifier_ops(all);
  add_sigmoid_ops(all);
  add_gelu_op(all,
              {"gelu",
               "x times the standard normal distribution function of x, or the tanh approximation of that.",
               "Gelu",
               "",
               {"SDNN.preciseGelu"}},
              1, backward_from_input, decompose_gelu);
  add_gelu_op(all, {"gelu_bp", "Given x and g: g times gelu's slope at x."}, 2, nullptr, decompose_gelu_bp);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable relu(const Input& x) { return apply_op("relu", {x}); }
Variable relu6(const Input& x, Real cutoff) { return apply_op("relu6", {x}, {{"cutoff", cutoff}}); }
Variable leaky_relu(const Input& x, Real alpha) { return apply_op("leaky_relu", {x}, {{"alpha", alpha}}); }
Variable elu(const Input& x, Real alpha) { return apply_op("elu", {x}, {{"alpha", alpha}}); }
Variable sigmoid(const Input& x) { return apply_op("sigmoid", {x}); }
Variable softplus(const Input& x) { return apply_op("softplus", {x}); }
Variable silu(const Input& x) { return apply_op("silu", {x}); }
Variable gelu(const Input& x, const GeluOptions& options) {
  return apply_op("gelu", {x}, {{"approximate", options.approximate}});
}

}  // namespace dodiff
