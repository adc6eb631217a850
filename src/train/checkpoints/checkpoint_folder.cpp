#include "train/checkpoints/checkpoint_folder.hpp"

#include <filesystem>

#include "formats/file/file.hpp"
#include "platform/paths.hpp"
#include "platform/standard_path.hpp"

namespace dodiff::train {
namespace {

platform::FolderClaim make_and_claim(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(platform::to_path(folder), error);
  if (error) fail(ErrorKind::file, "{}: cannot make the folder: {}", folder, error.message());
  return platform::FolderClaim(folder);
}

bool is_taken(const std::string& path) { return platform::kind_of(path) != platform::FileKind::missing; }

void set_aside(const std::string& from, const std::string& to) {
  if (const std::error_code error = platform::replace_file(from, to)) {
    fail(ErrorKind::file, "{}: cannot set it aside: {}", from, error.message());
  }
}

}  // namespace

CheckpointFolder::CheckpointFolder(const Checkpoints& settings)
    : settings_(settings),
      claim_(make_and_claim(settings.folder)),
      path_(platform::path_inside(settings.folder, "checkpoint.safetensors")) {
  const std::string& folder = settings.folder;
  if (claim_.error() == std::errc::device_or_resource_busy) {
    fail(ErrorKind::file, "{}: another run is saving its checkpoints there; give each run its own folder", folder);
  }
  if (claim_.error()) fail(ErrorKind::file, "{}: cannot open it: {}", folder, claim_.error().message());
  remove_abandoned_writes(folder);
  if (settings.resume || !is_taken(path_)) return;
  const auto numbered = [&](std::int64_t number) {
    return platform::path_inside(folder, message("previous-{}.safetensors", number));
  };
  earlier_path_ = platform::path_inside(folder, "previous.safetensors");
  if (is_taken(earlier_path_)) {
    std::int64_t number = 1;
    while (is_taken(numbered(number))) ++number;
    set_aside(earlier_path_, numbered(number));
  }
  set_aside(path_, earlier_path_);
}

NamedTensors CheckpointFolder::load() const {
  std::error_code error;
  if (!std::filesystem::exists(platform::to_path(path_), error) && !error) return {};
  NamedTensors state = load_safetensors(path_);
  if (state.empty()) fail(ErrorKind::file, "{}: it is not a checkpoint", path_);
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
