#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Activation functions. They take floating-point types, and return NaN for NaN. tanh is in math.hpp.

namespace dodiff {

/// Computes `max(x, 0)`. The derivative at 0 is 0.
Variable relu(const Input& x);
/// Computes `min(max(x, cutoff), 6)`. The derivative is 1 strictly between `cutoff` and 6, and 0 elsewhere.
Variable relu6(const Input& x, Real cutoff = 0);
/// Returns `x` where it is positive, and `alpha * x` elsewhere.
Variable leaky_relu(const Input& x, Real alpha = 0.01);
/// Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
Variable elu(const Input& x, Real alpha = 1);
/// Computes `1 / (1 + exp(-x))`.
Variable sigmoid(const Input& x);
/// Computes `log(1 + exp(x))` without overflow.
Variable softplus(const Input& x);
/// Computes `x * sigmoid(x)`, which is also called swish.
Variable silu(const Input& x);

/// Options for gelu().
struct GeluOptions {
  /// Uses the tanh approximation, as GPT-2 does: `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 * x^3)))`.
  bool approximate = false;
};

/// Multiplies `x` by the cumulative distribution function of the standard normal distribution at `x`.
Variable gelu(const Input& x, const GeluOptions& options = {});
/// Computes `x * sigmoid(1.702 * x)`, a rough approximation of gelu().
Variable quick_gelu(const Input& x);

/// Options for selu().
struct SeluOptions {
  /// The `alpha` of the inner elu().
  double alpha = 1.6732632423543772;
  /// The factor that multiplies the result.
  double scale = 1.0507009873554805;
};

/// Computes `scale * elu(x, alpha)`.
Variable selu(const Input& x, const SeluOptions& options = {});
/// Returns `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
Variable celu(const Input& x, Real alpha = 1);
/// Returns `x` where it is positive, and `slope * x` elsewhere. The inputs are broadcast, and may be integers.
Variable prelu(const Input& x, const Input& slope);
/// Returns `x` where it is greater than `threshold`, and 0 elsewhere.
Variable thresholded_relu(const Input& x, Real threshold = 1);
/// Returns `x - bias` where `x > threshold`, `x + bias` where `x < -threshold`, and 0 elsewhere.
Variable shrink(const Input& x, Real threshold = 0.5, Real bias = 0);
/// Computes `clip(slope * x + offset, 0, 1)`. The default slope is PyTorch's. ONNX and SameDiff use 0.2.
Variable hard_sigmoid(const Input& x, Real slope = 1.0 / 6, Real offset = 0.5);
/// Computes `x * hard_sigmoid(x)`.
Variable hard_swish(const Input& x);
/// Computes `clip(x, low, high)`.
Variable hard_tanh(const Input& x, Real low = -1, Real high = 1);
/// Computes `log(sigmoid(x))`. It stays accurate where the sigmoid underflows.
Variable log_sigmoid(const Input& x);
/// Computes `x / (1 + abs(x))`.
Variable softsign(const Input& x);
/// Computes `x * tanh(softplus(x))`.
Variable mish(const Input& x);

/// Concatenates `relu(x)` and `relu(-x)` along `axis`.
Variable crelu(const Input& x, Integer axis = -1);
/// Splits `x` in two along `axis`, and multiplies the first half by the sigmoid of the second (gated linear unit).
Variable glu(const Input& x, Integer axis = -1);

/// Returns the derivative of hard_tanh() at `x`.
Variable hard_tanh_derivative(const Input& x, Real low = -1, Real high = 1);
/// Returns the derivative of leaky_relu() at `x`.
Variable leaky_relu_derivative(const Input& x, Real alpha = 0.01);
/// Returns the derivative of softsign() at `x`.
Variable softsign_derivative(const Input& x);
/// Multiplies `gradient` by the derivative of sigmoid() at `x`.
Variable sigmoid_derivative(const Input& x, const Operand& gradient = 1);
/// Returns the gradient with respect to softmax's input `x`, given the gradient with respect to its result.
Variable softmax_derivative(const Input& x, const Input& gradient, Integer axis = -1);

}  // namespace dodiff
