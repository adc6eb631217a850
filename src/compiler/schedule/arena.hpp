#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace dodiff::compiler {

// Hands out ranges of one block of memory, whose size is found on the way. Each takes the smallest gap that fits.
class Arena {
 public:
  // Returns an offset, which is aligned to a cache line.
  std::size_t allocate(std::size_t bytes);
  void release(std::size_t offset, std::size_t bytes);
  std::size_t size() const { return size_; }

 private:
  void add_gap(std::size_t offset, std::size_t bytes);
  std::size_t take_gap(std::size_t offset);

  std::map<std::size_t, std::size_t> gaps_;                     // offset to size
  std::set<std::pair<std::size_t, std::size_t>> gaps_by_size_;  // size and offset
  std::size_t size_ = 0;
};

}  // namespace dodiff::compiler
