#pragma once

#include <limits>
#include <string>
#include <vector>

#include "dodiff/graph.hpp"

// Recurrent layers over x [time, batch, features], and their cells, which take one step from x [batch, features].
namespace dodiff {

/// The gates lie side by side along the last axis, in PyTorch's order. What is not needed may be left out.
struct RecurrentWeights {
  /// [features, gates * units].
  Variable input{};
  /// [units, gates * units].
  Variable hidden{};
  /// [gates * units], added to the input's product.
  Variable bias{};
  /// [gates * units], added to the hidden state's product.
  Variable hidden_bias{};
  /// LSTM only, [3 * units]: how the input, forget and output gates see the cell.
  Variable peepholes{};
};

/// "sigmoid", "tanh", "relu", "softsign", "softplus", "affine" (alpha x + beta), "scaled_tanh" (alpha tanh(beta x)),
/// "hard_sigmoid" (with slope alpha and offset beta), or "leaky_relu", "thresholded_relu" and "elu" (with alpha).
struct GateActivation {
  std::string name{};
  double alpha = 1;
  double beta = 0;
};

struct RecurrentOptions {
  /// The first state, [batch, units], or [2, batch, units] for two directions. By default it is zeros.
  Variable hidden{};
  Variable cell{};
  /// Integers [batch]. Past its length a sample's input is not read, its state is kept and its outputs are zero.
  Variable lengths{};
  /// Goes from each sample's last step to its first.
  bool reverse = false;
  /// x and the outputs are [batch, time, ...].
  bool batch_first = false;
  /// Replace the layer's own: tanh for rnn, (sigmoid, tanh) for gru and sru, and (sigmoid, tanh, tanh) for lstm.
  std::vector<GateActivation> activations{};
  /// Bounds what each gate's activation is given, on both sides.
  double clip = std::numeric_limits<double>::infinity();
  /// LSTM: bounds the cell.
  double cell_clip = std::numeric_limits<double>::infinity();
  /// LSTM: the forget gate is 1 less the input gate.
  bool couple_gates = false;
  /// GRU: the reset gate multiplies the hidden state's product, as in PyTorch, rather than the state itself.
  bool linear_before_reset = true;
};

struct RecurrentResult {
  /// [time, batch, units]. Two directions lie side by side along the last axis.
  Variable outputs{};
  /// The last state, shaped as in the options. Only lstm and sru have a cell, and sru has no hidden state.
  Variable hidden{};
  Variable cell{};
};

/// h = tanh(x W + h U + b).
RecurrentResult rnn(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// The gates are (reset, update, new), and h = (1 - update) new + update h.
RecurrentResult gru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// The gates are (input, forget, new, output); c = forget c + input new, and h = output tanh(c).
RecurrentResult lstm(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// The simple recurrent unit, with as many units as features and no hidden weights. The gates are (new, forget,
/// reset); c = forget c + (1 - forget) new, and the output is reset tanh(c) + (1 - reset) x.
RecurrentResult sru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});

using RecurrentLayer = RecurrentResult (*)(const Input&, const RecurrentWeights&, const RecurrentOptions&);

/// Runs a layer in both directions: `bidirectional(lstm, x, forward, backward)`.
RecurrentResult bidirectional(RecurrentLayer layer, const Input& x, const RecurrentWeights& forward,
                              const RecurrentWeights& backward, const RecurrentOptions& options = {});

/// One step from the state in `options`. The outputs are [batch, units].
RecurrentResult rnn_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
RecurrentResult gru_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
RecurrentResult lstm_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
RecurrentResult sru_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});

}  // namespace dodiff
