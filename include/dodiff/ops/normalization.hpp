#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

namespace dodiff {

/// exp(x) / sum(exp(x)) along `axis`, with no overflow. Where every element is -inf it gives zeros.
Variable softmax(const Input& x, Integer axis = -1);
/// The logarithm of softmax, accurate where that underflows.
Variable log_softmax(const Input& x, Integer axis = -1);

struct LayerNormOptions {
  /// The first normalised axis: the statistics are taken over it and all those after it.
  std::int64_t axis = -1;
  double epsilon = 1e-5;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias. `scale` and `bias` are broadcast to x's shape.
Variable layer_norm(const Input& x, const Input& scale, const Input& bias, const LayerNormOptions& options = {});

/// x / sqrt(mean(x²) + epsilon) * scale. `scale` is broadcast to x's shape.
Variable rms_norm(const Input& x, const Input& scale, const LayerNormOptions& options = {});

struct GroupNormOptions {
  double epsilon = 1e-5;
  /// x is [batch, ..., channels] instead of [batch, channels, ...].
  bool channels_last = false;
};

/// Cuts the channels into `groups`, and normalises each group of each sample. `scale` and `bias` are [channels].
Variable group_norm(const Input& x, Integer groups, const Input& scale, const Input& bias,
                    const GroupNormOptions& options = {});
/// group_norm with a group for each channel.
Variable instance_norm(const Input& x, const Input& scale, const Input& bias, const GroupNormOptions& options = {});

struct BatchNormOptions {
  /// The axis of channels. The statistics are taken over all the others.
  std::int64_t axis = 1;
  double epsilon = 1e-5;
  /// In training, the batch's share of the new running statistics. ONNX and Keras give 1 less this.
  double momentum = 0.1;
  /// In training, whether the running variance takes the batch's over count - 1, as in PyTorch, or over count.
  bool unbiased = true;
};

/// For inference: (x - mean) / sqrt(variance + epsilon) * scale + bias. All but x are [channels]. Beside a
/// float16 or bfloat16 x, each of them may be float32. The result has x's type.
Variable batch_norm(const Input& x, const Input& scale, const Input& bias, const Input& mean, const Input& variance,
                    const BatchNormOptions& options = {});

struct BatchNormResult {
  Variable output;
  /// The next running statistics, in the types of the given ones. Give them to `compile` as the updates of the state
  /// that holds them.
  Variable running_mean;
  Variable running_variance;
};

/// For training: normalises by the batch's own statistics. One value a channel is an error.
BatchNormResult batch_norm_training(const Input& x, const Input& scale, const Input& bias, const Input& running_mean,
                                    const Input& running_variance, const BatchNormOptions& options = {});

}  // namespace dodiff
