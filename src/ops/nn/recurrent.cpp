#include "dodiff/ops/recurrent.hpp"

#include <array>
#include <cmath>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

constexpr std::array<const char*, 6> kOptionalCellInputs{"bias",   "hidden_bias", "peepholes",
                                                         "hidden", "cell",        "lengths"};

class Recurrence;

// What tells one kind of layer from the others.
struct Kind {
  const char* name;
  std::int64_t gates;
  const char* activations;
  // It then has hidden weights, too.
  bool has_hidden;
  bool has_cell;
  // From the state, and the slices of the input's product and of the input, to the next state and the output.
  ScanResult (Recurrence::*step)(const Variables& state, const Variables& slices) const;
};

Variable activate(const std::string& name, const Variable& x, double alpha, double beta) {
  constexpr std::array<const char*, 11> kNames{
      "sigmoid",     "tanh",         "relu",       "softsign",         "softplus", "affine",
      "scaled_tanh", "hard_sigmoid", "leaky_relu", "thresholded_relu", "elu"};
  place_among("an activation", name, kNames);
  if (name == "affine") return x * alpha + beta;
  if (name == "scaled_tanh") return alpha * tanh(x * beta);
  if (name == "hard_sigmoid") return hard_sigmoid(x, alpha, beta);
  if (name == "thresholded_relu") return thresholded_relu(x, alpha);
  if (name == "leaky_relu" || name == "elu") return apply_op(name, {x}, {{"alpha", alpha}});
  return apply_op(name, {x});
}

// The arguments of a layer or a cell, checked, and the nodes of one step.
class Recurrence {
 public:
  Recurrence(const BuildContext& op, const Kind& kind, const Size& batch)
      : op_(op),
        kind_(kind),
        given_(op, op.inputs().size(), kOptionalCellInputs),
        batch_(batch),
        units_(kind.has_hidden ? Size(op.input(2), 0) : Size(op.input(0), -1)),
        activations_(words_of(op.attribute<std::string>("activations"))) {
    const Dim width = (units_ * kind.gates).dim();
    expect_shape("the input weights", op.input(1), {op.input(0).shape()[-1], width});
    if (kind.has_hidden) expect_shape("the hidden weights", op.input(2), {units_.dim(), width});
    check("bias", true, {width});
    check("hidden_bias", kind.has_hidden, {width});
    check("peepholes", kind.has_hidden && kind.has_cell, {units_.dim() * 3});
    check("hidden", kind.has_hidden, {batch.dim(), units_.dim()});
    check("cell", kind.has_cell, {batch.dim(), units_.dim()});
    if (const std::size_t count = words_of(kind.activations).size(); activations_.size() != count) {
      fail("it takes {} activations, such as \"{}\", not {}", count, kind.activations, activations_.size());
    }
  }

  Variable optional(std::string_view name) const { return given_.of(op_, name); }

  Variables first_state() const {
    const auto state = [&](const char* name) {
      const Variable given = optional(name);
      return given.defined() ? given : filled(op_.input(0), {batch_, units_}, 0);
    };
    Variables all;
    if (kind_.has_hidden) all.push_back(state("hidden"));
    if (kind_.has_cell) all.push_back(state("cell"));
    return all;
  }

  // What `step` is given slices of: one product for all the steps, with every bias that can be added beforehand.
  Variables sequences(const Variable& x) const {
    Variable bias = optional("bias");
    if (const Variable other = optional("hidden_bias"); other.defined() && !resets_product())
      bias = bias.defined() ? bias + other : other;
    const Variable product = matmul(x, op_.input(1));
    Variables all{bias.defined() ? product + bias : product};
    if (!kind_.has_hidden) all.push_back(x);
    return all;
  }

  ScanResult rnn(const Variables& state, const Variables& slices) const {
    const Variable hidden = gate(0, slices[0] + matmul(state[0], op_.input(2)));
    return {.carries = {hidden}, .outputs = {hidden}};
  }

