#include "dodiff/fit.hpp"

#include <cmath>
#include <utility>

#include "formats/file.hpp"
#include "graph/inference.hpp"
#include "train/checkpoint_folder.hpp"
#include "train/checks.hpp"
#include "train/clock.hpp"
#include "train/evaluator.hpp"
#include "train/interruption.hpp"
#include "train/learner.hpp"
#include "train/progress_bar.hpp"
#include "train/run_state.hpp"
#include "train/seeds.hpp"

namespace dodiff {
namespace train {
namespace {

const std::string kValuesPrefix = "values/";

void check(const Task& task, const Dataset& data, const FitOptions& options) {
  check_task(task);
  if (data.row_count() == 0) fail("the data has no rows");
  check_setting("epochs", static_cast<double>(options.epochs));
  check_count("batch", options.batch);
  check_setting("patience", static_cast<double>(options.early_stopping.patience));
  check_setting("min_delta", options.early_stopping.min_delta);
  if (options.checkpoints.resume && options.checkpoints.folder.empty()) fail("resuming needs a checkpoint folder");
}

class Run {
 public:
  Run(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : options_(options),
        peers_(peers),
        model_(task.loss.graph()),
        learner_(make_learner(task, data, options, peers)),
        state_{.seed = options.seed,
               .shuffles = options.shuffle,
               .rows = data.row_count(),
               .is_full_batch = std::holds_alternative<LBFGS>(options.optimizer)} {
    if (options.validation.row_count() > 0) evaluator_.emplace(task, options.compile);
    require_agreement();
    if (options.progress && peers.rank() == 0) bar_.emplace(options.epochs);
    if (!options.checkpoints.folder.empty()) {
      interruption_.emplace();
      if (peers.rank() == 0) folder_.emplace(options.checkpoints);
    }
    start();
    // Each rank has draws of its own.
    learner_->stored().shift_random_state(peers.rank(), 0);
  }

  History finish() {
    while (epochs_done() < options_.epochs && ending() == Ending::completed) run_epoch();
    state_.history.ending = ending();
    const NamedTensors last = checked_snapshot();
    if (!options_.checkpoints.folder.empty() && ending() != Ending::interrupted) prove(last);
    if (folder_) folder_->save(last);
    if (options_.profile && ending() != Ending::interrupted) {
      const Sizes rows = iota(batch_size(state_.rows));
      state_.history.profile = learner_->profile(rows);
      learner_->stored().write(last, kValuesPrefix);
    }
    learner_->stored().shift_random_state(-peers_.rank(), 0);
    if (options_.early_stopping.restore_best && !state_.best_values.empty() && ending() != Ending::interrupted) {
      model_.write(peers_.share(state_.best_values));
    }
    return state_.history;
  }

 private:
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
  }

  // From the checkpoint, or else from the values of rank 0.
  void start() {
    NamedTensors saved = folder_ && options_.checkpoints.resume ? folder_->load() : NamedTensors();
    const bool resumes = peers_.sum(saved.empty() ? 0 : 1) > 0;
    if (resumes || !peers_.alone()) {
      saved = peers_.share(resumes ? saved : snapshot());
      naming_file(resumes ? "the checkpoint in " + options_.checkpoints.folder : "the state of rank 0", [&] {
        state_.restore(saved);
        learner_->restore(saved);
        learner_->stored().write(saved, kValuesPrefix);
      });
    }
    if (!bar_ || !options_.checkpoints.resume) return;
    bar_->show_line(resumes ? message("resuming after {} epochs and {} steps", epochs_done(), state_.history.steps)
                            : message("{} has no checkpoint yet, so this is the start", options_.checkpoints.folder));
  }

  NamedTensors snapshot() const {
    NamedTensors tensors = state_.to_tensors();
    tensors.merge(learner_->state());
    tensors.merge(learner_->stored().read(kValuesPrefix));
    return tensors;
  }

  NamedTensors checked_snapshot() const {
    try {
      learner_->stored().require_finite();
    } catch (const Error& error) {
      diverge(message("{} after step {}", error.what(), state_.history.steps));
    }
    return snapshot();
  }

  // No further step will show that the last weights give a finite loss, so one is taken and undone. L-BFGS knows it.
  void prove(const NamedTensors& last) {
    if (state_.is_full_batch || state_.history.steps == 0) return;
    const std::optional<double> loss = learner_->step(iota(batch_size(state_.rows)));
    learner_->stored().write(last, kValuesPrefix);
    if (loss && !std::isfinite(*loss)) diverge(message("the loss is not finite after step {}", state_.history.steps));
  }

  [[noreturn]] void diverge(const std::string& symptom) const {
    fail("{}; lower the learning rate, or scale the data{}", symptom,
         folder_ ? message(". The last good checkpoint, if there was one, stays in {}", folder_->path()) : "");
  }

