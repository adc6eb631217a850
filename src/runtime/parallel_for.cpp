#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "dodiff/parallel.hpp"
#include "runtime/threads.hpp"

namespace dodiff {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task, int threads) {
  const int wanted = runtime::thread_count(threads);
  // The team has its usual size even for a few tasks, because OpenMP ends the threads that a smaller team leaves out.
  const int granted = count > 1 ? runtime::threads_at_hand(wanted) : 1;
  if (granted == 1) {
    for (std::int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  std::atomic<std::int64_t> next = 0;
  std::mutex mutex;
  std::int64_t failed_index = count;
  std::exception_ptr failure;
  runtime::run_on_threads(granted, [&](int /*thread*/, int /*granted*/) {
    for (std::int64_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        // Every lower index has been handed out already.
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < failed_index) failure = std::current_exception();
        failed_index = std::min(failed_index, index);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace dodiff
