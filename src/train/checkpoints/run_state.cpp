#include "train/checkpoints/run_state.hpp"

#include "base/message.hpp"

namespace dodiff::train {
namespace {

constexpr std::int64_t kEpochFields = 4;

const Tensor& field_of(const NamedTensors& tensors, const std::string& name) {
  const auto found = tensors.find("fit/" + name);
  if (found == tensors.end()) fail(ErrorKind::file, "it is not a checkpoint: it has no \"fit/{}\"", name);
  return found->second;
}

}  // namespace

std::int64_t checkpoint_version(const NamedTensors& tensors) {
  const auto version = field_of(tensors, "version").item<std::int64_t>();
  if (version < 1 || version > kCheckpointVersion) {
    fail(ErrorKind::file, "it has version {}, and this dodiff reads 1 to {}", version, kCheckpointVersion);
  }
  return version;
}

void RunState::arrange_tally(Sizes order) {
  if (tally_order.size() == tally.size() && order.size() == tally.size()) {
    const Tally saved = tally;
    for (std::size_t at = 0; at < saved.size(); ++at) {
      tally[static_cast<std::size_t>(order[at])] = saved[static_cast<std::size_t>(tally_order[at])];
    }
  }
  tally_order = std::move(order);
}

NamedTensors RunState::to_tensors() const {
  std::vector<double> epochs;
  for (const Epoch& epoch : history.epochs) {
    epochs.insert(epochs.end(), {epoch.loss, epoch.validation_loss, epoch.validation_accuracy, epoch.seconds});
  }
  NamedTensors tensors{{"fit/version", Tensor::scalar(kCheckpointVersion)},
                       {"fit/epochs", Tensor({std::ssize(history.epochs), kEpochFields}, epochs)},
                       {"fit/steps", Tensor::scalar(history.steps)},
                       {"fit/seed", Tensor::scalar(seed)},
                       {"fit/earlier_epochs", Tensor::scalar(earlier_epochs)},
                       {"fit/shuffles", Tensor::scalar(shuffles)},
                       {"fit/rows", Tensor::scalar(rows)},
                       {"fit/is_full_batch", Tensor::scalar(is_full_batch)},
                       {"fit/graph_seed", Tensor::scalar(graph_seed)},
                       {"fit/rows_done", Tensor::scalar(rows_done)},
                       {"fit/loss_sum", Tensor::scalar(loss_sum)},
                       {"fit/tally", Tensor({std::ssize(tally)}, tally)},
                       {"fit/seconds", Tensor::scalar(seconds)},
                       {"fit/first_watched", Tensor::scalar(first_watched)},
                       {"fit/best_loss", Tensor::scalar(best_loss)},
                       {"fit/stale_epochs", Tensor::scalar(stale_epochs)}};
  if (!tally.empty()) tensors["fit/tally_order"] = Tensor({std::ssize(tally_order)}, tally_order);
  for (const auto& [name, value] : best_values) tensors[kBestPrefix + name] = value;
  return tensors;
}

RunState RunState::from_tensors(const NamedTensors& tensors) {
  const auto field = [&](const std::string& name) { return field_of(tensors, name); };
  const auto count = [&](const std::string& name) {
    // Counting on from any of them cannot overflow.
    constexpr std::int64_t kLargest = std::int64_t{1} << 60;
    const auto value = field(name).item<std::int64_t>();
    if (value < 0 || value > kLargest) fail(ErrorKind::file, "it is damaged: its {} is {}", name, value);
    return value;
  };
  const std::int64_t version = checkpoint_version(tensors);
  RunState state{.history = {.steps = count("steps")},
                 .seed = field("seed").item<std::uint64_t>(),
                 .shuffles = field("shuffles").item<bool>(),
                 .rows = count("rows"),
                 .is_full_batch = field("is_full_batch").item<bool>(),
                 .rows_done = count("rows_done"),
                 .loss_sum = field("loss_sum").item<double>(),
                 .seconds = field("seconds").item<double>(),
                 .best_loss = field("best_loss").item<double>(),
                 .stale_epochs = count("stale_epochs")};
  if (state.rows_done >= state.rows) {
    fail(ErrorKind::file, "it is damaged: it has done {} of {} rows", state.rows_done, state.rows);
  }
  if (version > 1) {
    state.earlier_epochs = count("earlier_epochs");
    state.graph_seed = field("graph_seed").item<std::uint64_t>();
    state.tally = field("tally").to_vector<double>();
    state.first_watched = count("first_watched");
  }
  if (tensors.contains("fit/tally_order")) state.tally_order = field("tally_order").to_vector<std::int64_t>();
  for (const std::int64_t index : state.tally_order) {
    if (index < 0 || index >= std::ssize(state.tally))
      fail(ErrorKind::file, "it is damaged: its tally_order has the index {}", index);
  }
  const std::vector<double> epochs = field("epochs").to_vector<double>();
  for (std::size_t at = 0; at + kEpochFields <= epochs.size(); at += kEpochFields) {
    state.history.epochs.push_back({epochs[at], epochs[at + 1], epochs[at + 2], epochs[at + 3]});
  }
  for (const auto& [name, value] : tensors) {
    if (name.starts_with(kBestPrefix)) state.best_values[name.substr(kBestPrefix.size())] = value;
  }
  return state;
}

}  // namespace dodiff::train
