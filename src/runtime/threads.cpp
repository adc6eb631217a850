#include "runtime/threads.hpp"

#include "base/message.hpp"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "runtime/cpu_quota.hpp"
#include "runtime/float_mode.hpp"

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif
#endif

namespace dodiff::runtime {
namespace {

constexpr int kMaxThreads = 4096;

void check_thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) fail("the number of threads must be 0 to {}, not {}", kMaxThreads, threads);
}

}  // namespace

#ifdef _OPENMP

namespace {

// A child of fork has none of its parent's threads, but libgomp still counts on them and would wait for ever. They
// may be the host's own, so what matters is whether the parent ever had a second thread.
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

// How many of `count` more threads the system lets the process have at once. OpenMP would end the process on being
// refused one, for lack of memory or under a limit on tasks.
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

int default_thread_count() {
  const int usual = std::min(omp_get_max_threads(), kMaxThreads);
  const char* const asked = std::getenv("OMP_NUM_THREADS");
  if (asked != nullptr && *asked != '\0') return usual;
  // Rounded down, since threads that outrun a quota are all stopped, the host's too, until its next period.
  static const int quota = static_cast<int>(std::clamp<double>(cpu_quota().value_or(kMaxThreads), 1, kMaxThreads));
  return std::min({usual, omp_get_num_procs(), quota});
}

}  // namespace

int thread_count(int threads) {
  check_thread_count(threads);
  return threads > 0 ? threads : default_thread_count();
}

int threads_at_hand(int threads) {
  if (threads_are_lost.load(std::memory_order_relaxed) || omp_get_active_level() >= omp_get_max_active_levels()) {
    return 1;
  }
  // OpenMP keeps a pool for each thread that calls it.
  thread_local int startable = 1;
  if (threads > startable) startable += count_startable_threads(threads - startable);
  return std::min(threads, startable);
}

void run_on_threads(int threads, Member member, const void* closure) {
  // A new thread inherits its maker's mode, and stays in the pool that the host's own regions use.
  const FloatMode inherited = FloatMode::of_host();
#pragma omp parallel num_threads(threads)
  member(closure, omp_get_thread_num(), omp_get_num_threads());
}

#else

int thread_count(int threads) {
  check_thread_count(threads);
  return 1;
}

int threads_at_hand(int /*threads*/) { return 1; }

void run_on_threads(int /*threads*/, Member member, const void* closure) { member(closure, 0, 1); }

#endif

}  // namespace dodiff::runtime
