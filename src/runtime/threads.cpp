#include "runtime/threads.hpp"

#include "base/message.hpp"

#ifdef _OPENMP
#include <omp.h>

#include <algorithm>
#include <cstdlib>

#include "platform/cpu_quota.hpp"
#include "platform/threads.hpp"
#include "runtime/float_mode.hpp"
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

int default_thread_count() {
  const int usual = std::min(omp_get_max_threads(), kMaxThreads);
  const char* const asked = std::getenv("OMP_NUM_THREADS");
  if (asked != nullptr && *asked != '\0') return usual;
  // The quota is rounded down, because exceeding it stops every thread of the process until the next period.
  static const int quota =
      static_cast<int>(std::clamp<double>(platform::cpu_quota().value_or(kMaxThreads), 1, kMaxThreads));
  return std::min({usual, omp_get_num_procs(), quota});
}

}  // namespace

int thread_count(int threads) {
  check_thread_count(threads);
  return threads > 0 ? threads : default_thread_count();
}

int threads_at_hand(int threads) {
  // A child of fork has none of its parent's threads, but libgomp still counts on them and would wait for ever.
  if (platform::has_lost_threads() || omp_get_active_level() >= omp_get_max_active_levels()) {
    return 1;
  }
  // OpenMP keeps a pool for each thread that calls it. It would end the process on being refused a thread, for lack of
  // memory or under a limit on tasks.
  thread_local int startable = 1;
  if (threads > startable) startable += platform::count_startable_threads(threads - startable);
  return std::min(threads, startable);
}

void run_on_threads(int threads, Member member, const void* closure) {
  // A new thread inherits its creator's floating-point mode, and the host's own parallel regions will use it too.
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
