#include "train/loop/early_stopping.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "base/message.hpp"

namespace dodiff::train {
namespace {

// Returns whether the epoch is the best so far. A loss that is not finite never is.
bool judge_epoch(const Epoch& epoch, const EarlyStopping& settings, RunState& state) {
  const double loss = std::isnan(epoch.validation_loss) ? epoch.loss : epoch.validation_loss;
  const bool is_best = std::isfinite(loss) && loss < state.best_loss - settings.min_delta;
  if (is_best) state.best_loss = loss;
  state.stale_epochs = is_best ? 0 : state.stale_epochs + 1;
  return is_best;
}

bool restores_best(const EarlyStopping& settings) { return settings.patience > 0 && settings.restore_best; }

}  // namespace

void watch_epoch(RunState& state, const EarlyStopping& settings, const StoredValues& model) {
  const bool is_best = judge_epoch(state.history.epochs.back(), settings, state);
  if (is_best && (restores_best(settings) || !state.best_values.empty())) state.best_values = model.read();
}

void resume_watching(RunState& state, const EarlyStopping& settings, const StoredValues& model) {
  if (!state.best_values.empty()) model.require_fit(state.best_values);
  const double kept_loss = std::exchange(state.best_loss, std::numeric_limits<double>::infinity());
  state.stale_epochs = 0;
  for (const Epoch& epoch : state.history.epochs | std::views::drop(state.first_watched)) {
    judge_epoch(epoch, settings, state);
  }
  if (state.best_loss != kept_loss) state.best_values.clear();
  if (!restores_best(settings) || !state.best_values.empty() || !std::isfinite(state.best_loss)) return;
  if (state.stale_epochs > 0 || state.rows_done > 0) {
    fail("it has not kept the weights of its best epoch, {}; resume it with the early stopping that it began with",
         std::ssize(state.history.epochs) - state.stale_epochs);
  }
  state.best_values = model.read();
}

}  // namespace dodiff::train
