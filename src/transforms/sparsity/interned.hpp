#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/message.hpp"

namespace dodiff::sparsity {

// Stores each distinct item once (hash consing), so that equal items have equal numbers. The item that is all zeros has
// the number 0.
template <class Item>
class Interned {
 public:
  // The reference is valid until the next call of add().
  const Item& operator[](std::uint32_t number) const { return items_[number]; }

  std::uint32_t add(const Item& item) {
    if (item == Item{}) return 0;
    std::uint32_t& slot = slot_for(item);
    if (slot != 0) return slot;
    if (items_.size() == std::numeric_limits<std::uint32_t>::max()) fail("the dependencies are too many to follow");
    const auto number = static_cast<std::uint32_t>(items_.size());
    slot = number;
    items_.push_back(item);
    if (items_.size() * 2 > slots_.size()) grow();
    return number;
  }

 private:
  std::uint32_t& slot_for(const Item& item) {
    std::uint64_t hash = 0;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof(Item) / 8>>(item)) {
      hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
      hash ^= hash >> 32U;
    }
    for (hash = (hash * 0x9E3779B97F4A7C15U) >> 24U;; ++hash) {
      std::uint32_t& slot = slots_[hash & (slots_.size() - 1)];
      if (slot == 0 || items_[slot] == item) return slot;
    }
  }

  void grow() {
    slots_.assign(slots_.size() * 2, 0);
    for (std::uint32_t number = 1; number < items_.size(); ++number) slot_for(items_[number]) = number;
  }

  std::vector<Item> items_ = std::vector<Item>(1);
  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>(64);
};

}  // namespace dodiff::sparsity
