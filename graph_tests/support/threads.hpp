#pragma once

#include <functional>
#include <future>
#include <vector>

namespace dodiff::testing {

// Calls `work` with each number below `count`, each on a thread of its own, and waits for all. Passes on what they
// throw.
inline void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, std::cref(work), i));
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace dodiff::testing
