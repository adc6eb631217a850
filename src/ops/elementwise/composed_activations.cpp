#include <cmath>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/elementwise/elementwise.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"

// The activations that are made of other ops.
namespace dodiff {
namespace ops {
namespace {

constexpr Takes kReals = Takes::reals;

void add_rectifiers(OpDefs& all) {
  add_composite(all, {"selu", "scale * elu(x, alpha).", "Selu", "Selu", {"SDNN.selu"}},
                {.attributes = {{"alpha", SeluOptions().alpha}, {"scale", SeluOptions().scale}}, .takes = kReals},
                [](const BuildContext& op) { return real(op, "scale") * elu(op.input(0), real(op, "alpha")); });
  add_composite(all, {"celu", "x where it is positive, else alpha * (exp(x / alpha) - 1).", "Celu"},
                {.attributes = {{"alpha", 1.0}}, .takes = kReals}, [](const BuildContext& op) {
                  const Variable& x = op.input(0);
                  const double alpha = real(op, "alpha");
                  if (alpha == 0) fail("alpha must not be 0");
                  return where(x > 0, x, alpha * expm1(x / alpha));
                });
  add_composite(all, {"prelu", "x where it is positive, else x times the second input.", "PRelu", "", {"SDNN.prelu"}},
                {.inputs = 2, .takes = Takes::numbers},
                [](const BuildContext& op) { return where(op.input(0) > 0, op.input(0), op.input(0) * op.input(1)); });
  all.back().loop = [](const KernelContext& op) { return kernels::elementwise_loop("prelu", op.dtype(0)); };
  all.back().accepts = [](const InferContext& op) { return is_floating(op.dtype(0)); };
  all.back().traits = all.back().traits | Trait::elementwise;
  add_composite(all, {"thresholded_relu", "x where it is above the threshold, else 0.", "ThresholdedRelu"},
                {.attributes = {{"threshold", 1.0}}, .takes = kReals},
                [](const BuildContext& op) { return where(op.input(0) <= real(op, "threshold"), 0, op.input(0)); });
  add_composite(all, {"shrink", "0 within the threshold of 0, and elsewhere x moved towards 0 by the bias.", "Shrink"},
                {.attributes = {{"threshold", 0.5}, {"bias", 0.0}}, .takes = kReals}, [](const BuildContext& op) {
                  const Variable& x = op.input(0);
                  return where(abs(x) <= not_negative(op, "threshold"), 0, x - sign(x) * real(op, "bias"));
                });
  add_composite(all, {"crelu", "relu(x) and relu(-x), joined along an axis.", "", "", {"SDNN.cReLU"}},
                {.attributes = {{"axis", -1}}, .takes = kReals}, [](const BuildContext& op) {
                  return apply_op("concatenate", {relu(op.input(0)), relu(-op.input(0))}, op.attributes());
                });
}

void add_saturating(OpDefs& all) {
  add_composite(all, {"hard_sigmoid", "clip(slope * x + offset, 0, 1).", "HardSigmoid", "", {"SDNN.hardSigmoid"}},
                {.attributes = {{"slope", 1.0 / 6}, {"offset", 0.5}}, .takes = kReals}, [](const BuildContext& op) {
                  return clip(op.input(0) * real(op, "slope") + real(op, "offset"), 0, 1);
                });
  add_composite(all, {"hard_tanh", "clip(x, low, high).", "", "", {"SDNN.hardTanh"}},
                {.attributes = {{"low", -1.0}, {"high", 1.0}}, .takes = kReals}, [](const BuildContext& op) {
                  const double low = real(op, "low");
                  return clip(op.input(0), low, real_within(op, "high", low, INFINITY));
                });
  add_composite(all, {"log_sigmoid", "log(sigmoid(x)).", "", "", {"SDNN.logSigmoid"}}, {.takes = kReals},
                [](const BuildContext& op) { return -softplus(-op.input(0)); });
  add_composite(all, {"softsign", "x / (1 + abs(x)).", "Softsign", "Softsign", {"SDNN.softsign"}}, {.takes = kReals},
                [](const BuildContext& op) {
                  // The result is 1 long before this, and an infinity would give NaN.
                  constexpr double kSaturated = 1e30;
                  const Variable x = clip(op.input(0), -kSaturated, kSaturated);
                  return x / (1 + abs(x));
                });
  // The quotient rule would cancel for large x.
  all.back().doDiff = [](const DiffContext& op) -> Gradients {
    return {chain(op.gradient(), softsign_derivative(op.input(0)))};
  };
  add_composite(all, {"mish", "x * tanh(softplus(x)).", "Mish"}, {.takes = kReals},
                [](const BuildContext& op) { return chain(op.input(0), tanh(softplus(op.input(0)))); });
  add_composite(all, {"quick_gelu", "x * sigmoid(1.702 x).", "", "", {"SDNN.gelu"}}, {.takes = kReals},
                [](const BuildContext& op) { return chain(op.input(0), sigmoid(1.702 * op.input(0))); });
  add_composite(all, {"glu", "The first half of an axis times the sigmoid of the second."},
                {.attributes = {{"axis", -1}}, .takes = kReals}, [](const BuildContext& op) {
                  const Variables halves = split(op.input(0), 2, op.attribute<std::int64_t>("axis"));
                  return halves[0] * sigmoid(halves[1]);
                });
}

void add_slopes(OpDefs& all) {
  add_composite(
      all, {"hard_tanh_derivative", "1 strictly between low and high, else 0.", "", "", {"SDNN.hardTanhDerivative"}},
      {.attributes = {{"low", -1.0}, {"high", 1.0}}, .takes = kReals}, [](const BuildContext& op) {
        const Variable& x = op.input(0);
        return cast(logical_and(x > real(op, "low"), x < real(op, "high")), x.dtype());
      });
  add_composite(
      all, {"leaky_relu_derivative", "1 where x is positive, else alpha.", "", "", {"SDNN.leakyReluDerivative"}},
      {.attributes = {{"alpha", 0.01}}, .takes = kReals},
      [](const BuildContext& op) { return where(op.input(0) > 0, scalar_like(op.input(0), 1), real(op, "alpha")); });
  add_composite(all, {"softsign_derivative", "1 / (1 + abs(x))².", "", "", {"SDNN.softsignDerivative"}},
                {.takes = kReals}, [](const BuildContext& op) { return square(reciprocal(1 + abs(op.input(0)))); });
  add_composite(
      all, {"sigmoid_derivative", "Given x and g: g times sigmoid's slope at x.", "", "", {"SDNN.sigmoidDerivative"}},
      {.inputs = 2, .takes = kReals},
      [](const BuildContext& op) { return scaled_chain({op.input(1), sigmoid(op.input(0)), sigmoid(-op.input(0))}); });
  add_composite(all,
                {"softmax_derivative",
                 "Given x and the gradient at softmax(x): the gradient at x.",
                 "",
                 "",
                 {"SDNN.softmaxDerivative"}},
                {.inputs = 2, .attributes = {{"axis", -1}}, .takes = kReals}, [](const BuildContext& op) {
                  return apply_op("softmax_bp", {apply_op("softmax", {op.input(0)}, op.attributes()), op.input(1)},
                                  op.attributes());
                });
}

}  // namespace

void add_composed_activation_ops(OpDefs& all) {
  add_rectifiers(all);
  add_saturating(all);
  add_slopes(all);
}

}  // namespace ops

Variable selu(const Input& x, const SeluOptions& options) {
  return apply_op("selu", {x}, {{"alpha", options.alpha}, {"scale", options.scale}});
}
Variable celu(const Input& x, Real alpha) { return apply_op("celu", {x}, {{"alpha", alpha}}); }
Variable prelu(const Input& x, const Input& slope) { return apply_op("prelu", {x, slope}); }
Variable thresholded_relu(const Input& x, Real threshold) {
  return apply_op("thresholded_relu", {x}, {{"threshold", threshold}});
}
Variable shrink(const Input& x, Real threshold, Real bias) {
  return apply_op("shrink", {x}, {{"threshold", threshold}, {"bias", bias}});
}
Variable hard_sigmoid(const Input& x, Real slope, Real offset) {
  return apply_op("hard_sigmoid", {x}, {{"slope", slope}, {"offset", offset}});
}
Variable hard_swish(const Input& x) { return apply_op("hard_swish", {x}); }
Variable hard_tanh(const Input& x, Real low, Real high) {
  return apply_op("hard_tanh", {x}, {{"low", low}, {"high", high}});
}
Variable log_sigmoid(const Input& x) { return apply_op("log_sigmoid", {x}); }
Variable softsign(const Input& x) { return apply_op("softsign", {x}); }
Variable quick_gelu(const Input& x) { return apply_op("quick_gelu", {x}); }
Variable mish(const Input& x) { return apply_op("mish", {x}); }
Variable crelu(const Input& x, Integer axis) { return apply_op("crelu", {x}, {{"axis", axis}}); }
Variable glu(const Input& x, Integer axis) { return apply_op("glu", {x}, {{"axis", axis}}); }

Variable hard_tanh_derivative(const Input& x, Real low, Real high) {
  return apply_op("hard_tanh_derivative", {x}, {{"low", low}, {"high", high}});
}
Variable leaky_relu_derivative(const Input& x, Real alpha) {
  return apply_op("leaky_relu_derivative", {x}, {{"alpha", alpha}});
}
Variable softsign_derivative(const Input& x) { return apply_op("softsign_derivative", {x}); }
Variable sigmoid_derivative(const Input& x, const Operand& gradient) {
  return ops::apply_operands("sigmoid_derivative", {x, gradient});
}

Variable softmax_derivative(const Input& x, const Input& gradient, Integer axis) {
  return apply_op("softmax_derivative", {x, gradient}, {{"axis", axis}});
}

}  // namespace dodiff