  ScanResult gru(const Variables& state, const Variables& slices) const {
    const Variable& weights = op_.input(2);
    Variable product = matmul(state[0], resets_product() ? weights : part(weights, 0, 2));
    if (const Variable bias = optional("hidden_bias"); bias.defined() && resets_product()) product += bias;
    const Variable reset = gate(0, part(slices[0], 0) + part(product, 0));
    const Variable update = gate(0, part(slices[0], 1) + part(product, 1));
    const Variable recalled = resets_product() ? reset * part(product, 2) : matmul(reset * state[0], part(weights, 2));
    const Variable fresh = gate(1, part(slices[0], 2) + recalled);
    const Variable hidden = fresh + update * (state[0] - fresh);
    return {.carries = {hidden}, .outputs = {hidden}};
  }

  ScanResult lstm(const Variables& state, const Variables& slices) const {
    const Variable sums = slices[0] + matmul(state[0], op_.input(2));
    const Variable peepholes = optional("peepholes");
    const auto peeping = [&](int index, int peephole, const Variable& cell) {
      return gate(0, peepholes.defined() ? part(sums, index) + part(peepholes, peephole) * cell : part(sums, index));
    };
    const Variable input = peeping(0, 0, state[1]);
    const Variable forget = op_.attribute<bool>("couple_gates") ? 1 - input : peeping(1, 1, state[1]);
    const Variable cell = bounded(forget * state[1] + input * gate(1, part(sums, 2)), "cell_clip");
    const Variable hidden = peeping(3, 2, cell) * activation(2, cell);
    return {.carries = {hidden, cell}, .outputs = {hidden}};
  }

  ScanResult sru(const Variables& state, const Variables& slices) const {
    const Variable fresh = part(slices[0], 0);
    const Variable cell = fresh + gate(0, part(slices[0], 1)) * (state[0] - fresh);
    return {.carries = {cell},
            .outputs = {slices[1] + gate(0, part(slices[0], 2)) * (activation(1, cell) - slices[1])}};
  }

 private:
  void check(const char* name, bool allowed, const Shape& shape) const {
    const Variable given = optional(name);
    if (given.defined() && !allowed) fail("it takes no {}, but is given {}", name, given);
    if (given.defined()) expect_shape(message("the {}", name), given, shape);
  }

  bool resets_product() const { return kind_.step == &Recurrence::gru && op_.attribute<bool>("linear_before_reset"); }

  // The columns of `count` gates.
  Variable part(const Variable& x, int first, int count = 1) const {
    return sliced(x, -1, units_ * first, units_ * (first + count));
  }

  Variable bounded(const Variable& x, const char* attribute) const {
    const double bound = not_negative(op_, attribute);
    return std::isinf(bound) ? x : clip(x, -bound, bound);
  }

  Variable activation(std::size_t index, const Variable& x) const {
    const auto parameter = [&](const char* name, double by_default) {
      const auto& values = op_.attribute<std::vector<double>>(name);
      if (!values.empty() && values.size() != activations_.size())
        fail("\"{}\" needs a value for each activation", name);
      return values.empty() ? by_default : values[index];
    };
    return activate(activations_[index], x, parameter("alphas", GateActivation().alpha),
                    parameter("betas", GateActivation().beta));
  }

  Variable gate(std::size_t index, const Variable& x) const { return activation(index, bounded(x, "clip")); }

  const BuildContext& op_;
  const Kind& kind_;
  OptionalInputs given_;
  Size batch_;
  Size units_;
  std::vector<std::string> activations_;
};

constexpr Kind kRnn{"rnn", 1, "tanh", true, false, &Recurrence::rnn};
constexpr Kind kGru{"gru", 3, "sigmoid, tanh", true, false, &Recurrence::gru};
constexpr Kind kLstm{"lstm", 4, "sigmoid, tanh, tanh", true, true, &Recurrence::lstm};
constexpr Kind kSru{"sru", 3, "sigmoid, tanh", false, true, &Recurrence::sru};

// bool[time, batch, 1], true within each sample's length.
Variable within_lengths(const Variable& x, const Variable& lengths) {
  expect_integers("the lengths", lengths);
  expect_shape("the lengths", lengths, {x.shape()[1]});
  const Size steps(x, 0);
  const Variable checked =
      ensured_up_to(lengths, steps.scalar(x.graph()), "a length is negative, or more than the number of steps");
  return expand_dims(arange(x.graph(), steps), {1, 2}) < expand_dims(checked, 1);
}