  // A row that would be left alone, where batch statistics need two, joins the batch before it.
  std::int64_t batch_size(std::int64_t rows_left) const {
    return state_.is_full_batch || rows_left - options_.batch < learner_->least_rows() ? rows_left : options_.batch;
  }

  void run_epoch() {
    const Sizes order = state_.shuffles && !state_.is_full_batch
                            ? shuffled_rows(state_.rows, mix_seed(state_.seed, epochs_done()))
                            : iota(state_.rows);
    const double earlier_seconds = state_.seconds;
    const Clock::time_point start = Clock::now();
    for (bool ends_epoch = false; !ends_epoch && ending() == Ending::completed;) {
      const std::int64_t count = batch_size(state_.rows - state_.rows_done);
      const std::optional<double> loss = learner_->step(std::span(order).subspan(state_.rows_done, count));
      if (!loss) {
        state_.history.ending = Ending::converged;
        return;
      }
      bool stops = note_step(*loss, count);
      state_.seconds = earlier_seconds + seconds_since(start);
      ends_epoch = state_.rows_done == state_.rows;
      if (ends_epoch && note_epoch()) stops = true;
      if (folder_ && folder_->is_due(state_.history.steps, ends_epoch)) unproven_ = checked_snapshot();
      agree_on_stopping(stops);
    }
  }

  // Each returns whether a listener wants to stop.
  bool note_step(double loss, std::int64_t rows) {
    ++state_.history.steps;
    if (!std::isfinite(loss)) {
      diverge(message("the loss is not finite ({}) at step {}, in epoch {}", std::isnan(loss) ? "NaN" : "infinity",
                      state_.history.steps, epochs_done() + 1));
    }
    if (!unproven_.empty()) folder_->save(std::exchange(unproven_, {}));
    state_.rows_done += rows;
    state_.loss_sum += loss * static_cast<double>(rows);
    const auto done = static_cast<double>(state_.rows_done);
    if (bar_) bar_->show_step(epochs_done() + 1, done / static_cast<double>(state_.rows), state_.loss_sum / done);
    return tell(options_.on_step, {.history = state_.history, .loss = loss});
  }

  bool note_epoch() {
    Epoch epoch{.loss = std::exchange(state_.loss_sum, 0) / static_cast<double>(std::exchange(state_.rows_done, 0)),
                .seconds = std::exchange(state_.seconds, 0)};
    std::optional<Evaluation> validation;
    if (evaluator_) {
      validation = (*evaluator_)(options_.validation, state_.is_full_batch ? state_.rows : options_.batch, peers_);
      epoch.validation_loss = validation->loss;
      if (validation->classification) epoch.validation_accuracy = validation->classification->accuracy;
      if (!std::isfinite(validation->loss)) {
        diverge(message("the validation loss is not finite after epoch {}", epochs_done() + 1));
      }
    }
    state_.history.epochs.push_back(epoch);
    watch(validation ? validation->loss : epoch.loss);
    if (bar_) bar_->show_epoch(epochs_done(), epoch);
    return tell(options_.on_epoch,
                {.history = state_.history, .loss = epoch.loss, .validation = validation ? &*validation : nullptr});
  }

  void watch(double loss) {
    const EarlyStopping& stopping = options_.early_stopping;
    if (stopping.patience == 0) return;
    ++state_.stale_epochs;
    if (loss >= state_.best_loss - stopping.min_delta) return;
    state_.best_loss = loss;
    state_.stale_epochs = 0;
    if (stopping.restore_best) state_.best_values = model_.read();
  }

  static bool tell(const FitListener& listener, Progress progress) {
    if (listener) listener(progress);
    return progress.stop;
  }

  void agree_on_stopping(bool listener_stops) {
    // One interruption outweighs the listeners of all ranks.
    const double interrupt = peers_.size() + 1;
    const bool is_interrupted = interruption_ && Interruption::is_requested();
    const double votes = peers_.sum(is_interrupted ? interrupt : listener_stops ? 1 : 0);
    if (votes > 0) state_.history.ending = votes >= interrupt ? Ending::interrupted : Ending::stopped_by_listener;
  }

  const FitOptions& options_;
  const Peers& peers_;
  StoredValues model_;
  std::unique_ptr<Learner> learner_;
  RunState state_;
  std::optional<Evaluator> evaluator_;
  std::optional<Interruption> interruption_;
  // Only on rank 0.
  std::optional<ProgressBar> bar_;
  std::optional<CheckpointFolder> folder_;
  // A checkpoint that is saved once the next step has shown that its weights give a finite loss.
  NamedTensors unproven_;
};

}  // namespace
}  // namespace train

History fit(const Task& task, const Dataset& data, const FitOptions& options) {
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
