#pragma once

#include <string>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"
#include "platform/file.hpp"
#include "train/clock.hpp"

namespace dodiff::train {

// A checkpoint is one safetensors file, which a save replaces whole or not at all.
class CheckpointFolder {
 public:
  // Makes the folder, and throws if another run is using it. Unless this run resumes, an earlier run's checkpoint is
  // set aside, beside those of all runs before it.
  explicit CheckpointFolder(const Checkpoints& settings);

  const std::string& path() const { return path_; }
  // Where the earlier checkpoint was put, if one was set aside.
  const std::string& earlier_path() const { return earlier_path_; }
  // Returns no tensors if there is no checkpoint.
  NamedTensors load() const;
  void save(const NamedTensors& state);
  bool is_due(std::int64_t steps, bool ends_epoch) const;

 private:
  Checkpoints settings_;
  platform::FolderClaim claim_;
  std::string path_;
  std::string earlier_path_;
  Clock::time_point saved_at_ = Clock::now();
  double save_seconds_ = 0;
};

}  // namespace dodiff::train
