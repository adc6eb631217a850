#include "runtime/team.hpp"

#include <omp.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "runtime/buffer.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::runtime {
namespace {

constexpr int kMaxThreads = 4096;

// Spins while a wait is likely to be short, and then lets other threads have the core.
class Backoff {
 public:
  void pause() {
    if (++rounds_ > kSpins) {
      std::this_thread::yield();
      return;
    }
#ifdef __SSE2__
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  bool is_long() const { return rounds_ > 4 * kSpins; }

 private:
  static constexpr int kSpins = 2000;
  int rounds_ = 0;
};

// The blocks that are left of one thread's share of a job. The owner takes from the front, and a thread that has
// finished its own share takes from the back. The job's number shares their word, so a late thread takes nothing
// from a later job.
class alignas(kAlignment) Share {
 public:
  static constexpr std::int64_t kMostBlocks = (1 << 16) - 1;
  static constexpr std::int64_t kNone = -1;

  void assign(std::uint32_t job, std::int64_t begin, std::int64_t end) {
    word_.store(std::uint64_t{job} << 32U | static_cast<std::uint64_t>(begin) << 16U | static_cast<std::uint64_t>(end),
                std::memory_order_release);
  }

  std::int64_t take(std::uint32_t job, bool front) {
    std::uint64_t word = word_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<std::int64_t>(word >> 16U & 0xffffU);
      const auto end = static_cast<std::int64_t>(word & 0xffffU);
      if (word >> 32U != job || begin >= end) return kNone;
      if (word_.compare_exchange_weak(word, front ? word + (1U << 16U) : word - 1, std::memory_order_acquire)) {
        return front ? begin : end - 1;
      }
    }
  }

 private:
  std::atomic<std::uint64_t> word_ = 0;
};

}  // namespace

class Team::State final : public Workers {
 public:
  explicit State(int threads) : threads_(threads), shares_(static_cast<std::size_t>(threads)) {}

  void reserve_scratch(std::size_t bytes) {
    if (aligned(bytes) <= scratch_stride_) return;
    scratch_stride_ = 0;
    scratch_.reserve(aligned(bytes) * static_cast<std::size_t>(threads_));
    scratch_stride_ = aligned(bytes);
  }
  std::size_t scratch_bytes() const { return scratch_.size(); }

  void lead(Mode mode, void (*leader)(const void*, Workers&), const void* closure) {
    if (!mode.parallel || threads_ == 1) {
      const FloatMode float_mode(mode.flush_subnormals);
      present_ = 1;
      leader(closure, *this);
      return;
    }
    std::exception_ptr error;
    finished_.store(false, std::memory_order_relaxed);
    const std::uint32_t last_job = job_.number.load(std::memory_order_relaxed);
#pragma omp parallel num_threads(threads_)
    {
      const FloatMode float_mode(mode.flush_subnormals);
      if (omp_get_thread_num() == 0) {
        present_ = omp_get_num_threads();
        try {
          leader(closure, *this);
        } catch (...) {
          error = std::current_exception();
        }
        finished_.store(true);
        announce(job_.number.load(std::memory_order_relaxed) + 1);
      } else {
        help(omp_get_thread_num(), omp_get_num_threads(), last_job);
      }
    }
    if (error) std::rethrow_exception(error);
  }

  void run(std::int64_t blocks, Task task, const void* closure) override {
    if (blocks <= 1 || present_ == 1) {
      SerialWorkers(scratch_.data()).run(blocks, task, closure);
      return;
    }
    job_.task = task;
    job_.closure = closure;
    for (std::int64_t first = 0; first < blocks; first += Share::kMostBlocks) {
      job_.first_block = first;
      share_out(std::min(blocks - first, Share::kMostBlocks));
    }
    if (failed_.load(std::memory_order_relaxed)) {
      failed_.store(false, std::memory_order_relaxed);
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  void share_out(std::int64_t blocks) {
    const std::uint32_t job = job_.number.load(std::memory_order_relaxed) + 1;
    for (int thread = 0; thread < present_; ++thread) {
      shares_[thread].assign(job, ceil_divide(blocks * thread, present_), ceil_divide(blocks * (thread + 1), present_));
    }
    announce(job);
    expected_ += blocks - work(0, present_, job);
    Backoff backoff;
    while (helped_.load(std::memory_order_acquire) != expected_) backoff.pause();
  }

  void announce(std::uint32_t job) {
    job_.number.store(job);
    if (sleepers_.load() > 0) job_.number.notify_all();
  }

  void help(int thread, int threads, std::uint32_t seen) {
    while (true) {
      seen = next_job(seen);
      if (finished_.load()) return;
      if (const std::int64_t done = work(thread, threads, seen); done > 0) {
        helped_.fetch_add(done, std::memory_order_release);
      }
    }
  }

  std::uint32_t next_job(std::uint32_t seen) {
    Backoff backoff;
    while (true) {
      if (const std::uint32_t job = job_.number.load(std::memory_order_acquire); job != seen) return job;
      if (backoff.is_long()) {
        ++sleepers_;
        job_.number.wait(seen);
        --sleepers_;
      } else {
        backoff.pause();
      }
    }
  }

  // Runs blocks until none is left, and returns how many. The job is read only once one of its blocks is held.
  std::int64_t work(int thread, int threads, std::uint32_t job) {
    std::int64_t done = 0;
    for (int i = 0; i < threads; ++i) {
      Share& share = shares_[(thread + i) % threads];
      for (std::int64_t block = 0; (block = share.take(job, i == 0)) != Share::kNone; ++done) {
        run_block(job_.first_block + block, thread);
      }
    }
    return done;
  }

  // Of several errors, the first block's is kept, as on one thread.
  void run_block(std::int64_t block, int thread) {
    try {
      job_.task(job_.closure, block, scratch_.data() + (scratch_stride_ * static_cast<std::size_t>(thread)));
    } catch (...) {
      const std::scoped_lock lock(error_lock_);
      if (!failed_.exchange(true, std::memory_order_relaxed) || block < error_block_) {
        error_ = std::current_exception();
        error_block_ = block;
      }
    }
  }

  struct alignas(kAlignment) Job {
    std::atomic<std::uint32_t> number = 0;
    Task task = nullptr;
    const void* closure = nullptr;
    std::int64_t first_block = 0;
  };

  // Grouped in cache lines by who writes them.
  Job job_;
  alignas(kAlignment) std::atomic<std::int64_t> helped_ = 0;  // blocks that helpers have finished, ever
  alignas(kAlignment) std::int64_t expected_ = 0;             // and that they have begun
  int present_ = 1;                                           // OpenMP may grant fewer threads than asked for
  alignas(kAlignment) int threads_;
  std::vector<Share> shares_;
  Buffer scratch_;
  std::size_t scratch_stride_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex error_lock_;
  std::exception_ptr error_;
  std::int64_t error_block_ = 0;
};

Team::Team(int threads, std::size_t scratch_bytes) : state_(std::make_unique<State>(thread_count(threads))) {
  reserve_scratch(scratch_bytes);
}

Team::~Team() = default;

void Team::reserve_scratch(std::size_t bytes) { state_->reserve_scratch(bytes); }
std::size_t Team::scratch_bytes() const { return state_->scratch_bytes(); }

void Team::run_erased(Mode mode, void (*leader)(const void*, Workers&), const void* closure) {
  state_->lead(mode, leader, closure);
}

int thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) fail("the number of threads must be 0 to {}, not {}", kMaxThreads, threads);
  return threads > 0 ? threads : std::min(omp_get_max_threads(), kMaxThreads);
}

}  // namespace dodiff::runtime
