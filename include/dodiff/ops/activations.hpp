#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Activation functions. They take floating-point types, and return NaN for NaN. tanh is in math.hpp.

namespace dodiff {

/// Computes `max(x, 0)`. The derivative at 0 is 0.
DODIFF_API Variable relu(const Input& x);
/// Computes `min(max(x, cutoff), 6)`. The derivative is 1 strictly between `cutoff` and 6, and 0 elsewhere.
DODIFF_API Variable relu6(const Input& x, Real cutoff = 0);
/// Returns `x` where it is positive, and `alpha * x` elsewhere.
DODIFF_API Variable leaky_relu(const Input& x, Real alpha = 0.01);
/// Returns `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
DODIFF_API Variable elu(const Input& x, Real alpha = 1);
/// Computes `1 / (1 + exp(-x))`.
DODIFF_API Variable sigmoid(const Input& x);
/// Computes `log(1 + exp(x))` without overflow.
DODIFF_API Variable softplus(const Input& x);
/// Computes `x * sigmoid(x)`, which is also called swish.
DODIFF_API Variable silu(const Input& x);

/// Options for gelu().
struct GeluOptions {
  /// Uses the tanh approximation, as GPT-2 does: `x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 * x^3)))`.
  bool approximate = false;
};

/// Multiplies `x` by the cumulative distribution function of the standard normal distribution at `x`.
DODIFF_API Variable gelu(const Input& x, const GeluOptions& options = {});
/// Computes `x * sigmoid(1.702 * x)`, a rough approximation of gelu().
DODIFF_API Variable quick_gelu(const Input& x);

/// Options for selu().
struct SeluOptions {
  /// The `alpha` of the inner elu().
  double alpha = 1.6732632423543772;
  /// The factor that multiplies the result.
  double scale = 1.0507009873554805;
};

/// Computes `scale * elu(x, alpha)`.
DODIFF_API Variable selu(const Input& x, const SeluOptions& options = {});
/// Returns `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere.
DODIFF_API Variable celu(const Input& x, Real alpha = 1);
/// Returns `x` where it is positive, and `slope * x` elsewhere. The inputs are broadcast, and may be integers.
DODIFF_API Variable prelu(const Input& x, const Input& slope);
/// Returns `x` where it is greater than `threshold`, and 0 elsewhere.
DODIFF_API Variable thresholded_relu(const Input& x, Real threshold = 1);
/// Returns `x - bias` where `x > threshold`, `x + bias` where `x < -threshold`, and 0 elsewhere.
DODIFF_API Variable shrink(const Input& x, Real threshold = 0.5, Real bias = 0);
/// Computes `clip(slope * x + offset, 0, 1)`. The default slope is PyTorch's. ONNX and SameDiff use 0.2.
DODIFF_API Variable hard_sigmoid(const Input& x, Real slope = 1.0 / 6, Real offset = 0.5);
/// Computes `x * hard_sigmoid(x)`.
DODIFF_API Variable hard_swish(const Input& x);
/// Computes `clip(x, low, high)`.
DODIFF_API Variable hard_tanh(const Input& x, Real low = -1, Real high = 1);
/// Computes `log(sigmoid(x))`. It stays accurate where the sigmoid underflows.
DODIFF_API Variable log_sigmoid(const Input& x);
/// Computes `x / (1 + abs(x))`.
DODIFF_API Variable softsign(const Input& x);
/// Computes `x * tanh(softplus(x))`.
DODIFF_API Variable mish(const Input& x);

/// Concatenates `relu(x)` and `relu(-x)` along `axis`.
DODIFF_API Variable crelu(const Input& x, Integer axis = -1);
/// Splits `x` in two along `axis`, and multiplies the first half by the sigmoid of the second (gated linear unit).
DODIFF_API Variable glu(const Input& x, Integer axis = -1);

/// Returns the derivative of hard_tanh() at `x`.
DODIFF_API Variable hard_tanh_derivative(const Input& x, Real low = -1, Real high = 1);
/// Returns the derivative of leaky_relu() at `x`.
DODIFF_API Variable leaky_relu_derivative(const Input& x, Real alpha = 0.01);
/// Returns the derivative of softsign() at `x`.
DODIFF_API Variable softsign_derivative(const Input& x);
/// Multiplies `gradient` by the derivative of sigmoid() at `x`.
DODIFF_API Variable sigmoid_derivative(const Input& x, const Operand& gradient = 1);
/// Returns the gradient with respect to softmax's input `x`, given the gradient with respect to its result.
DODIFF_API Variable softmax_derivative(const Input& x, const Input& gradient, Integer axis = -1);

}  // namespace dodiff
