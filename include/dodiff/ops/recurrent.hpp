#pragma once

#include <limits>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Recurrent layers and their cells.
///
/// A layer processes a whole sequence `x` of shape `[time, batch, features]`. A cell processes one step, with `x` of
/// shape `[batch, features]`.

namespace dodiff {

/// The weights of a recurrent layer. The gates are concatenated along the last axis, in PyTorch's order. Leave a member
/// undefined if you do not need it.
struct RecurrentWeights {
  /// The input weights, of shape `[features, gates * units]`.
  Variable input{};
  /// The recurrent weights, of shape `[units, gates * units]`.
  Variable hidden{};
  /// The bias that is added to the input's product, of shape `[gates * units]`.
  Variable bias{};
  /// The bias that is added to the hidden state's product, of shape `[gates * units]`.
  Variable hidden_bias{};
  /// The peephole weights from the cell state to the input, forget and output gates, of shape `[3 * units]`. LSTM only.
  Variable peepholes{};
};

/// An activation function for the gates of a recurrent layer.
struct GateActivation {
  /// The function's name. "sigmoid", "tanh", "relu", "softsign" and "softplus" have no parameters. "leaky_relu",
  /// "thresholded_relu" and "elu" use `alpha`. "affine" is `alpha * x + beta`, "scaled_tanh" is
  /// `alpha * tanh(beta * x)`, and "hard_sigmoid" has slope `alpha` and offset `beta`.
  std::string name{};
  /// The function's first parameter.
  double alpha = 1;
  /// The function's second parameter.
  double beta = 0;
};

/// Options for the recurrent layers and cells.
struct RecurrentOptions {
  /// The initial hidden state, of shape `[batch, units]`, or `[2, batch, units]` for two directions. It defaults to
  /// zeros.
  Variable hidden{};
  /// The initial cell state, with the same shape as `hidden`. It defaults to zeros.
  Variable cell{};
  /// The length of each sample, as integers of shape `[batch]`. Beyond a sample's length, its input is ignored, its
  /// state stays unchanged and its outputs are zero.
  Variable lengths{};
  /// Processes each sample from its last step to its first.
  bool reverse = false;
  /// Uses the layout `[batch, time, ...]` for `x` and the outputs.
  bool batch_first = false;
  /// Replaces the default activations. These are tanh for rnn, (sigmoid, tanh) for gru and sru, and (sigmoid, tanh,
  /// tanh) for lstm.
  std::vector<GateActivation> activations{};
  /// Clips the input of each gate's activation to `[-clip, clip]`.
  double clip = std::numeric_limits<double>::infinity();
  /// Clips the cell state to `[-cell_clip, cell_clip]`. LSTM only.
  double cell_clip = std::numeric_limits<double>::infinity();
  /// Sets the forget gate to 1 minus the input gate. LSTM only.
  bool couple_gates = false;
  /// Applies the reset gate after the hidden state is multiplied by its weights, as PyTorch does. If false, the gate
  /// applies to the hidden state itself. GRU only.
  bool linear_before_reset = true;
};

/// The result of a recurrent layer or cell.
struct RecurrentResult {
  /// The output of each step, of shape `[time, batch, units]`. Two directions are concatenated along the last axis.
  Variable outputs{};
  /// The final hidden state, with the shape of RecurrentOptions::hidden. sru() has none.
  Variable hidden{};
  /// The final cell state, with the shape of RecurrentOptions::cell. Only lstm() and sru() have one.
  Variable cell{};
};

/// Runs a plain recurrent layer: `h = tanh(x W + h U + b)`.
DODIFF_API RecurrentResult rnn(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// Runs a gated recurrent unit. The gates are (reset, update, new), and `h = (1 - update) * new + update * h`.
DODIFF_API RecurrentResult gru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// Runs a long short-term memory layer. The gates are (input, forget, new, output). Each step computes
/// `c = forget * c + input * new` and `h = output * tanh(c)`.
DODIFF_API RecurrentResult lstm(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// Runs a simple recurrent unit, which has as many units as features and no recurrent weights. The gates are (new,
/// forget, reset). Each step computes `c = forget * c + (1 - forget) * new`, and outputs
/// `reset * tanh(c) + (1 - reset) * x`.
DODIFF_API RecurrentResult sru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});

/// A pointer to a recurrent layer function, such as lstm().
using RecurrentLayer = RecurrentResult (*)(const Input&, const RecurrentWeights&, const RecurrentOptions&);

/// Runs a layer in both directions, as in `bidirectional(lstm, x, forward, backward)`.
DODIFF_API RecurrentResult bidirectional(RecurrentLayer layer, const Input& x, const RecurrentWeights& forward,
                                         const RecurrentWeights& backward, const RecurrentOptions& options = {});

/// @{
/// Runs one step of the layer, starting from the state in `options`. The outputs have shape `[batch, units]`.
DODIFF_API RecurrentResult rnn_cell(const Input& x, const RecurrentWeights& weights,
                                    const RecurrentOptions& options = {});
DODIFF_API RecurrentResult gru_cell(const Input& x, const RecurrentWeights& weights,
                                    const RecurrentOptions& options = {});
DODIFF_API RecurrentResult lstm_cell(const Input& x, const RecurrentWeights& weights,
                                     const RecurrentOptions& options = {});
DODIFF_API RecurrentResult sru_cell(const Input& x, const RecurrentWeights& weights,
                                    const RecurrentOptions& options = {});
/// @}

}  // namespace dodiff
