#include "train/checkpoints/behavior.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/modes.hpp"
#include "graph/reserved_names.hpp"
#include "graph/scaffold.hpp"
#include "graph/traversal.hpp"
#include "train/learners/stored_values.hpp"
#include "train/seeds.hpp"

namespace dodiff::train {
namespace {

// The releases that wrote checkpoints of version 2 imported ONNX's attention, rotary embeddings and quantised products
// as smaller ops. The importer now builds these ops instead.
constexpr auto kRespelledOps =
    std::to_array<std::string_view>({"attention", "dequantize", "integer_matmul", "rotary_embedding"});
// The ops whose counts may differ between those two imports. The list describes stored checkpoints, so it does not grow
// when an op is added.
constexpr auto kSpellingOps = std::to_array<std::string_view>(
    {"add",      "arange",      "cast",   "concatenate", "custom_gradient", "dequantize",
     "divide",   "expand_dims", "full",   "gather",      "floor_divide",    "integer_matmul",
     "matmul",   "minimum",     "repeat", "reshape",     "multiply",        "rotary_embedding",
     "shape_of", "slice",       "split",  "stack",       "stop_gradient",   "subtract",
     "where"});

std::int64_t probed_rows(const Task& task, const Dataset& data, const FitOptions& options) {
  constexpr std::int64_t kEnoughRows = 16;
  std::int64_t rows =
      std::holds_alternative<LBFGS>(options.optimizer) ? kEnoughRows : std::min(kEnoughRows, options.batch);
  for (const Variable& input : task.inputs) {
    const Shape shape = input.shape();
    if (shape.has_rank() && shape.rank() > 0 && shape[0].is_static()) rows = shape[0].size();
  }
  return std::clamp<std::int64_t>(rows, 1, data.row_count());
}

// In half types and quantised ones, a small difference can move a result by a whole step.
double tolerance_of(const Variable& loss) {
  const auto is_coarse = [](const Variable& x) {
    return x.kind() == VariableKind::result && x.dtype() != boolean && size_of(x.dtype()) < sizeof(float);
  };
  return std::ranges::any_of(dependencies({loss}), is_coarse) ? 1e-2 : 1e-3;
}

bool is_near(double loss, double noted, double tolerance) {
  return std::abs(loss - noted) <= (tolerance * std::abs(noted)) + 1e-6;
}

}  // namespace

LossProbe::LossProbe(const Task& task, const Dataset& data, const FitOptions& options)
    : graph_(task.loss.graph()),
      rows_(data.batch(iota(probed_rows(task, data, options)))),
      tolerance_(tolerance_of(task.loss)) {
  const Scaffold scaffold(graph_);
  // Batch statistics need two rows.
  const bool trains = probed_rows(task, data, options) > 1;
  try {
    function_ = compile(task.inputs, {trains ? training_mode(task.loss) : task.loss}, {},
                        {.optimize = options.compile.optimize, .threads = options.compile.threads});
  } catch (const Error&) {
    function_.reset();
  }
}

double LossProbe::loss_of(const std::vector<Tensor>& batch) const {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  if (!function_) return kUnknown;
  const SameDraws same_draws(graph_);
  if (graph_.contains(kRandomStateName)) graph_[kRandomStateName].set_value(Tensor::zeros(int64, {2}));
  try {
    return (*function_)(batch)[0].item<double>();
  } catch (const Error&) {
    // The step that reads a bad row reports it.
    return kUnknown;
  }
}

bool LossProbe::agree(double first, double second) const { return is_near(first, second, tolerance_); }

bool is_known_respelling(std::int64_t version, const OpCounts& then, const OpCounts& now) {
  const auto is_explained = [](const OpCounts& one, const OpCounts& other) {
    return std::ranges::all_of(one, [&](const auto& count) {
      return std::ranges::count(kSpellingOps, count.first) > 0 ||
             (other.contains(count.first) && other.at(count.first) == count.second);
    });
  };
  return version == 2 && then != now && is_explained(then, now) && is_explained(now, then) &&
         std::ranges::any_of(kRespelledOps, [&](std::string_view op) { return now.contains(std::string(op)); });
}

void require_noted_losses(const RunState& saved, const LossProbe& probe, const Task& task, const Dataset& data,
                          const FitOptions& options) {
  if (saved.history.epochs.empty()) return;
  const Epoch& last = saved.history.epochs.back();
  const std::int64_t batch = saved.is_full_batch ? saved.rows : std::min(options.batch, saved.rows);
  const auto refuse = [](double noted, double loss, std::string_view rows) {
    fail("it is of another model or loss: its weights had a loss of {} on the {}, and now have {}",
         static_cast<float>(noted), rows, static_cast<float>(loss));
  };
  if (options.validation.row_count() > 0 && saved.rows_done == 0 && !draws_in_inference(task.loss)) {
    const double loss =
        evaluate({task.inputs, task.loss}, options.validation, {.batch = batch, .compile = options.compile}).loss;
    if (!is_near(loss, last.validation_loss, 1e-2)) refuse(last.validation_loss, loss, "validation data");
    return;
  }
  const Sizes rows = shuffled_rows(saved.rows, 0);
  double total = 0;
  double count = 0;
  for (std::int64_t first = 0; first + batch <= saved.rows; first += batch) {
    const double loss = probe.loss_of(
        data.batch(std::span(rows).subspan(static_cast<std::size_t>(first), static_cast<std::size_t>(batch))));
    if (std::isnan(loss)) continue;
    total += loss;
    ++count;
  }
  // An epoch's loss is a mean over changing weights, so it shows only whether the model has become much worse.
  const double gained = saved.history.epochs.front().loss - last.loss;
  if (!(total / count <= last.loss + std::max(std::abs(last.loss) / 2, gained / 10)))
    refuse(last.loss, total / count, "data");
}

bool draws_in_inference(const Variable& loss) {
  const Graph graph = loss.graph();
  const Scaffold scaffold(graph);
  return graph.contains(kRandomStateName) && contains(dependencies({inference_mode(loss)}), graph[kRandomStateName]);
}

}  // namespace dodiff::train
