#pragma once

#include <algorithm>
#include <chrono>

namespace dodiff::runtime {

// On a machine with no idle core, entering and leaving a parallel region can cost more than its helpers save, because
// OpenMP's barriers wait for a thread that is not running. This class adds up the time saved minus the time lost. When
// that balance is negative, runs use one thread for a while. Results do not change.
class Crowding {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_resting(Clock::time_point now) const { return now < rest_until_; }

  void note_run(Clock::duration saved, Clock::duration lost, Clock::time_point now) {
    balance_ = std::min(balance_ + saved - lost, kMostCredit);
    if (balance_ == kMostCredit) rest_ = {};
    if (balance_ >= Clock::duration::zero()) return;
    rest_ = std::clamp(2 * rest_, kShortestRest, kLongestRest);
    rest_until_ = now + rest_;
    balance_ = kCreditAfterRest;
  }

 private:
  // A few time slices, so that one delay on a quiet machine does not start a rest.
  static constexpr Clock::duration kMostCredit = std::chrono::milliseconds(10);
  // Enough to wake the helpers.
  static constexpr Clock::duration kCreditAfterRest = std::chrono::milliseconds(1);
  static constexpr Clock::duration kShortestRest = std::chrono::milliseconds(20);
  static constexpr Clock::duration kLongestRest = std::chrono::milliseconds(160);

  Clock::duration balance_ = kMostCredit;
  Clock::duration rest_{};
  Clock::time_point rest_until_;
};

}  // namespace dodiff::runtime
