#include "train.hpp"

#include <fmt/core.h>

#include <cmath>
#include <csignal>
#include <dodiff/by_name.hpp>
#include <dodiff/error.hpp>
#include <dodiff/interchange.hpp>
#include <dodiff/modes.hpp>
#include <dodiff/pictures.hpp>
#include <filesystem>
#include <optional>

#include "graphviz.hpp"
#include "images/folder.hpp"
#include "images/image_problem.hpp"
#include "paths.hpp"
#include "platform/interruption.hpp"
#include "platform/paths.hpp"
#include "platform/standard_path.hpp"
#include "problem.hpp"
#include "ranks.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

namespace fs = std::filesystem;

Attributes optimizer_settings(const TrainCommand& command) {
  Attributes settings;
  if (command.lr && command.optimizer != "lbfgs") settings.emplace("lr", *command.lr);
  if (command.weight_decay) settings.emplace("weight_decay", *command.weight_decay);
  if (command.momentum != 0) settings.emplace("momentum", command.momentum);
  if (!std::isinf(command.clip_norm)) settings.emplace("clip_norm", command.clip_norm);
  return settings;
}

// Before the training, not after it.
void check_destination(const std::string& path, const TrainCommand& command) {
  refuse_to_overwrite(path, command.data.path, "the data");
  refuse_to_overwrite_weights(path, command.model);
  const std::string& checkpoints = command.fit.checkpoints.folder;
  if (!checkpoints.empty()) {
    refuse_to_overwrite(path, checkpoints, "the checkpoint's folder");
    refuse_to_overwrite(path, platform::path_inside(checkpoints, "checkpoint.safetensors"), "the checkpoint");
  }
  const platform::FileKind kind = platform::kind_of(path);
  if (kind == platform::FileKind::folder) throw Error(path + ": it is a folder, not a file");
  // A pipe or a device is written to. A file is replaced, which takes its folder.
  if (kind == platform::FileKind::stream) return;
  const auto absolute = [](const std::string& name) {
    std::error_code ignored;
    return fs::absolute(platform::to_path(name), ignored);
  };
  const std::string folder = platform::to_text(absolute(platform::resolved_path(path)).parent_path() / "");
  // The checkpoints' folder and those above it are made first.
  if (!checkpoints.empty() && platform::to_text(absolute(checkpoints) / "").starts_with(folder)) return;
  if (const std::error_code error = platform::check_writable(folder)) {
    throw Error(fmt::format("{}: cannot write it: {}", path, error.message()));
  }
}

// The result may replace the model that it was trained from, which it holds in full. Nothing else may be replaced.
void check_destinations(const TrainCommand& command) {
  check_destination(command.output_file, command);
  refuse_other_formats(command.output_file);
  if (command.report.empty()) return;
  check_destination(command.report, command);
  for (const std::string& path : {command.model, command.output_file}) {
    refuse_to_overwrite(command.report, path, "a model");
  }
}

// Whether ONNX can express a model does not depend on its weights.
void check_export(const Graph& model, const std::string& path) try {
  if (has_ending(path, {".onnx"})) check_onnx_export(model);
} catch (const Error& error) {
  throw Error(fmt::format("{}: {}", path, error.what()), error.kind());
}

void print_metrics(std::string_view title, std::int64_t rows, const Evaluation& evaluation) {
  print_result("{} ({} rows): loss {:.6g}", title, rows, evaluation.loss);
  if (const auto& metrics = evaluation.classification) {
    print_result(", accuracy {:.4f}, F1 {:.4f}, ROC AUC {:.4f}", metrics->accuracy, metrics->mean.f1,
                 metrics->mean.roc_auc);
  }
  if (const auto& metrics = evaluation.regression) {
    print_result(", MSE {:.6g}, MAE {:.6g}, R2 {:.4f}", metrics->mse, metrics->mae, metrics->r2);
  }
  print_result("\n");
}

void write_results(const TrainCommand& command, const Graph& model, const Problem& problem, const History& history,
                   const CompileOptions& options) {
  if (history.ending == Ending::converged || history.ending == Ending::stopped_early) {
    print_note("{} after {} epochs", history.ending == Ending::converged ? "converged" : "stopped early",
               history.epochs.size());
  }
  if (history.ending == Ending::stalled)
    print_note("stalled after {} epochs: no step lowers the loss", history.epochs.size());
  const bool validates = problem.validation.row_count() > 0;
  const std::int64_t batch = problem.evaluation_batch;
  Evaluation evaluation = evaluate(problem.task, problem.training, {.batch = batch, .compile = options});
  if (!std::isfinite(evaluation.loss)) {
    throw Error("the loss is not finite after the last step; lower the learning rate, or scale the data");
  }
  problem.store_in(model);
  save(model, command.output_file);
  print_metrics("training", problem.training.row_count(), evaluation);
  if (validates) {
    evaluation = evaluate(problem.task, problem.validation, {.batch = batch, .compile = options});
    print_metrics("validation", problem.validation.row_count(), evaluation);
  }
  if (command.report.empty()) return;

  Report report{
      .title = fmt::format("{} on {}", platform::file_name(command.model), platform::file_name(command.data.path)),
      .history = history,
      .evaluation = evaluation,
      .evaluated_on = validates ? "validation data" : "training data",
      .classes = problem.classes,
      .graph = model};
  try {
    report.graph_svg = to_svg(to_dot(model));
  } catch (const Error& error) {
    print_note("the report has no picture of the graph: {}", error.what());
  }
  save_html(report, command.report);
}

