#include "compiler/schedule/arena.hpp"

#include "base/sizes.hpp"

namespace dodiff::compiler {

std::size_t Arena::allocate(std::size_t bytes) {
  if (bytes == 0) return 0;
  bytes = aligned(sum_of_bytes({bytes}));
  if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
    const std::size_t offset = fit->second;
    add_gap(offset + bytes, take_gap(offset) - bytes);
    return offset;
  }
  std::size_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_)
    offset -= take_gap(gaps_.rbegin()->first);
  size_ = sum_of_bytes({offset, bytes});
  return offset;
}

void Arena::release(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  bytes = aligned(bytes);
  if (gaps_.contains(offset + bytes)) bytes += take_gap(offset + bytes);
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    if (const auto [start, size] = *--before; start + size == offset) {
      bytes += take_gap(start);
      offset = start;
    }
  }
  add_gap(offset, bytes);
}

void Arena::add_gap(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  gaps_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

std::size_t Arena::take_gap(std::size_t offset) {
  const std::size_t bytes = gaps_.extract(offset).mapped();
  gaps_by_size_.erase({bytes, offset});
  return bytes;
}

}  // namespace dodiff::compiler
