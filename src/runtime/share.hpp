#pragma once

#include <atomic>
#include <cstdint>

#include "base/sizes.hpp"

namespace dodiff::runtime {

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

}  // namespace dodiff::runtime
