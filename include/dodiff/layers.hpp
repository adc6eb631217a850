#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/initializers.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/recurrent.hpp"

// A layer is an op with its parameters. Both are made in the scope `name`, with x's type and with the sizes that x's
// shape gives. A parameter's first value depends only on its full name and on the graph's seed (Graph::set_seed).
namespace dodiff {

/// The parameters whose names start with `scope` and a slash. Throws if there are none.
Variables parameters_in(const Graph& graph, std::string_view scope);

namespace layers {

struct Options {
  /// For the weights. Without one, the layer's own.
  Initializer init{};
  /// A bias starts at zero.
  bool bias = true;
  /// Makes constants instead of parameters and state; `thaw` turns one into a parameter.
  bool frozen = false;
  /// Uses the parameters of the earlier layer of this name. Without this, a name must be new.
  bool share = false;
};

/// x [..., in] times "weights" [in, units] (xavier_uniform), plus "bias".
Variable dense(const Input& x, std::string_view name, Integer units, const Options& options = {});

/// "weights" [channels, in / groups, *kernel] (he_uniform) and "bias". `kernel` has a size for each spatial axis.
Variable conv(const Input& x, std::string_view name, Integer channels, const Sizes& kernel,
              const ConvOptions& window = {}, const Options& options = {});

/// "scale" (ones), "bias", and the running statistics "mean" and "variance", which are float32 or wider. In inference
/// it normalises by those. In a step that trains its scale or bias, it normalises by the batch and updates them.
Variable batch_norm(const Input& x, std::string_view name, const BatchNormOptions& norm = {},
                    const Options& options = {});
/// "scale" (ones) and "bias", in the shape of the normalised axes.
Variable layer_norm(const Input& x, std::string_view name, const LayerNormOptions& norm = {},
                    const Options& options = {});
/// "scale" (ones) and "bias", each [channels].
Variable group_norm(const Input& x, std::string_view name, Integer groups, const GroupNormOptions& norm = {},
                    const Options& options = {});

/// The rows of "table" [rows, features] (standard normal) at integer indices.
Variable embedding(const Input& indices, std::string_view name, Integer rows, Integer features, DType dtype = float32,
                   const Options& options = {});

/// Returns `x` unchanged in inference. In training, zeroes each element with probability `rate`, and scales the others
/// up.
Variable dropout(const Input& x, Real rate);

/// "input" (xavier_uniform), "hidden" (orthogonal) and "bias", which starts at 1 for the forget gate.
RecurrentResult lstm(const Input& x, std::string_view name, Integer units, const RecurrentOptions& sequence = {},
                     const Options& options = {});
/// "input", "hidden", "bias" and "hidden_bias".
RecurrentResult gru(const Input& x, std::string_view name, Integer units, const RecurrentOptions& sequence = {},
                    const Options& options = {});

/// Attends from x [..., queries, features] to `context` [..., keys, any]; for self-attention, give x twice. "query",
/// "key", "value" and "output" (xavier_uniform) each have a bias, such as "query_bias".
Variable multi_head_attention(const Input& x, const Input& context, std::string_view name,
                              const MultiHeadOptions& heads, const Options& options = {});

}  // namespace layers
}  // namespace dodiff
