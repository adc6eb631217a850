#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/compiler.h"
#include "dodiff/initializers.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/recurrent.hpp"

/// @file
/// @ingroup training
/// Neural network layers. A layer function creates parameters and applies an op to them.
///
/// The parameters and the op are created in the name scope `name`. The parameters take their element type and sizes
/// from `x`. A parameter's initial value depends only on its full name and on the graph's seed (see Graph::set_seed).

namespace dodiff {

/// Returns the parameters whose names start with `scope` and a slash or a dot. A weight that PyTorch's exporter renamed
/// counts by its weight_name(). Throws if there are none.
DODIFF_API Variables parameters_in(const Graph& graph, std::string_view scope);

/// Neural network layers, which create their own parameters. See layers.hpp.
namespace layers {

/// The options that all layers with parameters accept.
struct Options {
  /// The initialiser for the weights. If it is empty, the layer uses its own default.
  Initializer init{};
  /// Whether the layer has a bias. A bias starts at zero.
  bool bias = true;
  /// Creates constants instead of parameters and state. thaw() turns a constant into a parameter.
  bool frozen = false;
  /// Reuses the parameters of the earlier layer with the same name. Without this option, the name must be unused.
  bool share = false;
};

/// Adds a fully connected layer for `x` of shape `[..., in]`. It creates "weights" of shape `[in, units]`, initialised
/// with xavier_uniform, and "bias".
DODIFF_API Variable dense(const Input& x, std::string_view name, Integer units, const Options& options = {});

/// Adds a convolution layer. It creates "weights" of shape `[channels, in / groups, *kernel]`, initialised with
/// he_uniform, and "bias". `kernel` has one size for each spatial axis.
DODIFF_API Variable conv(const Input& x, std::string_view name, Integer channels, const Sizes& kernel,
                         const ConvOptions& window = {}, const Options& options = {});

/// Adds a batch normalisation layer. It creates "scale" (ones), "bias", and the running statistics "mean" and
/// "variance", which are float32 or wider. In inference it normalises with the running statistics. In a step that
/// trains its scale or bias, it normalises with the batch's statistics and updates the running ones.
DODIFF_API Variable batch_norm(const Input& x, std::string_view name, const BatchNormOptions& norm = {},
                               const Options& options = {});
/// Adds a layer normalisation layer. It creates "scale" (ones) and "bias", with the shape of the normalised axes.
DODIFF_API Variable layer_norm(const Input& x, std::string_view name, const LayerNormOptions& norm = {},
                               const Options& options = {});
/// Adds a group normalisation layer. It creates "scale" (ones) and "bias", each of shape `[channels]`.
DODIFF_API Variable group_norm(const Input& x, std::string_view name, Integer groups, const GroupNormOptions& norm = {},
                               const Options& options = {});

/// Adds an embedding layer, which looks up rows by integer indices. It creates "table" of shape `[rows, features]`,
/// drawn from the standard normal distribution.
DODIFF_API Variable embedding(const Input& indices, std::string_view name, Integer rows, Integer features,
                              DType dtype = float32, const Options& options = {});

/// Returns `x` unchanged in inference. In training, zeroes each element with probability `rate`, and divides the others
/// by `1 - rate`.
DODIFF_API Variable dropout(const Input& x, Real rate);

/// Adds an LSTM layer. It creates the weights "input" (xavier_uniform) and "hidden" (orthogonal), and "bias", which
/// starts at 1 for the forget gate.
DODIFF_API RecurrentResult lstm(const Input& x, std::string_view name, Integer units,
                                const RecurrentOptions& sequence = {}, const Options& options = {});
/// Adds a GRU layer. It creates the weights "input" and "hidden", and the biases "bias" and "hidden_bias".
DODIFF_API RecurrentResult gru(const Input& x, std::string_view name, Integer units,
                               const RecurrentOptions& sequence = {}, const Options& options = {});

/// Adds a multi-head attention layer. The queries come from `x`, of shape `[..., queries, features]`. The keys and
/// values come from `context`, of shape `[..., keys, any]`. For self-attention, pass `x` as the context.
///
/// It creates the weights "query", "key", "value" and "output" (xavier_uniform), and a bias for each, such as
/// "query_bias".
DODIFF_API Variable multi_head_attention(const Input& x, const Input& context, std::string_view name,
                                         const MultiHeadOptions& heads, const Options& options = {});

}  // namespace layers
}  // namespace dodiff
