#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/sizes.hpp"

namespace dodiff::kernels {

// Memory that a thread will soon need. A matrix product leaves the way to the far caches idle, so its inner loop
// prefetches one of these addresses with each term. They are only hints: the memory need not outlive them.
class Lookahead {
 public:
  struct Run {
    std::uintptr_t first = 0;
    std::int64_t step = 0;
    std::int64_t count = 0;
  };

  static Lookahead& of_this_thread() {
    thread_local constinit Lookahead lookahead;
    return lookahead;
  }

  // `rows` runs of `bytes` each, which start `stride` bytes apart. The latest is fetched first, and the oldest may be
  // forgotten.
  void add(const void* data, std::int64_t bytes, std::int64_t rows = 1, std::int64_t stride = 0) {
    if (bytes == 0) return;
    if (stride == bytes) bytes *= std::exchange(rows, 1);
    top_ = (top_ + 1) % kMostRegions;
    count_ = std::min(count_ + 1, kMostRegions);
    regions_[top_] = {.first = reinterpret_cast<std::uintptr_t>(data), .bytes = bytes, .rows = rows, .stride = stride};
  }
  void clear() { count_ = 0; }

  // At most `count` addresses: kStep bytes apart in a single row, or else one in each row.
  template <std::int64_t kStep>
  Run take(std::int64_t count) {
    if (count_ == 0) return {};
    Region& region = regions_[top_];
    const bool is_one_row = region.rows == 1;
    const Run run{.first = region.first,
                  .step = is_one_row ? kStep : region.stride,
                  .count = std::min(count, is_one_row ? ceil_divide(region.bytes, kStep) : region.rows)};
    const std::int64_t taken = is_one_row ? run.count * kStep : std::int64_t{kAlignment};
    region.first += taken;
    region.bytes -= taken;
    if (region.bytes <= 0) {
      top_ = (top_ + kMostRegions - 1) % kMostRegions;
      --count_;
    }
    return run;
  }

 private:
  static constexpr std::size_t kMostRegions = 32;
  struct Region {
    std::uintptr_t first = 0;
    std::int64_t bytes = 0;
    std::int64_t rows = 0;
    std::int64_t stride = 0;
  };
  std::array<Region, kMostRegions> regions_{};
  std::size_t top_ = 0;
  std::size_t count_ = 0;
};

}  // namespace dodiff::kernels
