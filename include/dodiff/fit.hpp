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
#include "dodiff/compiler.h"
#include "dodiff/dataset.hpp"
#include "dodiff/lbfgs.hpp"
#include "dodiff/metrics.hpp"
#include "dodiff/optimizers.hpp"

/// @file
/// @ingroup training
/// The training loop and model evaluation (see docs/guides/training.md). fit() and evaluate() add no variables to the
/// graph.

namespace dodiff {

/// The model to train or evaluate. Build it as you would for inference.
struct Task {
  /// One variable for each tensor of the data set, including the labels.
  Variables inputs{};
  /// The loss of a batch: a mean or a sum over its rows, with any weights, masks and regularisers. The loss reported
  /// for several batches equals the loss of all their rows in a single batch.
  Variable loss{};
  /// The model's output, which is used for metrics. For classes, it holds either probabilities or the logits that the
  /// loss reads.
  Variable prediction{};
  /// The true values, which are used for metrics. Integer and bool targets are classes. Each target has the same weight
  /// in the metrics as in the loss.
  Variable target{};
};

/// The result of evaluate().
struct Evaluation {
  /// The loss over all rows.
  double loss = 0;
  /// The metrics, if the task has a prediction and its targets are classes.
  std::optional<ClassificationMetrics> classification{};
  /// The metrics, if the task has a prediction and its targets are floating-point numbers.
  std::optional<RegressionMetrics> regression{};
  /// The predictions for all rows, if the task has a prediction.
  Tensor predictions{};
  /// The targets of all rows, if the task has a prediction.
  Tensor targets{};
  /// The weight of each target in the metrics, as float64 with the targets' shape. It is set only if the loss weights
  /// or ignores targets.
  Tensor weights{};
};

/// Options for evaluate().
struct EvaluateOptions {
  /// The number of rows in a batch.
  std::int64_t batch = 256;
  /// The options for compiling the model.
  CompileOptions compile{};
};

/// Runs the task on every row, in inference mode. It changes no parameter or state.
DODIFF_API Evaluation evaluate(const Task& task, const Dataset& data, const EvaluateOptions& options = {});

/// The results of one pass over the training data.
struct Epoch {
  /// The training loss over all rows. Each row's loss is taken from the step that trained on it.
  double loss = 0;
  /// The loss on the validation data, or NaN if there is none.
  double validation_loss = std::numeric_limits<double>::quiet_NaN();
  /// The accuracy on the validation data, or NaN if there is none or the task is not classification.
  double validation_accuracy = std::numeric_limits<double>::quiet_NaN();
  /// The duration of the epoch.
  double seconds = 0;
};

/// The reason why fit() returned.
enum class Ending : std::uint8_t {
  completed,            ///< All epochs ran.
  converged,            ///< L-BFGS reached a minimum.
  stopped_early,        ///< Early stopping ended the run.
  stopped_by_listener,  ///< A listener set Progress::stop.
  interrupted,          ///< SIGINT or SIGTERM arrived, and a checkpoint was saved.
  stalled,              ///< L-BFGS found no lower point, at a kink or at the edge of the loss's domain.
};

/// The record of a training run so far.
struct History {
  /// The finished epochs, including those before a resumed checkpoint.
  std::vector<Epoch> epochs{};
  /// The number of training steps.
  std::int64_t steps = 0;
  /// The reason why the run ended.
  Ending ending = Ending::completed;
  /// The profile of a training step, if FitOptions::profile is set.
  Profile profile{};
};

/// The information that a FitListener receives. With MPI, listeners run on every rank.
struct Progress {
  /// The run so far.
  const History& history;
  /// The loss of the step or epoch that has just ended. If all rows of a batch are ignored, its mean loss counts as 0.
  double loss = 0;
  /// The validation results. It is null, except after an epoch with validation.
  const Evaluation* validation = nullptr;
  /// Set this to true to end the run.
  bool stop = false;
};
/// A callback that fit() calls after a step or an epoch.
using FitListener = std::function<void(Progress&)>;

/// Stops training when the loss no longer improves. It monitors the validation loss, or the training loss if there is
/// no validation data.
struct EarlyStopping {
  /// Training stops after this many consecutive epochs without improvement. 0 disables early stopping.
  std::int64_t patience = 0;
  /// The amount by which the loss must fall to count as an improvement.
  double min_delta = 0;
  /// Restores the weights of the best epoch at the end.
  bool restore_best = true;
};

/// The checkpoint settings. fit() saves a checkpoint at the end of the run, and on SIGINT or SIGTERM. It also saves
/// after each epoch, as long as saving takes less than a tenth of the time. A checkpoint holds the values that the run
/// changes, and only a hash of the frozen weights.
struct Checkpoints {
  /// The folder for checkpoints, which is created if needed. An empty name disables checkpoints. Only one run at a time
  /// may use a folder.
  std::string folder{};
  /// Continues from the folder's checkpoint, if there is one. Throws if that checkpoint was trained with different
  /// data, or a different model, loss, seed, batch size or kind of optimiser. Without `resume`, an existing checkpoint
  /// is kept under another name.
  bool resume = false;
  /// The interval between extra saves within an epoch, in seconds.
  double every_seconds = 60;
  /// If this is positive, a checkpoint is also saved every `every_steps` steps.
  std::int64_t every_steps = 0;
  /// Extra facts about the run that must match when it is resumed, such as `{"columns", "width, height"}`.
  std::map<std::string, std::string> description{};
};

/// Options for fit().
struct FitOptions {
  /// The optimiser. L-BFGS uses all rows at once, runs in inference mode, and makes one iteration per epoch.
  std::variant<Optimizer, LBFGS> optimizer = Optimizer(Adam{});
  /// The total number of epochs, including those before a resumed checkpoint.
  std::int64_t epochs = 1;
  /// The batch size, summed over all ranks. The last batch of an epoch may be smaller.
  std::int64_t batch = 32;
  /// Shuffles the rows in each epoch.
  bool shuffle = true;
  /// The seed for shuffling. Together with the graph's seed, it also seeds dropout. A second fit() of the same graph
  /// uses new random numbers.
  std::uint64_t seed = 0;
  /// The parameters to train. The default is every floating-point parameter that the loss depends on.
  Variables parameters{};
  /// The data to evaluate after each epoch.
  Dataset validation{};
  /// The early stopping settings. It is off by default.
  EarlyStopping early_stopping{};
  /// The checkpoint settings. Checkpoints are off by default.
  Checkpoints checkpoints{};
  /// Prints a line for each epoch to standard error, and a progress bar if that is a terminal.
  bool progress = false;
  /// Called after each step.
  FitListener on_step{};
  /// Called after each epoch.
  FitListener on_epoch{};
  /// Profiles a few extra steps at the end, and then undoes their updates.
  bool profile = false;
  /// Enables data-parallel training. Every rank must pass the same model, data and options, and ends with the same
  /// weights.
  const Communicator* communicator = nullptr;
  /// The options for compiling the training step.
  CompileOptions compile{};
};

/// Trains the model, in training mode. The optimiser starts with new state, unless the run resumes from a checkpoint.
///
/// Throws if the loss or a weight becomes NaN or infinite. If the data is the cause, the message names the first bad
/// row. After any exception, the model has its values from the last successful step.
DODIFF_API History fit(const Task& task, const Dataset& data, const FitOptions& options = {});

}  // namespace dodiff
