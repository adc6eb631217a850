#include "train/checkpoint_folder.hpp"

#include <filesystem>

#include "formats/file.hpp"

namespace dodiff::train {

namespace fs = std::filesystem;

CheckpointFolder::CheckpointFolder(const Checkpoints& settings)
    : settings_(settings), path_(fs::path(settings.folder) / "checkpoint.safetensors") {
  std::error_code error;
  fs::create_directories(settings.folder, error);
  if (error) fail("{}: cannot make the folder: {}", settings.folder, error.message());
  remove_abandoned_writes(settings.folder);
  if (settings.resume || !fs::exists(path_, error)) return;
  fs::rename(path_, fs::path(settings.folder) / "previous.safetensors", error);
  if (error) fail("{}: cannot set it aside: {}", path_, error.message());
}

NamedTensors CheckpointFolder::load() const {
  std::error_code error;
  if (!fs::exists(path_, error) && !error) return {};
  NamedTensors state = load_safetensors(path_);
  if (state.empty()) fail("{}: it is not a checkpoint", path_);
  return state;
}

void CheckpointFolder::save(const NamedTensors& state) {
  const Clock::time_point start = Clock::now();
  save_safetensors(state, path_);
  save_seconds_ = seconds_since(start);
  saved_at_ = Clock::now();
}

bool CheckpointFolder::is_due(std::int64_t steps, bool ends_epoch) const {
  if (settings_.every_steps > 0 && steps % settings_.every_steps == 0) return true;
  const double seconds = seconds_since(saved_at_);
  return seconds >= settings_.every_seconds || (ends_epoch && seconds >= 9 * save_seconds_);
}

}  // namespace dodiff::train
