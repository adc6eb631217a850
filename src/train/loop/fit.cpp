#include "dodiff/fit.hpp"

#include <charconv>
#include <cmath>
#include <utility>

#include "formats/file/file.hpp"
#include "graph/inference.hpp"
#include "platform/interruption.hpp"
#include "solvers/support/checks.hpp"
#include "train/checkpoints/checkpoint_folder.hpp"
#include "train/checkpoints/fingerprint.hpp"
#include "train/checkpoints/provenance.hpp"
#include "train/clock.hpp"
#include "train/learners/full_batch_learner.hpp"
#include "train/learners/learner.hpp"
#include "train/loop/bad_rows.hpp"
#include "train/loop/early_stopping.hpp"
#include "train/loop/evaluator.hpp"
#include "train/report/progress_bar.hpp"
#include "train/seeds.hpp"

namespace dodiff {
namespace train {
namespace {

// The key, in a graph's metadata, of the number of epochs that `fit` has begun on it.
const std::string kEpochsTrained = "epochs_trained";

void check(const Task& task, const Dataset& data, const FitOptions& options) {
  check_task(task);
  if (data.row_count() == 0) fail("the data has no rows");
  check_setting("epochs", static_cast<double>(options.epochs));
  check_count("batch", options.batch);
  check_setting("patience", static_cast<double>(options.early_stopping.patience));
  check_setting("min_delta", options.early_stopping.min_delta);
  if (options.checkpoints.resume && options.checkpoints.folder.empty()) fail("resuming needs a checkpoint folder");
}

std::int64_t epochs_trained(const Graph& graph) {
  const Metadata metadata = graph.metadata();
  const auto found = metadata.find(kEpochsTrained);
  const std::string* text = found == metadata.end() ? nullptr : std::get_if<std::string>(&found->second);
  std::uint32_t count = 0;
  if (text != nullptr) std::from_chars(text->data(), text->data() + text->size(), count);
  return count;
}

class Run {
 public:
  Run(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : task_(task),
        data_(data),
        options_(options),
        peers_(peers),
        learner_(std::holds_alternative<LBFGS>(options.optimizer) ? make_full_batch_learner(task, data, options, peers)
                                                                  : make_minibatch_learner(task, data, options, peers)),
        state_{.seed = options.seed,
               .earlier_epochs = epochs_trained(task.loss.graph()),
               .shuffles = options.shuffle,
               .rows = data.row_count(),
               .is_full_batch = std::holds_alternative<LBFGS>(options.optimizer),
               .graph_seed = stored().random_words().seed} {
    if (options.validation.row_count() > 0) evaluator_.emplace(task, options.compile);
    require_agreement();
    if (options.progress && peers.rank() == 0) bar_.emplace(options.epochs);
    if (!options.checkpoints.folder.empty()) {
      interruption_.emplace();
      if (peers.rank() == 0) {
        provenance_.emplace(task, data, options, *learner_);
        folder_.emplace(options.checkpoints);
      }
    }
    all_or_nothing([&] { start(); });
  }

  History finish() {
    try {
      while (epochs_done() < options_.epochs && ending() == Ending::completed) run_epoch();
      conclude();
    } catch (...) {
      leave_graph();
      throw;
    }
    leave_graph();
    return state_.history;
  }

 private:
  using Rows = std::span<const std::int64_t>;

  const StoredValues& model() const { return learner_->model(); }
  const StoredValues& stored() const { return learner_->stored(); }
  std::int64_t epochs_done() const { return std::ssize(state_.history.epochs); }

  Ending ending() const {
    const std::int64_t patience = options_.early_stopping.patience;
    return patience > 0 && state_.stale_epochs >= patience ? Ending::stopped_early : state_.history.ending;
  }

  // Ranks that differ in these would wait for each other for ever.
  void require_agreement() const {
    if (peers_.alone()) return;
    const EarlyStopping& stopping = options_.early_stopping;
    const Tensor own({7}, Sizes{state_.rows, options_.validation.row_count(), options_.batch, options_.epochs,
                                stopping.patience, stopping.restore_best ? 1 : 0, state_.is_full_batch ? 1 : 0});
    if (!identical(peers_.share({{"", own}}).at(""), own)) {
      fail("its data, of {} rows, or its options are not those of rank 0", state_.rows);
    }
    // Each rank takes only its part of a batch, so the rows of ranks that have different data would go unused.
    const std::string rows = data_.is_in_memory() ? fingerprint(data_) : "";
    const NamedTensors first = peers_.share({{rows, Tensor::scalar(true)}});
    if (!rows.empty() && !first.contains("") && !first.contains(rows)) {
      fail("its data has other values than that of rank 0; give every rank all the rows");
    }
  }

  // Holding the model's tensors copies nothing: a step then writes to spare ones, and the two sets take turns.
  template <class Action>
  void all_or_nothing(const Action& action) {
    model().hold(held_);
    try {
      action();
    } catch (...) {
      model().put_back(held_);
      throw;
    }
  }

  // Starts from the checkpoint, or else from the values of rank 0.
  void start() {
    NamedTensors saved = folder_ && options_.checkpoints.resume ? folder_->load() : NamedTensors();
    const std::string checkpoint = "the checkpoint in " + options_.checkpoints.folder;
    if (!saved.empty()) saved = naming_file(checkpoint, [&] { return provenance_->admit(std::move(saved)); });
    const bool resumes = peers_.sum(saved.empty() ? 0 : 1) > 0;
    if (!resumes) {
      // A random state that lives only for this run has no count of the earlier runs' draws.
      const auto skipped = model().has_random_state() ? 0 : static_cast<std::uint64_t>(state_.earlier_epochs) << 32U;
      shift_random_state(options_.seed, skipped);
    }
    if (resumes || !peers_.alone()) {
      saved = peers_.share(resumes ? saved : snapshot());
      naming_file(resumes ? checkpoint : "the state of rank 0", [&] {
        state_ = RunState::from_tensors(saved);
        learner_->restore(saved);
        stored().write(saved, kValuesPrefix);
        resume_watching(state_, options_.early_stopping, model());
        if (!has_tally()) state_.tally.clear();
      });
    }
    if (const LossFormula* formula = learner_->formula()) state_.arrange_tally(formula->tally_order());
    // Each rank has draws of its own, from a seed that a user would not pick for another run.
    shift_random_state(0x9e3779b97f4a7c15U * static_cast<std::uint64_t>(peers_.rank()), 0);

    if (!bar_ || !folder_) return;
    if (resumes) {
      bar_->show_line(message("resuming after {} epochs and {} steps", epochs_done(), state_.history.steps));
    } else if (options_.checkpoints.resume) {
      bar_->show_line(message("{} has no checkpoint yet, so this is the start", options_.checkpoints.folder));
    } else if (!folder_->earlier_path().empty()) {
      bar_->show_line(message("not resuming; the earlier checkpoint is now {}", folder_->earlier_path()));
    }
  }

  void shift_random_state(std::uint64_t seeds, std::uint64_t runs) const {
    const RandomWords words = stored().random_words();
    stored().set_random_words({.seed = words.seed + seeds, .runs = words.runs + runs});
  }

  void conclude() {
    state_.history.ending = ending();
    const bool is_interrupted = ending() == Ending::interrupted;
    const NamedTensors last = checked_snapshot();
    const Sizes first_rows = iota(batch_size(state_.rows));
    // No further step will show that the last weights give a finite loss, so one is taken and undone. L-BFGS knows it.
    if (!options_.checkpoints.folder.empty() && !is_interrupted && !state_.is_full_batch && state_.history.steps > 0) {
      const std::optional<StepResult> proof = learner_->step(first_rows, Window::continues);
      stored().write(last, kValuesPrefix);
      if (proof && !std::isfinite(proof->loss)) {
        diverge(message("the loss is not finite after step {}", state_.history.steps), blame_training(first_rows));
      }
    }
    if (folder_) folder_->save(provenance_->checkpoint_of(last));
    if (is_interrupted) return;
    if (options_.profile) {
      all_or_nothing([&] { state_.history.profile = learner_->profile(first_rows); });
      stored().write(last, kValuesPrefix);
    }
    // The checkpoint keeps the window open, so that a resumed run can fill it.
    if (!rows_at_stop_.empty()) {
      all_or_nothing([&] {
        learner_->close_window(rows_at_stop_);
        require_finite(model());
      });
    }
    const EarlyStopping& stopping = options_.early_stopping;
    if (stopping.patience > 0 && stopping.restore_best && !state_.best_values.empty()) {
      const RandomWords words = stored().random_words();
      model().write(peers_.share(state_.best_values));
      stored().set_random_words(words);
    }
  }

  // The graph keeps its own seed, and the counts by which a later run goes on to new draws and a new order.
  void leave_graph() const {
    stored().set_random_words({.seed = state_.graph_seed, .runs = stored().random_words().runs});
    if (state_.history.steps == 0) return;
    model().note_trained(learner_->updated());
    const Graph graph = task_.loss.graph();
    Metadata metadata = graph.metadata();
    metadata[kEpochsTrained] = std::to_string(state_.earlier_epochs + epochs_done() + (state_.rows_done > 0 ? 1 : 0));
    graph.set_metadata(std::move(metadata));
  }

  NamedTensors snapshot() const {
    NamedTensors tensors = state_.to_tensors();
    tensors.merge(learner_->state());
    tensors.merge(stored().read(kValuesPrefix));
    return tensors;
  }

  NamedTensors checked_snapshot() const {
    require_finite(stored());
    NamedTensors tensors = snapshot();
    if (provenance_) provenance_->add_probe(tensors);
    return tensors;
  }

  void require_finite(const StoredValues& values) const {
    if (const auto name = values.first_not_finite()) {
      diverge(message("\"{}\" is not finite after step {}", *name, state_.history.steps));
    }
  }

  [[noreturn]] void diverge(const std::string& symptom, const std::string& cause = {}) const {
    fail(ErrorKind::numerical, "{}; {}{}", symptom,
         cause.empty() ? "lower the learning rate, or scale the data" : cause,
         folder_ ? message(". The last good checkpoint, if there was one, stays in {}", folder_->path()) : "");
  }

  std::string blame_training(Rows rows) const {
    Variables parameters = task_.loss.graph().parameters();
    std::erase_if(parameters,
                  [&](const Variable& parameter) { return !learner_->updated().contains(parameter.name()); });
    return name_bad_row(task_, {data_, "data", rows, std::ssize(rows), parameters, source_epoch_, source_seed_},
                        options_.compile);
  }

  std::string blame_validation() const {
    const Sizes rows = iota(options_.validation.row_count());
    return name_bad_row(
        task_,
        {options_.validation, "validation data", rows, std::min<std::int64_t>(options_.batch, std::ssize(rows)), {}},
        options_.compile);
  }

  // A row that would be left alone, where batch statistics need two, joins the batch before it.
  std::int64_t batch_size(std::int64_t rows_left) const {
    return state_.is_full_batch || rows_left - options_.batch < learner_->least_rows() ? rows_left : options_.batch;
  }

  // The source's seed differs from the one that shuffles, and like it, from those of the graph's earlier runs.
  void tell_source_of(std::int64_t epoch) {
    if (state_.is_full_batch) return;
    source_epoch_ = epoch;
    source_seed_ = mix_seed(~state_.seed, state_.earlier_epochs + epoch);
    learner_->set_epoch(source_epoch_, source_seed_);
  }

  void run_epoch() {
    tell_source_of(epochs_done());
    const Sizes order = state_.shuffles && !state_.is_full_batch
                            ? shuffled_rows(state_.rows, mix_seed(state_.seed, state_.earlier_epochs + epochs_done()))
                            : iota(state_.rows);
    const double earlier_seconds = state_.seconds;
    const Clock::time_point start = Clock::now();
    for (bool ends_epoch = false; !ends_epoch && ending() == Ending::completed;) {
      const std::int64_t count = batch_size(state_.rows - state_.rows_done);
      ends_epoch = state_.rows_done + count == state_.rows;
      const Rows rows = std::span(order).subspan(state_.rows_done, count);
      const std::optional<double> loss = take_step(rows, ends_epoch);
      if (!loss) {
        state_.history.ending = learner_->has_converged() ? Ending::converged : Ending::stalled;
        return;
      }
      bool stops = note_step(*loss, count);
      state_.seconds = earlier_seconds + seconds_since(start);
      if (ends_epoch && note_epoch()) stops = true;
      if (folder_ && folder_->is_due(state_.history.steps, ends_epoch)) unproven_ = checked_snapshot();
      agree_on_stopping(stops);
      if (!ends_epoch && ending() != Ending::completed) rows_at_stop_.assign(rows.begin(), rows.end());
    }
  }

  // Returns the loss, or nothing once the learner has converged. A step that fails is undone.
  std::optional<double> take_step(Rows rows, bool ends_epoch) {
    std::optional<StepResult> step;
    const auto blame = [&] { return blame_training(rows); };
    blaming(
        [&] { all_or_nothing([&] { step = learner_->step(rows, ends_epoch ? Window::ends : Window::continues); }); },
        blame);
    if (!step) return {};
    if (std::isfinite(step->loss) && std::isfinite(step->checksum)) return step->loss;

    const std::int64_t number = state_.history.steps + 1;
    std::string symptom = message("the loss is not finite ({}) at step {}, in epoch {}",
                                  std::isnan(step->loss) ? "NaN" : "infinity", number, epochs_done() + 1);
    if (std::isfinite(step->loss)) {
      const std::optional<std::string> name = stored().first_not_finite();
      // Finite values can have a sum that is not.
      if (!name) return step->loss;
      symptom = message("\"{}\" is not finite after step {}, which is undone", *name, number);
    }
    model().put_back(held_);
    diverge(symptom, blame());
  }

  // A run that resumed within an epoch, from a checkpoint that has no tally, has none until the next epoch.
  bool has_tally() const {
    const LossFormula* formula = learner_->formula();
    return formula != nullptr && (state_.rows_done == 0 || state_.tally.size() == formula->tally_size());
  }

  // Each returns whether a listener wants to stop.
  bool note_step(double loss, std::int64_t rows) {
    ++state_.history.steps;
    if (has_tally()) learner_->formula()->add(state_.tally, learner_->tally());
    state_.rows_done += rows;
    state_.loss_sum += loss * static_cast<double>(rows);
    if (!unproven_.empty()) folder_->save(provenance_->checkpoint_of(std::exchange(unproven_, {})));
    const auto done = static_cast<double>(state_.rows_done);
    if (bar_) bar_->show_step(epochs_done() + 1, done / static_cast<double>(state_.rows), state_.loss_sum / done);
    return tell(options_.on_step, {.history = state_.history, .loss = loss});
  }

  bool note_epoch() {
    Epoch epoch{.loss = has_tally() ? learner_->formula()->loss(state_.tally)
                                    : state_.loss_sum / static_cast<double>(state_.rows),
                .seconds = state_.seconds};
    if (std::isnan(epoch.loss)) {
      diverge(message("the loss of epoch {} is NaN", epochs_done() + 1), "every row is ignored or has weight 0");
    }
    std::optional<Evaluation> validation;
    if (evaluator_) {
      const std::int64_t batch = state_.is_full_batch ? state_.rows : options_.batch;
      blaming([&] { validation = (*evaluator_)(options_.validation, batch, peers_); },
              [&] { return blame_validation(); });
      epoch.validation_loss = validation->loss;
      if (validation->classification) epoch.validation_accuracy = validation->classification->accuracy;
      if (!std::isfinite(validation->loss)) {
        diverge(message("the validation loss is not finite after epoch {}", epochs_done() + 1), blame_validation());
      }
    }
    state_.history.epochs.push_back(epoch);
    state_.rows_done = 0;
    state_.loss_sum = state_.seconds = 0;
    state_.tally.clear();
    watch_epoch(state_, options_.early_stopping, model());
    if (bar_) bar_->show_epoch(epochs_done(), epoch);
    return tell(options_.on_epoch,
                {.history = state_.history, .loss = epoch.loss, .validation = validation ? &*validation : nullptr});
  }

  static bool tell(const FitListener& listener, Progress progress) {
    if (listener) listener(progress);
    return progress.stop;
  }

  void agree_on_stopping(bool listener_stops) {
    // One interruption outweighs the listeners of all ranks.
    const double interrupt = peers_.size() + 1;
    const bool is_interrupted = interruption_ && platform::Interruption::is_requested();
    const double votes = peers_.sum(is_interrupted ? interrupt : listener_stops ? 1 : 0);
    if (votes > 0) state_.history.ending = votes >= interrupt ? Ending::interrupted : Ending::stopped_by_listener;
  }

  const Task& task_;
  const Dataset& data_;
  const FitOptions& options_;
  const Peers& peers_;
  std::unique_ptr<Learner> learner_;
  RunState state_;
  std::optional<Evaluator> evaluator_;
  std::optional<platform::Interruption> interruption_;
  // The model's values before the step under way.
  std::vector<Tensor> held_;
  // What the data's source was last told.
  std::int64_t source_epoch_ = 0;
  std::uint64_t source_seed_ = 0;
  // The last batch of a run that stopped within an epoch.
  Sizes rows_at_stop_;
  // Only on rank 0.
  std::optional<ProgressBar> bar_;
  std::optional<Provenance> provenance_;
  std::optional<CheckpointFolder> folder_;
  // A checkpoint that is saved once the next step has shown that its weights give a finite loss.
  NamedTensors unproven_;
};

}  // namespace
}  // namespace train

History fit(const Task& task, const Dataset& data, const FitOptions& options) {
  if (options.communicator != nullptr && !options.communicator->allows_threads() && options.compile.threads != 1) {
    FitOptions serial = options;
    serial.compile.threads = 1;
    return fit(task, data, serial);
  }
  const train::Peers peers(options.communicator);
  History history;
  peers.together([&] {
    try {
      train::check(task, data, options);
    } catch (const Error&) {
      rethrow_within("fit");
    }
    history = train::Run(task, data, options, peers).finish();
  });
  return history;
}

}  // namespace dodiff
