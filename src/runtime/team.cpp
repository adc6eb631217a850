#include "runtime/team.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/sizes.hpp"
#include "dodiff/compiler.h"
#include "runtime/buffer.hpp"
#include "runtime/crowding.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/share.hpp"

namespace dodiff::runtime {
namespace {

// Spins while a wait is likely to be short, and then lets other threads have the core.
class Backoff {
 public:
  void pause() {
    if (++rounds_ > kSpins) {
      std::this_thread::yield();
      return;
    }
    DODIFF_PAUSE();
  }
  bool is_spinning() const { return rounds_ < kSpins; }
  bool is_long() const { return rounds_ > 4 * kSpins; }

 private:
  static constexpr int kSpins = 2000;
  int rounds_ = 0;
};

}  // namespace

class Team::State final : public Workers {
 public:
  explicit State(int threads) : threads_(threads), shares_(static_cast<std::size_t>(threads)) {}

  void reserve_scratch(std::size_t bytes) {
    if (aligned(bytes) <= scratch_stride_) return;
    scratch_stride_ = 0;
    scratch_.reserve(memory_for(threads_, aligned(bytes)));
    scratch_stride_ = aligned(bytes);
  }

  void lead(Mode mode, void (*leader)(const void*, Workers&), const void* closure) {
    using Clock = Crowding::Clock;
    // It belongs to the thread, because a team may live for only one op.
    thread_local Crowding crowding;
    const int threads = mode.parallel && threads_ > 1 ? threads_at_hand(threads_) : 1;
    const Clock::time_point start = threads == 1 ? Clock::time_point() : Clock::now();
    if (threads == 1 || crowding.is_resting(start)) {
      const FloatMode float_mode(mode.flush_subnormals);
      present_ = 1;
      leader(closure, *this);
      return;
    }
    std::exception_ptr error;
    Clock::duration working{};
    const std::int64_t helped_before = expected_;
    shared_ = 0;
    waited_ = {};
    finished_.store(false, std::memory_order_relaxed);
    const std::uint32_t last_job = job_.number.load(std::memory_order_relaxed);
    run_on_threads(threads, [&, this, mode, last_job](int thread, int granted) {
      const FloatMode float_mode(mode.flush_subnormals);
      if (thread != 0) {
        help(thread, granted, last_job);
        return;
      }
      present_ = granted;
      const Clock::time_point begun = Clock::now();
      try {
        leader(closure, *this);
      } catch (...) {
        error = std::current_exception();
      }
      working = Clock::now() - begun - waited_;
      finished_.store(true);
      announce(job_.number.load(std::memory_order_relaxed) + 1);
    });
    // This assumes that the helpers saved half of the time that the leader would have needed for their blocks.
    const std::int64_t helped = expected_ - helped_before;
    const Clock::time_point end = Clock::now();
    crowding.note_run(working / (2 * std::max<std::int64_t>(shared_ - helped, 1)) * helped, end - start - working, end);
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
    shared_ += blocks;
    expected_ += blocks;
    for (int owner = 0; owner < present_; ++owner) expected_ -= work(0, owner, job);
    Backoff backoff;
    const auto is_done = [&] { return helped_.load(std::memory_order_acquire) == expected_; };
    while (backoff.is_spinning()) {
      if (is_done()) return;
      backoff.pause();
    }
    // A helper may have lost its core in the midst of a block.
    const Crowding::Clock::time_point start = Crowding::Clock::now();
    while (!is_done()) backoff.pause();
    waited_ += Crowding::Clock::now() - start;
  }

  void announce(std::uint32_t job) {
    job_.number.store(job);
    if (sleepers_.load() == 0) return;
    const std::scoped_lock lock(sleep_lock_);
    wake_.notify_all();
  }

  void help(int thread, int threads, std::uint32_t seen) {
    while (true) {
      seen = next_job(seen);
      if (finished_.load()) return;
      // Its own blocks are reported before it looks for others, so that the leader does not wait for the search.
      for (int i = 0; i < threads; ++i) {
        if (const std::int64_t done = work(thread, (thread + i) % threads, seen); done > 0) {
          helped_.fetch_add(done, std::memory_order_release);
        }
      }
    }
  }

  std::uint32_t next_job(std::uint32_t seen) {
    Backoff backoff;
    while (true) {
      if (const std::uint32_t job = job_.number.load(std::memory_order_acquire); job != seen) return job;
      if (backoff.is_long()) {
        // The atomic's own wait can miss its notification in libstdc++ 12, on systems other than Linux.
        std::unique_lock lock(sleep_lock_);
        ++sleepers_;
        wake_.wait(lock, [&] { return job_.number.load() != seen; });
        --sleepers_;
      } else {
        backoff.pause();
      }
    }
  }

  // Runs blocks of one share until none is left, and returns how many. The job is read only once a block is held.
  std::int64_t work(int thread, int owner, std::uint32_t job) {
    std::int64_t done = 0;
    for (std::int64_t block = 0; (block = shares_[owner].take(job, owner == thread)) != Share::kNone; ++done) {
      if (done == 0 && thread != 0) fetch_arguments();
      run_block(job_.first_block + block, thread);
    }
    return done;
  }

  // A task finds its operands through a chain of pointers in the leader's latest frames. Asking for those lines all
  // at once costs one trip between cores instead of one for each link.
  void fetch_arguments() const {
    constexpr std::size_t kFrameBytes = 768;
    for (std::size_t offset = 0; offset < kFrameBytes; offset += kAlignment) {
      DODIFF_PREFETCH(static_cast<const std::byte*>(job_.closure) + offset);
    }
  }

  // If several blocks throw, it keeps the error of the lowest one, which is what a single thread would report.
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
  std::int64_t shared_ = 0;                                   // blocks that this run has shared out
  Crowding::Clock::duration waited_{};
  int present_ = 1;  // OpenMP may grant fewer threads than asked for
  alignas(kAlignment) int threads_;
  std::vector<Share> shares_;
  Buffer scratch_;
  std::size_t scratch_stride_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex sleep_lock_;
  std::condition_variable wake_;
  std::mutex error_lock_;
  std::exception_ptr error_;
  std::int64_t error_block_ = 0;
};

Team::Team(int threads) : state_(std::make_unique<State>(thread_count(threads))) {}

Team::~Team() = default;

void Team::reserve_scratch(std::size_t bytes) { state_->reserve_scratch(bytes); }

void Team::run_erased(Mode mode, void (*leader)(const void*, Workers&), const void* closure) {
  state_->lead(mode, leader, closure);
}

}  // namespace dodiff::runtime
