#include "transforms/sparsity/known_values.hpp"

#include <algorithm>

#include "graph/folding.hpp"
#include "interpreter/run_op.hpp"

namespace dodiff::sparsity {
namespace {

// Beyond this, the values are dropped, and computed again if they are needed.
constexpr std::size_t kMostKeptBytes = std::size_t{64} << 20U;

// How many nodes deep the search for zeros goes.
constexpr int kMostZeroDepth = 6;

// A layer's mode is settled only when a function is compiled.
bool can_run_early(const NodeData& node) {
  return !node.has_subgraph() && !node.op->has(Trait::random | Trait::has_effect) &&
         !node.is_any_of(builtin::batch_norm_mode, builtin::batch_norm_layer, builtin::dropout_layer);
}

bool has_value(const Facts& facts) { return facts.value.defined() || has_known_contents(facts); }

}  // namespace

KnownValues::KnownValues(const SubgraphData& function, std::vector<LazyValue> inputs)
    : graph_(*function.graph), known_(graph_.variables.size(), Known::never) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    known_[function.inputs[i]] = inputs[i].known;
    inputs_.emplace(function.inputs[i], std::move(inputs[i]));
  }
  const auto settle = [&](Id variable, Known known) {
    if (inputs_.contains(variable)) return;
    known_[variable] = has_value(graph_.variables[variable].facts) ? Known::always : known;
  };
  for (const Id id : function.order) {
    const NodeData& node = graph_.nodes[id];
    Known known = can_run_early(node) ? Known::always : Known::never;
    for (const Id input : node.inputs) {
      if (graph_.variables[input].node == kNoId) settle(input, Known::never);
      known = std::min(known, known_[input]);
    }
    for (const Id output : node.outputs()) settle(output, known);
  }
}

bool KnownValues::is_known_now(Id variable) const {
  return known_[variable] >= (in_step_ ? Known::in_each_step : Known::always);
}

std::unordered_map<Id, Tensor>& KnownValues::values_for(Id variable) {
  return known_[variable] == Known::always ? values_ : step_values_;
}

const Tensor* KnownValues::find(Id variable) {
  std::unordered_map<Id, Tensor>& values = values_for(variable);
  if (const auto found = values.find(variable); found != values.end()) return &found->second;
  if (const auto input = inputs_.find(variable); input != inputs_.end()) {
    return &(values[variable] = input->second.compute());
  }
  const Facts& facts = graph_.variables[variable].facts;
  if (facts.value.defined()) return &facts.value;
  return has_known_contents(facts) ? &(values[variable] = known_value(facts)) : nullptr;
}

Tensor KnownValues::value(Id variable) {
  if (!is_known_now(variable)) return {};
  if (const Tensor* found = find(variable)) return *found;
  if (bytes_ > kMostKeptBytes) {
    values_.clear();
    step_values_.clear();
    bytes_ = 0;
  }
  for (Ids pending{variable}; !pending.empty();) {
    if (find(pending.back()) != nullptr) {
      pending.pop_back();
      continue;
    }
    const Id id = graph_.variables[pending.back()].node;
    const NodeData& node = graph_.nodes[id];
    std::vector<Tensor> inputs;
    for (const Id input : node.inputs) {
      if (const Tensor* found = find(input)) {
        inputs.push_back(*found);
      } else {
        pending.push_back(input);
      }
    }
    if (inputs.size() < node.inputs.size()) continue;
    // A node that fails has no values.
    std::vector<Tensor> results = run_early(graph_, id, inputs);
    for (const Tensor& result : results) bytes_ += result.byte_count();
    results.resize(node.output_count);
    for (const Id output : node.outputs()) values_for(output).emplace(output, results[output - node.first_output]);
  }
  return *find(variable);
}

Tensor KnownValues::nonzeros(Id variable, int depth) {
  Tensor mask = value(variable);
  if (!mask.defined() && graph_.type(variable).shape.is_static()) {
    if (const auto input = inputs_.find(variable); input != inputs_.end()) {
      return input->second.nonzeros ? input->second.nonzeros() : Tensor();
    }
    const Id node = graph_.variables[variable].node;
    if (node != kNoId && depth < kMostZeroDepth) mask = nonzeros_of_result(node, depth);
  }
  if (!mask.defined()) return {};
  mask = mask.cast(boolean);
  return std::ranges::count(mask.values<bool>(), false) > 0 ? mask : Tensor();
}

// Runs the node with ones in place of the elements that may be non-zero.
Tensor KnownValues::nonzeros_of_result(Id id, int depth) {
  const NodeData& node = graph_.nodes[id];
  const bool makes_zeros = node.op->has(Trait::moves_elements) ||
                           node.is_any_of(builtin::pad, builtin::tril, builtin::triu, builtin::diag_embed);
  const bool keeps_zeros = node.op->view || node.is_any_of(builtin::add, builtin::subtract, builtin::multiply,
                                                           builtin::divide, builtin::negative, builtin::where);
  if (!(makes_zeros || keeps_zeros) || !is_floating(graph_.type(node.first_output).dtype)) return {};
  std::vector<Tensor> inputs;
  bool has_zeros = makes_zeros;
  for (const Id input : node.inputs) {
    const TensorType& type = graph_.type(input);
    // Indices and conditions keep their values, and a divisor adds no zeros.
    const bool selects = !is_floating(type.dtype);
    const bool is_divisor = node.is(builtin::divide) && !inputs.empty();
    inputs.push_back(selects ? value(input) : is_divisor ? Tensor() : nonzeros(input, depth + 1));
    if (!type.shape.is_static() || (selects && !inputs.back().defined())) return {};
    has_zeros = has_zeros || (!selects && inputs.back().defined());
  }
  if (!has_zeros) return {};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph_.type(node.inputs[i]);
    inputs[i] = inputs[i].defined() ? inputs[i].cast(type.dtype) : Tensor::full(type.dtype, type.shape.sizes(), 1);
  }
  // Ones would cancel in a difference.
  const std::vector<Tensor> results =
      node.is(builtin::subtract) ? run_op_on_one_thread(builtin::add.name(), inputs) : run_early(graph_, id, inputs);
  return results.empty() ? Tensor() : results.front();
}

LazyValue KnownValues::lazy(Id variable) {
  return {.known = is_known_now(variable) ? Known::always : Known::never,
          .compute = [this, variable] { return value(variable); },
          .nonzeros = [this, variable] { return nonzeros(variable); }};
}

void KnownValues::begin_step() {
  in_step_ = true;
  step_values_.clear();
}

}  // namespace dodiff::sparsity
