#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// A range of items cut into nearly equal blocks for KernelCall::for_each_block. The cut depends on the work alone,
// never on the threads.
class Blocks {
 public:
  // `nanoseconds` is a rough time for all the items on one core. Blocks start at multiples of `multiple`.
  Blocks(std::int64_t items, double nanoseconds, std::int64_t multiple = 1)
      : items_(items), multiple_(multiple), groups_(ceil_divide(items, multiple)) {
    count_ = std::min(groups_, worthwhile(nanoseconds));
  }

  // A power of two, so that it divides evenly among the usual teams. Handing out work costs a fraction of a
  // microsecond, so short work stays whole; blocks then grow with their number, as many cores need long steps anyway.
  static std::int64_t worthwhile(double nanoseconds) {
    constexpr std::int64_t kLeastShared = 5000;
    constexpr std::int64_t kMost = 256;
    std::int64_t count = 1;
    for (std::int64_t needed = kLeastShared; count < kMost && nanoseconds >= static_cast<double>(needed); needed *= 3)
      count *= 2;
    return count;
  }

  std::int64_t count() const { return count_; }
  bool parallel() const { return count_ > 1; }
  std::int64_t begin(std::int64_t block) const { return std::min(items_, groups_ * block / count_ * multiple_); }
  std::int64_t end(std::int64_t block) const { return begin(block + 1); }

  // Calls `visit(item, scratch)` for every item: in order within a block, and the blocks in parallel.
  template <class Visit>
  void for_each_item(const KernelCall& call, const Visit& visit) const {
    call.for_each_block(count_, [&](std::int64_t block, std::byte* scratch) {
      for (std::int64_t item = begin(block), last = end(block); item < last; ++item) visit(item, scratch);
    });
  }

 private:
  std::int64_t items_;
  std::int64_t multiple_;
  std::int64_t groups_;
  std::int64_t count_;
};

// A rough time for one core to stream bytes through its caches.
constexpr double streaming_nanoseconds(double bytes) { return bytes / 40; }

}  // namespace dodiff::kernels
