#include "platform/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <vector>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace dodiff::platform {
namespace {

// The threads may be the host's own, so what matters is whether the parent ever had a second thread.
std::atomic<bool> parent_had_threads = false;
std::atomic<bool> threads_are_lost = false;

void note_threads_before_fork() {
#if __has_include(<sys/single_threaded.h>)
  if (__libc_single_threaded != 0) return;
#endif
  parent_had_threads = true;
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork(note_threads_before_fork, nullptr, [] { threads_are_lost = parent_had_threads.load(); });

}  // namespace

int count_startable_threads(int count) {
  std::vector<pthread_t> threads(static_cast<std::size_t>(count));
  const auto wait_at = [](void* gate) -> void* {
    const std::scoped_lock passing(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  std::mutex gate;
  int started = 0;
  {
    const std::scoped_lock closed(gate);
    while (started < count && pthread_create(&threads[started], nullptr, wait_at, &gate) == 0) ++started;
  }
  for (int thread = 0; thread < started; ++thread) pthread_join(threads[thread], nullptr);
  return started;
}

bool has_lost_threads() { return threads_are_lost.load(std::memory_order_relaxed); }

}  // namespace dodiff::platform
