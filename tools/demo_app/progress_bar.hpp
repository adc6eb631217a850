#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace demo {

// The progress of an epoch, on standard error. A terminal gets one line that is redrawn; a log gets four lines.
class ProgressBar {
 public:
  ProgressBar(std::string title, std::int64_t steps);
  // Counts a step. The bar shows the mean loss so far.
  void advance(double loss);

 private:
  std::string title_;
  std::int64_t steps_;
  bool on_terminal_;
  std::int64_t done_ = 0;
  double total_loss_ = 0;
  double drawn_at_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace demo
