#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Softmax and normalisation ops.

namespace dodiff {

/// Computes `exp(x) / sum(exp(x))` along `axis`, without overflow. If every element is -inf, the result is zeros.
DODIFF_API Variable softmax(const Input& x, Integer axis = -1);
/// Computes the logarithm of softmax(). It stays accurate where softmax underflows.
DODIFF_API Variable log_softmax(const Input& x, Integer axis = -1);

/// Options for layer_norm() and rms_norm().
struct LayerNormOptions {
  /// The first axis to normalise. The statistics are computed over this axis and all axes after it.
  Integer axis = -1;
  /// A small number that is added under the square root to prevent division by zero.
  double epsilon = 1e-5;
};

/// Computes `(x - mean) / sqrt(variance + epsilon) * scale + bias`. `scale` and `bias` are broadcast to the shape of
/// `x`.
DODIFF_API Variable layer_norm(const Input& x, const Input& scale, const Input& bias,
                               const LayerNormOptions& options = {});

/// Computes `x / sqrt(mean(x^2) + epsilon) * scale`. `scale` is broadcast to the shape of `x`.
DODIFF_API Variable rms_norm(const Input& x, const Input& scale, const LayerNormOptions& options = {});

/// Options for group_norm() and instance_norm().
struct GroupNormOptions {
  /// A small number that is added under the square root to prevent division by zero.
  double epsilon = 1e-5;
  /// Uses the layout `[batch, ..., channels]` instead of `[batch, channels, ...]`.
  bool channels_last = false;
};

/// Splits the channels into `groups` groups, and normalises each group of each sample. `scale` and `bias` have shape
/// `[channels]`.
DODIFF_API Variable group_norm(const Input& x, Integer groups, const Input& scale, const Input& bias,
                               const GroupNormOptions& options = {});
/// Normalises each channel of each sample. It is group_norm() with one group per channel.
DODIFF_API Variable instance_norm(const Input& x, const Input& scale, const Input& bias,
                                  const GroupNormOptions& options = {});

/// Options for batch_norm() and batch_norm_training().
struct BatchNormOptions {
  /// The channel axis. The statistics are computed over all other axes.
  Integer axis = 1;
  /// A small number that is added under the square root to prevent division by zero.
  double epsilon = 1e-5;
  /// The weight of the batch's statistics in the new running statistics, in training. ONNX and Keras define momentum as
  /// 1 minus this value.
  double momentum = 0.1;
  /// Updates the running variance with the unbiased batch variance, which divides by `count - 1`, as PyTorch does. If
  /// false, the batch variance divides by `count`.
  bool unbiased = true;
};

/// Computes batch normalisation for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`. All inputs
/// except `x` have shape `[channels]`. If `x` is float16 or bfloat16, each of them may be float32. The result has the
/// type of `x`.
DODIFF_API Variable batch_norm(const Input& x, const Input& scale, const Input& bias, const Input& mean,
                               const Input& variance, const BatchNormOptions& options = {});

/// The result of batch_norm_training(). To store the new running statistics, pass them to compile() as updates of the
/// state variables that hold them.
struct BatchNormResult {
  /// The normalised tensor.
  Variable output;
  /// The new running mean, with the same type as the given one.
  Variable running_mean;
  /// The new running variance, with the same type as the given one.
  Variable running_variance;
};

/// Computes batch normalisation for training, which uses the batch's own statistics. It is an error if each channel has
/// only one value.
DODIFF_API BatchNormResult batch_norm_training(const Input& x, const Input& scale, const Input& bias,
                                               const Input& running_mean, const Input& running_variance,
                                               const BatchNormOptions& options = {});

}  // namespace dodiff
