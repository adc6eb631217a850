#include "support/system.hpp"

#include <chrono>
#include <iostream>
#include <thread>

namespace dodiff::testing {

bool skips(bool is_skipped, const std::string& reason) {
  if (is_skipped) std::cout << "\nskipped: " << reason << '\n';
  return is_skipped;
}

bool Child::wait_until(const std::function<bool()>& condition) const {
  for (; !condition(); std::this_thread::sleep_for(std::chrono::microseconds(50))) {
    if (!is_running()) return false;
  }
  return true;
}

}  // namespace dodiff::testing
