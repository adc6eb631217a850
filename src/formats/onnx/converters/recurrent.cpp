#include "dodiff/ops/recurrent.hpp"

#include <algorithm>
#include <array>

#include "formats/file/text.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

struct Layer {
  RecurrentLayer run;
  // For each of dodiff's gates, its place among ONNX's.
  Sizes gates;
  std::size_t activations;
};

struct ActivationName {
  std::string_view onnx;
  std::string_view own;
  // How many of alpha and beta it takes, and their defaults.
  int parameters = 0;
  double alpha = 1;
  double beta = 0;
};

constexpr auto kActivations = std::to_array<ActivationName>({
    {"relu", "relu"},
    {"tanh", "tanh"},
    {"sigmoid", "sigmoid"},
    {"softsign", "softsign"},
    {"softplus", "softplus"},
    {"affine", "affine", 2},
    {"leakyrelu", "leaky_relu", 1, 0.01},
    {"thresholdedrelu", "thresholded_relu", 1},
    {"scaledtanh", "scaled_tanh", 2, 1, 1},
    {"hardsigmoid", "hard_sigmoid", 2, 0.2, 0.5},
    {"elu", "elu", 1},
});

// Those of both directions. Each takes the next alpha and beta only if it has a use for them.
std::vector<GateActivation> activations_of(const Call& call) {
  if (!call.has("activations")) return {};
  const auto next = [&](std::string_view name, std::size_t& used, double otherwise) -> double {
    return call.has(name) && used < call.attribute(name).reals.size() ? call.attribute(name).reals[used++] : otherwise;
  };
  std::size_t alphas = 0;
  std::size_t betas = 0;
  std::vector<GateActivation> all;
  for (const std::string& name : call.attribute("activations").texts) {
    const auto found = std::ranges::find_if(
        kActivations, [&](const ActivationName& known) { return equal_in_any_case(name, known.onnx); });
    if (found == kActivations.end()) fail("the activation \"{}\" is unknown", name);
    all.push_back({.name = std::string(found->own),
                   .alpha = found->parameters > 0 ? next("activation_alpha", alphas, found->alpha) : found->alpha,
                   .beta = found->parameters > 1 ? next("activation_beta", betas, found->beta) : found->beta});
  }
  return all;
}

Variable reordered(const Variable& gates, const Sizes& order) {
  return order.size() == 1 ? gates : concatenate(permuted(split(gates, std::ssize(order)), order));
}

RecurrentWeights weights_of(const Call& call, const Layer& layer, std::int64_t direction) {
  const auto own = [&](std::size_t input) { return select(call.input(input), 0, direction); };
  RecurrentWeights weights{.input = transpose(reordered(own(1), layer.gates)),
                           .hidden = transpose(reordered(own(2), layer.gates))};
  if (call.has_input(3)) {
    const Variables biases = split(own(3), 2);
    weights.bias = reordered(biases[0], layer.gates);
    weights.hidden_bias = reordered(biases[1], layer.gates);
  }
  if (call.has_input(7)) weights.peepholes = reordered(own(7), {0, 2, 1});
  return weights;
}

// A state that was exported for a batch of one serves any batch.
Variable first_state(const Call& call, std::size_t input, std::int64_t direction) {
  if (!call.has_input(input)) return {};
  const bool batch_first = call.flag("layout");
  const int samples = batch_first ? 0 : 1;
  Variable state =
      select(for_each_sample(call, call.input(input), samples, call.input(), samples), 1 - samples, direction);
  if (!state.shape().has_rank() || state.shape()[0] != 1) return state;
  return broadcast_to(state, concatenate({ops::size_along(call.input(), samples), ops::size_along(state, 1)}));
}

Values convert_layer(const Call& node, const Layer& layer) {
  const Call call = with_ranks(node, {0, 5, 6}, 3);
  const std::size_t way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = way == 2 ? 2 : 1;
  const bool batch_first = call.flag("layout");
  const std::vector<GateActivation> activations = activations_of(call);
  const auto each = static_cast<std::int64_t>(layer.activations);
  if (!activations.empty() && std::ssize(activations) < directions * each) {
    fail("it needs {} activations, not {}", directions * each, activations.size());
  }
  std::array<Variables, 3> results;
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    RecurrentOptions options{.hidden = first_state(call, 5, direction),
                             .cell = first_state(call, 6, direction),
                             .lengths = call.optional_input(4),
                             .reverse = way == 1 || direction == 1,
                             .batch_first = batch_first,
                             .couple_gates = call.flag("input_forget"),
                             .linear_before_reset = call.flag("linear_before_reset")};
    options.clip = call.real("clip", options.clip);
    if (!activations.empty()) {
      options.activations.assign(activations.begin() + direction * each, activations.begin() + (direction + 1) * each);
    }
    const RecurrentResult result = layer.run(call.input(), weights_of(call, layer, direction), options);
    results[0].push_back(result.outputs);
    results[1].push_back(result.hidden);
    if (result.cell.defined()) results[2].push_back(result.cell);
  }
  const auto joined = [&](const Variables& parts, std::int64_t axis) {
    if (batch_first) ++axis;
    return parts.size() == 1 ? expand_dims(parts.front(), axis) : stack(parts, axis);
  };
  Values outputs{joined(results[0], 1), joined(results[1], 0)};
  if (!results[2].empty()) outputs.emplace_back(joined(results[2], 0));
  return outputs;
}

}  // namespace

Converters recurrent_converters() {
  return {
      {"GRU", [](const Call& call) { return convert_layer(call, {.run = gru, .gates = {1, 0, 2}, .activations = 2}); }},
      {"LSTM",
       [](const Call& call) { return convert_layer(call, {.run = lstm, .gates = {0, 2, 3, 1}, .activations = 3}); }},
      {"RNN", [](const Call& call) { return convert_layer(call, {.run = rnn, .gates = {0}, .activations = 1}); }},
  };
}

}  // namespace dodiff::onnx