Variables run_layer(const BuildContext& op, const Kind& kind) {
  expect_rank("the input", op.input(0), 3, 3);
  const auto swapped = [&](const Variable& x) {
    return op.attribute<bool>("batch_first") ? transpose(x, {1, 0, 2}) : x;
  };
  const Variable x = swapped(op.input(0));
  const Recurrence recurrence(op, kind, Size(x, 1));
  const Variable lengths = recurrence.optional("lengths");
  const Variable present = lengths.defined() ? within_lengths(x, lengths) : Variable();
  // A NaN in the padding would reach the weights' gradient through the product.
  Variables sequences = recurrence.sequences(present.defined() ? where(present, x, 0) : x);
  if (present.defined()) sequences.push_back(present);

  const ScanBody body = [&](const Variables& state, const Variables& slices) {
    ScanResult next = (recurrence.*kind.step)(state, slices);
    if (!present.defined()) return next;
    for (std::size_t i = 0; i < state.size(); ++i) next.carries[i] = where(slices.back(), next.carries[i], state[i]);
    next.outputs[0] = where(slices.back(), next.outputs[0], 0);
    return next;
  };
  auto [results, outputs] = scan(body, recurrence.first_state(), sequences, {.reverse = op.attribute<bool>("reverse")});
  results.insert(results.begin(), swapped(outputs[0]));
  return results;
}

Variables run_cell(const BuildContext& op, const Kind& kind) {
  expect_rank("the input", op.input(0), 2, 2);
  const Recurrence recurrence(op, kind, Size(op.input(0), 0));
  if (recurrence.optional("lengths").defined()) fail("one step takes no lengths");
  auto [results, outputs] = (recurrence.*kind.step)(recurrence.first_state(), recurrence.sequences(op.input(0)));
  if (!kind.has_hidden) results.insert(results.begin(), outputs[0]);
  return results;
}

template <const Kind& kKind>
void add_kind(OpDefs& all, const OpNames& layer, const OpNames& cell, const std::vector<AttributeDef>& own) {
  std::vector<AttributeDef> attributes{{"given", ""},
                                       {"activations", kKind.activations},
                                       {"alphas", std::vector<double>()},
                                       {"betas", std::vector<double>()},
                                       {"clip", RecurrentOptions().clip}};
  attributes.insert(attributes.end(), own.begin(), own.end());
  const std::size_t required = kKind.has_hidden ? 3 : 2;
  const Arity inputs{required, required + kOptionalCellInputs.size()};
  add_composite(all, cell, {.inputs = inputs, .outputs = kKind.has_cell ? 2 : 1, .takes = Takes::reals},
                [](const BuildContext& op) { return run_cell(op, kKind); })
      .attributes = attributes;
  attributes.insert(attributes.end(), {{"reverse", false}, {"batch_first", false}});
  add_composite(all, layer,
                {.inputs = inputs, .outputs = kKind.has_cell && kKind.has_hidden ? 3 : 2, .takes = Takes::reals},
                [](const BuildContext& op) { return run_layer(op, kKind); })
      .attributes = attributes;
}

Attributes attributes_for(const Kind& kind, const RecurrentOptions& options) {
  Attributes attributes{{"clip", options.clip}};
  if (&kind == &kGru) attributes.emplace("linear_before_reset", options.linear_before_reset);
  if (&kind == &kLstm) attributes.insert({{"cell_clip", options.cell_clip}, {"couple_gates", options.couple_gates}});
  if (options.activations.empty()) return attributes;
  std::vector<std::string> names;
  std::vector<double> alphas;
  std::vector<double> betas;
  for (const auto& [name, alpha, beta] : options.activations) {
    names.push_back(name);
    alphas.push_back(alpha);
    betas.push_back(beta);
  }
  attributes.insert({{"activations", join(names)}, {"alphas", alphas}, {"betas", betas}});
  return attributes;
}

enum class Steps : std::uint8_t { all, one };

RecurrentResult add_recurrence(const Kind& kind, Steps steps, const Variable& x, const RecurrentWeights& weights,
                               const RecurrentOptions& options) {
  const std::string op = std::string(kind.name) + (steps == Steps::one ? "_cell" : "");
  if (!weights.input.defined()) fail("{}: it needs input weights", op);
  if (weights.hidden.defined() != kind.has_hidden)
    fail("{}: it {} hidden weights", op, kind.has_hidden ? "needs" : "takes no");
  Variables inputs{x, weights.input};
  if (kind.has_hidden) inputs.push_back(weights.hidden);
  Attributes attributes = attributes_for(kind, options);
  if (steps == Steps::all) attributes.insert({{"reverse", options.reverse}, {"batch_first", options.batch_first}});
  const Variables results = add_with_optional(
      op, inputs, kOptionalCellInputs,
      {weights.bias, weights.hidden_bias, weights.peepholes, options.hidden, options.cell, options.lengths},
      attributes);
  return {.outputs = results.front(),
          .hidden = kind.has_hidden ? results[steps == Steps::all ? 1 : 0] : Variable(),
          .cell = kind.has_cell ? results.back() : Variable()};
}

