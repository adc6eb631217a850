#pragma once

#include "dodiff/fit.hpp"
#include "train/clock.hpp"

namespace dodiff::train {

// On standard error. A terminal gets a bar that is redrawn; epochs get a line each, or at most 100 and one a second.
class ProgressBar {
 public:
  explicit ProgressBar(std::int64_t epochs);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  // Epochs count from 1.
  void show_step(std::int64_t epoch, double share_done, double loss);
  void show_epoch(std::int64_t epoch, const Epoch& record);
  void show_line(const std::string& line);

 private:
  std::string title(std::int64_t epoch) const;
  void erase();

  std::int64_t epochs_;
  bool on_terminal_;
  bool is_drawn_ = false;
  Clock::time_point drawn_at_{};
  Clock::time_point line_at_ = Clock::now();
};

}  // namespace dodiff::train
