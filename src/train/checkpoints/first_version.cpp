#include "train/checkpoints/first_version.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/builtin.hpp"
#include "graph/graph_data.hpp"
#include "graph/producers.hpp"
#include "graph/reserved_names.hpp"
#include "graph/scaffold.hpp"
#include "graph/traversal.hpp"
#include "ops/nn/layers.hpp"
#include "train/checkpoints/behavior.hpp"
#include "train/checkpoints/run_state.hpp"

namespace dodiff::train {
namespace {

// Returns whether version 1 lacks this state. Such state resumes from its initial value.
bool is_newer_state(const std::string& name) {
  return name == kRandomStateName || name.ends_with("/master") || name.ends_with("/counted") ||
         name.ends_with("/first_weight") || name.ends_with("/extra_weight");
}

// Version 1 imported a batch norm in training mode with no running statistics. Further epochs learn them.
void add_running_statistics(NamedTensors& checkpoint, const Task& task, const FitOptions& options) {
  const RunState state = RunState::from_tensors(checkpoint);
  if (options.epochs <= std::ssize(state.history.epochs) || !state.best_values.empty()) return;
  for (const Variable& variable : dependencies({task.loss})) {
    if (computed_by(variable, builtin::batch_norm_layer) == nullptr) continue;
    for (const BatchNormInput input : {kNormMean, kNormVariance}) {
      const Variable statistic = variable.node().inputs()[input];
      if (statistic.kind() == VariableKind::state)
        checkpoint.emplace(kValuesPrefix + statistic.name(), statistic.value());
    }
  }
}

// Version 1 also updated all running statistics, and had optimiser state for parameters with no gradient.
std::vector<std::string> upgrade_values(NamedTensors& checkpoint, const Graph& graph, const Learner& learner) {
  const NamedTensors present = learner.stored().read();
  for (const auto& [name, value] : present) {
    if (is_newer_state(name)) checkpoint.emplace(kValuesPrefix + name, value);
  }
  std::vector<std::string> updated;
  for (const Variable& state : graph.variables(VariableKind::state)) updated.push_back(state.name());
  std::erase_if(checkpoint, [&](const auto& entry) {
    if (!entry.first.starts_with(kValuesPrefix)) return false;
    const std::string name = entry.first.substr(kValuesPrefix.size());
    if (present.contains(name)) return false;
    // Such state is called SCOPE/PARAMETER/ROLE.
    const std::size_t start = name.find('/') + 1;
    const std::string parameter = name.substr(start, name.rfind('/') - start);
    if (start == 0 || !graph.contains(parameter) || learner.updated().contains(parameter))
      return name == kRandomStateName;
    updated.push_back(parameter);
    return true;
  });
  return updated;
}

// The loss of some data under other values than the model's, as version 1 computed it: the mean by rows over batches.
double loss_under(const NamedTensors& values, const Task& task, const Dataset& data, std::int64_t batch,
                  const CompileOptions& options) {
  const Graph graph = task.loss.graph();
  const Scaffold scaffold(graph);
  const SameDraws same_draws(graph);
  Variables inputs = task.inputs;
  for (const auto& [name, value] : values) {
    if (name != kRandomStateName) inputs.push_back(graph[name]);
  }
  const Function function = compile(inputs, {task.loss}, {}, options);
  const Sizes all = iota(data.row_count());
  double total = 0;
  for (std::span<const std::int64_t> left = all; !left.empty();) {
    const std::span<const std::int64_t> rows = left.first(std::min<std::int64_t>(batch, std::ssize(left)));
    left = left.subspan(rows.size());
    std::vector<Tensor> arguments = data.batch(rows);
    for (const auto& [name, value] : values) {
      if (name != kRandomStateName) arguments.push_back(value);
    }
    total += function(arguments)[0].item<double>() * static_cast<double>(rows.size());
  }
  return total / static_cast<double>(data.row_count());
}

// In version 1, only the recorded losses can show that the loss or the data has changed.
void check_losses(RunState& state, const NamedTensors& last_values, const Task& task, const Dataset& data,
                  const FitOptions& options) {
  if (state.history.epochs.empty()) return;
  const Epoch& last = state.history.epochs.back();
  const bool validates = options.validation.row_count() > 0;
  if (validates == std::isnan(last.validation_loss)) {
    fail("it was trained {} validation data", validates ? "without" : "with");
  }
  const std::int64_t batch = state.is_full_batch ? state.rows : options.batch;
  const bool is_repeatable = !draws_in_inference(task.loss);
  const auto require_loss = [&](const NamedTensors& values, const Dataset& rows, double noted, std::string_view what) {
    const double loss = loss_under(values, task, rows, batch, options.compile);
    if (std::abs(loss - noted) <= (0.01 * std::abs(noted)) + 1e-6) return;
    fail("it was trained with another model, loss or {0}: its weights had a loss of {1} on the {0}, and now have {2}",
         what, static_cast<float>(noted), static_cast<float>(loss));
  };
  if (is_repeatable && state.is_full_batch) require_loss(last_values, data, last.loss, "data");
  if (is_repeatable && validates && state.rows_done == 0) {
    require_loss(last_values, options.validation, last.validation_loss, "validation data");
  }
  if (state.best_values.empty()) return;
  if (is_repeatable && validates) {
    require_loss(state.best_values, options.validation, state.best_loss, "validation data");
    return;
  }
  // The noted loss cannot be computed again. If it is too good for these weights, later epochs might never beat it.
  const double loss =
      loss_under(state.best_values, task, validates ? options.validation : data, batch, options.compile);
  if (loss <= state.best_loss + (0.1 * std::abs(state.best_loss))) return;
  state.first_watched = std::ssize(state.history.epochs);
  state.best_values.clear();
}

}  // namespace

std::vector<std::string> upgrade_first_version(NamedTensors& checkpoint, const Task& task, const Dataset& data,
                                               const FitOptions& options, const Learner& learner) {
  std::vector<std::string> updated = upgrade_values(checkpoint, task.loss.graph(), learner);
  add_running_statistics(checkpoint, task, options);
  learner.stored().require_fit(checkpoint, kValuesPrefix);
  RunState state = RunState::from_tensors(checkpoint);
  state.graph_seed = learner.stored().random_words().seed;
  NamedTensors last_values = learner.model().read();
  for (auto& [name, value] : last_values) value = checkpoint.at(kValuesPrefix + name);
  if (!state.best_values.empty()) {
    state.best_values.erase(std::string(kRandomStateName));
    if (const auto found = last_values.find(kRandomStateName); found != last_values.end())
      state.best_values.insert(*found);
    learner.model().require_fit(state.best_values);
  }
  check_losses(state, last_values, task, data, options);

  std::erase_if(checkpoint, [](const auto& entry) { return entry.first.starts_with(kBestPrefix); });
  for (const auto& [name, value] : state.to_tensors()) checkpoint[name] = value;
  return updated;
}

}  // namespace dodiff::train
