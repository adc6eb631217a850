#include "train/report/progress_bar.hpp"

#include <cmath>
#include <cstdio>

#include "base/message.hpp"
#include "formats/report/figures.hpp"
#include "platform/terminal.hpp"

namespace dodiff::train {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar(std::int64_t epochs) : epochs_(epochs), on_terminal_(platform::is_terminal(stderr)) {}

std::string ProgressBar::title(std::int64_t epoch) const {
  const std::string number = std::to_string(epoch);
  const std::string total = std::to_string(epochs_);
  return message("epoch {}{}/{}", std::string(total.size() - number.size(), ' '), number, total);
}

void ProgressBar::show_step(std::int64_t epoch, double share_done, double loss) {
  if (!on_terminal_ || seconds_since(drawn_at_) < 0.1) return;
  const std::string line = message("{}{} [{:<24}] {:>3}%  loss {}", kEraseLine, title(epoch),
                                   std::string(static_cast<std::size_t>(24 * share_done), '#'),
                                   static_cast<int>(100 * share_done), figure(loss));
  platform::write_text(stderr, line);
  drawn_at_ = Clock::now();
  is_drawn_ = true;
}

void ProgressBar::show_epoch(std::int64_t epoch, const Epoch& record) {
  if (epoch < epochs_ && epoch % (1 + (epochs_ - 1) / 100) != 0 && seconds_since(line_at_) < 1) return;
  std::string line = message("{}  loss {}", title(epoch), figure(record.loss));
  if (!std::isnan(record.validation_loss)) line += "  validation loss " + figure(record.validation_loss);
  if (!std::isnan(record.validation_accuracy)) line += "  accuracy " + fixed(record.validation_accuracy, 4);
  show_line(message("{}  {} s", line, fixed(record.seconds, 3)));
}

void ProgressBar::show_line(const std::string& line) {
  erase();
  platform::write_text(stderr, line + '\n');
  line_at_ = Clock::now();
}

void ProgressBar::erase() {
  if (is_drawn_) platform::write_text(stderr, kEraseLine);
  is_drawn_ = false;
}

}  // namespace dodiff::train
