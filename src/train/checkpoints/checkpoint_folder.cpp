#include "train/checkpoints/checkpoint_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "formats/file/file.hpp"

namespace dodiff::train {

namespace fs = std::filesystem;

CheckpointFolder::Lock::Lock(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(ErrorKind::file, "{}: cannot make the folder: {}", folder, error.message());
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) fail(ErrorKind::file, "{}: cannot open it: {}", folder, std::generic_category().message(errno));
  // Any other error means that the file system has no locks.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  ::close(descriptor_);
  fail(ErrorKind::file, "{}: another run is saving its checkpoints there; give each run its own folder", folder);
}

CheckpointFolder::Lock::~Lock() {
  // A child that a listener has forked shares the descriptor, so closing it is not enough.
  ::flock(descriptor_, LOCK_UN);
  ::close(descriptor_);
}

CheckpointFolder::CheckpointFolder(const Checkpoints& settings)
    : settings_(settings), lock_(settings.folder), path_(fs::path(settings.folder) / "checkpoint.safetensors") {
  remove_abandoned_writes(settings.folder);
  std::error_code error;
  if (settings.resume || !fs::exists(path_, error)) return;
  const auto set_aside = [&](const std::string& from, const std::string& to) {
    fs::rename(from, to, error);
    if (error) fail(ErrorKind::file, "{}: cannot set it aside: {}", from, error.message());
  };
  const auto numbered = [&](std::int64_t number) {
    return fs::path(settings.folder) / message("previous-{}.safetensors", number);
  };
  earlier_path_ = fs::path(settings.folder) / "previous.safetensors";
  if (fs::exists(earlier_path_, error)) {
    std::int64_t number = 1;
    while (fs::exists(numbered(number), error)) ++number;
    set_aside(earlier_path_, numbered(number));
  }
  set_aside(path_, earlier_path_);
}

NamedTensors CheckpointFolder::load() const {
  std::error_code error;
  if (!fs::exists(path_, error) && !error) return {};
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
