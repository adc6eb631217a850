#include "progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace demo {

ProgressBar::ProgressBar(std::string title, std::int64_t steps)
    : title_(std::move(title)), steps_(steps), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::advance(double loss) {
  constexpr int kWidth = 20;
  ++done_;
  total_loss_ += loss;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const bool is_last = done_ == steps_;
  const bool is_due = on_terminal_ ? seconds - drawn_at_ > 0.1 : 4 * done_ / steps_ > 4 * (done_ - 1) / steps_;
  if (!is_due && !is_last) return;

  drawn_at_ = seconds;
  const auto count = static_cast<double>(done_);
  fmt::print(stderr, "{}{} [{:<{}}] {:3}%  loss {:7.4f} {:5.1f} s {:6.2f} ms/step{}", on_terminal_ ? "\r" : "", title_,
             std::string(kWidth * done_ / steps_, '#'), kWidth, 100 * done_ / steps_, total_loss_ / count, seconds,
             1e3 * seconds / count, on_terminal_ && !is_last ? "" : "\n");
}

}  // namespace demo
