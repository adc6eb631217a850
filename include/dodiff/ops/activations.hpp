#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Activations of floating types; tanh is in math.hpp. NaN passes through all of them.
namespace dodiff {

/// max(x, 0). The slope at 0 is 0.
Variable relu(const Input& x);
/// min(max(x, cutoff), 6). The slope is 1 strictly between the two, and 0 elsewhere.
Variable relu6(const Input& x, Real cutoff = 0);
/// x where it is positive, else alpha * x.
Variable leaky_relu(const Input& x, Real alpha = 0.01);
/// x where it is positive, else alpha * (exp(x) - 1).
Variable elu(const Input& x, Real alpha = 1);
/// 1 / (1 + exp(-x)).
Variable sigmoid(const Input& x);
/// log(1 + exp(x)), which does not overflow.
Variable softplus(const Input& x);
/// x * sigmoid(x), also called swish.
Variable silu(const Input& x);

struct GeluOptions {
  /// Uses x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x³))), as GPT-2 does.
  bool approximate = false;
};

/// x times the standard normal distribution function of x.
Variable gelu(const Input& x, const GeluOptions& options = {});
/// x * sigmoid(1.702 x), a rougher approximation of gelu.
Variable quick_gelu(const Input& x);

struct SeluOptions {
  double alpha = 1.6732632423543772;
  double scale = 1.0507009873554805;
};

/// scale * elu(x, alpha).
Variable selu(const Input& x, const SeluOptions& options = {});
/// x where it is positive, else alpha * (exp(x / alpha) - 1).
Variable celu(const Input& x, Real alpha = 1);
/// x where it is positive, else slope * x. The two are broadcast, and may be integers.
Variable prelu(const Input& x, const Input& slope);
/// x where it is above the threshold, else 0.
Variable thresholded_relu(const Input& x, Real threshold = 1);
/// x - bias above the threshold, x + bias below its negative, and 0 between.
Variable shrink(const Input& x, Real threshold = 0.5, Real bias = 0);
/// clip(slope * x + offset, 0, 1). The default is PyTorch's; ONNX and SameDiff have a slope of 0.2.
Variable hard_sigmoid(const Input& x, Real slope = 1.0 / 6, Real offset = 0.5);
/// x * hard_sigmoid(x).
Variable hard_swish(const Input& x);
/// clip(x, low, high).
Variable hard_tanh(const Input& x, Real low = -1, Real high = 1);
/// log(sigmoid(x)), accurate where that underflows.
Variable log_sigmoid(const Input& x);
/// x / (1 + abs(x)).
Variable softsign(const Input& x);
/// x * tanh(softplus(x)).
Variable mish(const Input& x);

/// relu(x) and relu(-x), joined along `axis`.
Variable crelu(const Input& x, Integer axis = -1);
/// The first half of `axis` times the sigmoid of the second.
Variable glu(const Input& x, Integer axis = -1);

/// Each is its function's slope at x.
Variable hard_tanh_derivative(const Input& x, Real low = -1, Real high = 1);
Variable leaky_relu_derivative(const Input& x, Real alpha = 0.01);
Variable softsign_derivative(const Input& x);
/// `gradient` times sigmoid's slope at x.
Variable sigmoid_derivative(const Input& x, const Operand& gradient = 1);
/// The gradient at softmax's input x, given that at its result.
Variable softmax_derivative(const Input& x, const Input& gradient, Integer axis = -1);

}  // namespace dodiff