// One direction's options, with its part of the first state.
RecurrentOptions in_direction(RecurrentOptions options, bool backward) {
  for (Variable* state : {&options.hidden, &options.cell}) {
    if (!state->defined()) continue;
    expect_shape("the first state", *state, {2, Dim::unknown(), Dim::unknown()});
    *state = select(*state, 0, backward ? 1 : 0);
  }
  options.reverse = backward;
  return options;
}

}  // namespace

void add_recurrent_ops(OpDefs& all) {
  add_kind<kRnn>(
      all,
      {"rnn",
       "A recurrent layer's outputs and last state, from (x, input weights, hidden weights) and any of bias, "
       "hidden_bias, hidden and lengths that `given` names.",
       "RNN"},
      {"rnn_cell", "One step of rnn: the next hidden state."}, {});
  add_kind<kGru>(all, {"gru", "As rnn, with the gates (reset, update, new).", "GRU", "", {"SDRNN.gru"}},
                 {"gru_cell", "One step of gru: the next hidden state.", "", "", {"SDRNN.gruCell"}},
                 {{"linear_before_reset", true}});
  add_kind<kLstm>(all,
                  {"lstm",
                   "As rnn, with the gates (input, forget, new, output). It also gives the last cell, and may be given "
                   "cell and peepholes.",
                   "LSTM",
                   "",
                   {"SDRNN.lstmLayer", "SDRNN.lstmblock"}},
                  {"lstm_cell", "One step of lstm: the next hidden state and cell.", "", "", {"SDRNN.lstmCell"}},
                  {{"cell_clip", RecurrentOptions().cell_clip}, {"couple_gates", false}});
  add_kind<kSru>(
      all,
      {"sru",
       "A simple recurrent unit's outputs and last cell, from (x, weights) and any of bias, cell and lengths "
       "that `given` names.",
       "",
       "",
       {"SDRNN.sru"}},
      {"sru_cell", "One step of sru: the output and the next cell.", "", "", {"SDRNN.sruCell"}}, {});
}

}  // namespace ops

RecurrentResult rnn(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kRnn, ops::Steps::all, x, weights, options);
}
RecurrentResult gru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kGru, ops::Steps::all, x, weights, options);
}
RecurrentResult lstm(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kLstm, ops::Steps::all, x, weights, options);
}
RecurrentResult sru(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kSru, ops::Steps::all, x, weights, options);
}

RecurrentResult rnn_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kRnn, ops::Steps::one, x, weights, options);
}
RecurrentResult gru_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kGru, ops::Steps::one, x, weights, options);
}
RecurrentResult lstm_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kLstm, ops::Steps::one, x, weights, options);
}
RecurrentResult sru_cell(const Input& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  return ops::add_recurrence(ops::kSru, ops::Steps::one, x, weights, options);
}

RecurrentResult bidirectional(RecurrentLayer layer, const Input& x, const RecurrentWeights& forward,
                              const RecurrentWeights& backward, const RecurrentOptions& options) {
  if (layer == nullptr || options.reverse) fail("bidirectional: it takes a layer, and options without `reverse`");
  const Variables both = ops::all_or_nothing("bidirectional", x.graph(), [&]() -> Variables {
    const RecurrentResult ahead = layer(x, forward, ops::in_direction(options, false));
    const RecurrentResult back = layer(x, backward, ops::in_direction(options, true));
    return {concatenate({ahead.outputs, back.outputs}, -1),
            ahead.hidden.defined() ? stack({ahead.hidden, back.hidden}) : Variable(),
            ahead.cell.defined() ? stack({ahead.cell, back.cell}) : Variable()};
  });
  return {.outputs = both[0], .hidden = both[1], .cell = both[2]};
}

}  // namespace dodiff
