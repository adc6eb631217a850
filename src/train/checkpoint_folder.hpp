#pragma once

#include <string>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"
#include "train/clock.hpp"

namespace dodiff::train {

// A checkpoint is one safetensors file, which a save replaces whole or not at all.
class CheckpointFolder {
 public:
  // Makes the folder. Unless the run resumes, an earlier run's checkpoint is set aside, not overwritten.
  explicit CheckpointFolder(const Checkpoints& settings);

  const std::string& path() const { return path_; }
  // Nothing, if there is no checkpoint.
  NamedTensors load() const;
  void save(const NamedTensors& state);
  bool is_due(std::int64_t steps, bool ends_epoch) const;

 private:
  Checkpoints settings_;
  std::string path_;
  Clock::time_point saved_at_ = Clock::now();
  double save_seconds_ = 0;
};

}  // namespace dodiff::train
