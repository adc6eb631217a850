#pragma once

#include "dodiff/graph.hpp"

// Elementwise activations of floating types; tanh is in math.hpp. NaN passes through all of them.
namespace dodiff {

/// max(x, 0). The slope at 0 is 0.
Variable relu(const Input& x);
/// min(max(x, cutoff), 6). The slope is 1 strictly between the two, and 0 elsewhere.
Variable relu6(const Input& x, double cutoff = 0);
/// x where it is positive, else alpha * x.
Variable leaky_relu(const Input& x, double alpha = 0.01);
/// x where it is positive, else alpha * (exp(x) - 1).
Variable elu(const Input& x, double alpha = 1);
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

}  // namespace dodiff
