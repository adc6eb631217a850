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
    if (bytes == 0 || rows == 0) return;
    if (stride == bytes) bytes *= std::exchange(rows, 1);
    top_ = (top_ + 1) % kMostRegions;
    count_ = std::min(count_ + 1, kMostRegions);
    const auto first = reinterpret_cast<std::uintptr_t>(data);
    const std::int64_t lines = ceil_divide(bytes + static_cast<std::int64_t>(first % kLine), kLine);
    // The longer side of a region makes its runs.
    regions_[top_] =
        lines >= rows ? Region{first, kLine, lines, stride, rows} : Region{first, stride, rows, kLine, lines};
  }
  void clear() { count_ = 0; }

  // At most `count` addresses, each in a cache line of its own. There are none only if nothing is expected.
  Run take(std::int64_t count) {
    if (count_ == 0) return {};
    Region& region = regions_[top_];
    const Run run{.first = region.first + static_cast<std::uintptr_t>(region.taken * region.step),
                  .step = region.step,
                  .count = std::min(count, region.length - region.taken)};
    region.taken += run.count;
    if (region.taken < region.length) return run;
    region.taken = 0;
    region.first += static_cast<std::uintptr_t>(region.run_stride);
    if (--region.runs == 0) {
      top_ = (top_ + kMostRegions - 1) % kMostRegions;
      --count_;
    }
    return run;
  }

 private:
  static constexpr std::size_t kMostRegions = 32;
  static constexpr std::int64_t kLine = kAlignment;
  // `runs` runs of `length` addresses.
  struct Region {
    std::uintptr_t first = 0;
    std::int64_t step = 0;
    std::int64_t length = 0;
    std::int64_t run_stride = 0;
    std::int64_t runs = 0;
    // Of the first run.
    std::int64_t taken = 0;
  };
  std::array<Region, kMostRegions> regions_{};
  std::size_t top_ = 0;
  std::size_t count_ = 0;
};

}  // namespace dodiff::kernels
