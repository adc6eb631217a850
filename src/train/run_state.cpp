#include "train/run_state.hpp"

#include "base/message.hpp"

namespace dodiff::train {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr std::string_view kBestPrefix = "best/";
constexpr std::int64_t kEpochFields = 4;

}  // namespace

NamedTensors RunState::to_tensors() const {
  std::vector<double> epochs;
  for (const Epoch& epoch : history.epochs) {
    epochs.insert(epochs.end(), {epoch.loss, epoch.validation_loss, epoch.validation_accuracy, epoch.seconds});
  }
  NamedTensors tensors{{"fit/version", Tensor::scalar(kVersion)},
                       {"fit/epochs", Tensor({std::ssize(history.epochs), kEpochFields}, epochs)},
                       {"fit/steps", Tensor::scalar(history.steps)},
                       {"fit/seed", Tensor::scalar(seed)},
                       {"fit/shuffles", Tensor::scalar(shuffles)},
                       {"fit/rows", Tensor::scalar(rows)},
                       {"fit/is_full_batch", Tensor::scalar(is_full_batch)},
                       {"fit/rows_done", Tensor::scalar(rows_done)},
                       {"fit/loss_sum", Tensor::scalar(loss_sum)},
                       {"fit/seconds", Tensor::scalar(seconds)},
                       {"fit/best_loss", Tensor::scalar(best_loss)},
                       {"fit/stale_epochs", Tensor::scalar(stale_epochs)}};
  for (const auto& [name, value] : best_values) tensors[std::string(kBestPrefix) + name] = value;
  return tensors;
}

void RunState::restore(const NamedTensors& tensors) {
  const auto field = [&](const std::string& name) {
    const auto found = tensors.find("fit/" + name);
    if (found == tensors.end()) fail("it is not a checkpoint: it has no \"fit/{}\"", name);
    return found->second;
  };
  const auto count = [&](const std::string& name) {
    const auto value = field(name).item<std::int64_t>();
    if (value < 0) fail("it is damaged: its {} is {}", name, value);
    return value;
  };
  if (count("version") != kVersion) fail("it has version {}, and this dodiff reads {}", count("version"), kVersion);
  if (field("is_full_batch").item<bool>() != is_full_batch) fail("it is of another optimiser");
  rows_done = count("rows_done");
  if (rows_done >= rows || (count("rows") != rows && (rows_done > 0 || is_full_batch))) {
    fail("it is of data with {} rows, but this has {}", count("rows"), rows);
  }
  seed = field("seed").item<std::uint64_t>();
  shuffles = field("shuffles").item<bool>();
  loss_sum = field("loss_sum").item<double>();
  seconds = field("seconds").item<double>();
  best_loss = field("best_loss").item<double>();
  stale_epochs = count("stale_epochs");
  history = {.steps = count("steps")};
  const std::vector<double> epochs = field("epochs").to_vector<double>();
  for (std::size_t at = 0; at + kEpochFields <= epochs.size(); at += kEpochFields) {
    history.epochs.push_back({epochs[at], epochs[at + 1], epochs[at + 2], epochs[at + 3]});
  }
  for (const auto& [name, value] : tensors) {
    if (name.starts_with(kBestPrefix)) best_values[name.substr(kBestPrefix.size())] = value;
  }
}

}  // namespace dodiff::train
