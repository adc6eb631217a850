#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dodiff/communicator.hpp"
#include "dodiff/dataset.hpp"
#include "dodiff/lbfgs.hpp"
#include "dodiff/metrics.hpp"
#include "dodiff/optimizers.hpp"

// The training loop (see docs/training.md). Neither function adds a variable to the graph.
namespace dodiff {

/// What is to be learnt, as built for inference.
struct Task {
  /// One for each of the data's tensors, labels included.
  Variables inputs{};
  /// The loss of a batch: a mean or a sum over its rows, with any weights, masks and regularisers. The loss of several
  /// batches is the one that their rows would give as a single batch.
  Variable loss{};
  /// For metrics, in which a target has the weight that the loss gives it. Integer or bool targets are classes, of
  /// which the prediction has the probabilities, or the logits that the loss reads.
  Variable prediction{};
  Variable target{};
};

/// How well a task does on some data.
struct Evaluation {
  double loss = 0;
  /// If the task has a prediction: one of the metrics, and the values of all rows.
  std::optional<ClassificationMetrics> classification{};
  std::optional<RegressionMetrics> regression{};
  Tensor predictions{};
  Tensor targets{};
  /// If the loss weighs or ignores targets: the weight of each in the metrics, as float64 in the targets' shape.
  Tensor weights{};
};

struct EvaluateOptions {
  /// How many rows run at a time.
  std::int64_t batch = 256;
  CompileOptions compile{};
};

/// Runs the task in inference mode on every row. No stored value changes.
Evaluation evaluate(const Task& task, const Dataset& data, const EvaluateOptions& options = {});

/// The figures of one pass over the data.
struct Epoch {
  /// The loss of all rows, each as its step saw it.
  double loss = 0;
  /// NaN where there is none.
  double validation_loss = std::numeric_limits<double>::quiet_NaN();
  double validation_accuracy = std::numeric_limits<double>::quiet_NaN();
  double seconds = 0;
};

/// Why `fit` returned.
enum class Ending : std::uint8_t {
  completed,
  converged,  ///< L-BFGS has reached a minimum
  stopped_early,
  stopped_by_listener,
  interrupted,  ///< by SIGINT or SIGTERM, with a checkpoint saved
  stalled,      ///< L-BFGS found no lower point, at a kink or at the edge of the loss's domain
};

/// What `fit` has done so far.
struct History {
  /// Those before a resumed checkpoint too.
  std::vector<Epoch> epochs{};
  std::int64_t steps = 0;
  Ending ending = Ending::completed;
  /// Of a step, if FitOptions::profile is set.
  Profile profile{};
};

/// What a listener is told. Over MPI, listeners run on every rank.
struct Progress {
  const History& history;
  /// Of the step or the epoch that has just ended. A mean over a batch whose rows are all ignored counts as 0.
  double loss = 0;
  /// After an epoch with validation.
  const Evaluation* validation = nullptr;
  /// Set it to end the run.
  bool stop = false;
};
using FitListener = std::function<void(Progress&)>;

/// Watches the validation loss, or without validation the training loss.
struct EarlyStopping {
  /// Stops after this many epochs in a row that are not the best so far; with 0, never.
  std::int64_t patience = 0;
  /// By how much an epoch must be better.
  double min_delta = 0;
  /// Ends with the best epoch's weights.
  bool restore_best = true;
};

/// A checkpoint is saved at the end, on SIGINT or SIGTERM, and after each epoch while that takes under a tenth of the
/// time.
struct Checkpoints {
  /// Made if it is missing. Empty for no checkpoints. One run at a time may use a folder.
  std::string folder{};
  /// Goes on from the folder's checkpoint, if it has one, and throws if that was trained on other data, or with another
  /// model, loss, seed, batch or kind of optimiser. Without `resume`, the checkpoint is kept under another name.
  bool resume = false;
  /// Also saves within an epoch, this often.
  double every_seconds = 60;
  /// If above 0, also saves after every so many steps.
  std::int64_t every_steps = 0;
  /// Further facts about the run that must agree on resuming, such as {"columns", "width, height"}.
  std::map<std::string, std::string> description{};
};

struct FitOptions {
  /// L-BFGS takes all rows at once, in inference mode, for an iteration an epoch.
  std::variant<Optimizer, LBFGS> optimizer = Optimizer(Adam{});
  /// The total, resumed or not.
  std::int64_t epochs = 1;
  /// The total over all ranks. An epoch's last batch may be shorter.
  std::int64_t batch = 32;
  bool shuffle = true;
  /// For the order of the rows and, with the graph's seed, for dropout. A second `fit` of a graph goes on to new draws.
  std::uint64_t seed = 0;
  /// By default, every floating parameter that the loss depends on.
  Variables parameters{};
  /// Evaluated after each epoch.
  Dataset validation{};
  EarlyStopping early_stopping{};
  Checkpoints checkpoints{};
  /// On standard error: a bar on a terminal, and lines for epochs.
  bool progress = false;
  FitListener on_step{};
  FitListener on_epoch{};
  /// Times a few steps at the end, whose updates are undone.
  bool profile = false;
  /// Trains data-parallel. Every rank gives the same model, data and options, and ends with the same weights.
  const Communicator* communicator = nullptr;
  CompileOptions compile{};
};

/// Trains in training mode, with new optimiser state unless it resumes. Throws if a loss or a weight stops being
/// finite, and names the first bad row if the data is the cause. After any exception the model is as the last good step
/// left it.
History fit(const Task& task, const Dataset& data, const FitOptions& options = {});

}  // namespace dodiff