// A run that was cut short replaces nothing, not even the result of an earlier one that was.
void save_unfinished(const Graph& model, const std::string& destination) {
  const std::string extension = platform::to_text(platform::to_path(destination).extension());
  const std::string stem = destination.substr(0, destination.size() - extension.size());
  std::string path;
  std::error_code error;
  for (int number = 1; number == 1 || fs::exists(fs::symlink_status(platform::to_path(path), error)); ++number) {
    path = fmt::format("{}.interrupted{}{}", stem, number == 1 ? "" : fmt::format("-{}", number), extension);
  }
  save(model, path);
  print_note("interrupted; the model as trained so far is saved in {}", path);
}

// Returns whether it was interrupted.
bool train(const TrainCommand& command, const Ranks& ranks) {
  FitOptions options = command.fit;
  options.optimizer = optimizer_named(command.optimizer, optimizer_settings(command));
  if (command.optimizer == "lbfgs" && command.lr && ranks.is_first()) {
    print_note("lbfgs finds its own steps, so --lr has no effect");
  }
  options.progress = true;
  options.profile = !command.report.empty();
  options.communicator = ranks.communicator();
  options.compile.threads = ranks.threads(options.compile.threads);
  if (ranks.is_first()) check_destinations(command);

  const Graph model = load(command.model, {.lift_batch = true});
  reset_modes(model);
  const Problem problem = command.has_images()
                              ? image_problem(model, command, options.compile.threads, !ranks.is_first())
                              : table_problem(model, command, !ranks.is_first());
  if (ranks.is_first()) check_export(model, command.output_file);
  options.validation = problem.validation;
  options.checkpoints.description = problem.description;
  // Without a checkpoint, `fit` leaves the signals alone. A listener then ends the run after the step under way.
  std::optional<platform::Interruption> interruption;
  if (options.checkpoints.folder.empty() && platform::kind_of(command.output_file) != platform::FileKind::stream) {
    interruption.emplace();
    options.on_step = [](Progress& progress) { progress.stop = platform::Interruption::is_requested(); };
  }
  const History history = fit(problem.task, problem.training, options);
  const bool is_cut_short =
      history.ending == Ending::stopped_by_listener && std::ssize(history.epochs) < options.epochs;
  const bool is_interrupted = is_cut_short || history.ending == Ending::interrupted;
  if (!ranks.is_first()) return is_interrupted;
  if (is_cut_short) {
    problem.store_in(model);
    save_unfinished(model, command.output_file);
  } else if (is_interrupted) {
    print_note("interrupted; the checkpoint is saved in {}, and --resume goes on from it", options.checkpoints.folder);
  } else {
    write_results(command, model, problem, history, options.compile);
  }
  return is_interrupted;
}

}  // namespace

// With no label, a misspelt folder is reported as one.
bool TrainCommand::has_images() const {
  return is_images(data.path) || (data.selection.labels.empty() && loss.empty() && is_missing_folder(data.path));
}

std::optional<std::string> TrainCommand::conflict() const {
  if (auto cause = images.conflict(data, has_images())) return cause;
  if (has_images()) {
    if (!classifies()) return "images are trained on their classes, with --loss cross_entropy";
    if (optimizer == "lbfgs" && !images.augment.empty()) return "lbfgs takes no --augment";
  } else if (data.selection.labels.empty() || loss.empty()) {
    return fmt::format("{} is required, unless --data is a folder of images",
                       data.selection.labels.empty() ? "--label" : "--loss");
  }
  if (momentum != 0 && optimizer != "sgd" && optimizer != "rmsprop") return "--momentum is for sgd and rmsprop";
  if (optimizer == "lbfgs" && (weight_decay || std::isfinite(clip_norm))) {
    return "lbfgs takes no --weight-decay or --clip-norm";
  }
  return std::nullopt;
}

void TrainCommand::operator()() const {
  const Ranks ranks;
  bool interrupted = false;
  if (!ranks.all_succeed([&] { interrupted = train(*this, ranks); })) throw Exit(1);
  if (interrupted) throw Exit(128 + SIGINT);
}

}  // namespace dodiff::tools
