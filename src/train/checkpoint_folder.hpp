#pragma once

#include <chrono>
#include <string>

#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"

namespace dodiff::train {

using Clock = std::chrono::steady_clock;
inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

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
