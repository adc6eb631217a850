#pragma once

#include <cstddef>
#include <ranges>
#include <vector>

// Cutting and joining short lists, such as the operands of a node.
namespace dodiff::ops {

template <class Items>
std::vector<std::ranges::range_value_t<Items>> range_of(const Items& items, std::size_t first, std::size_t count) {
  const auto begin = items.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(count)};
}

template <class Items>
std::vector<std::ranges::range_value_t<Items>> rest_of(const Items& items, std::size_t first) {
  return range_of(items, first, items.size() - first);
}

template <class T>
std::vector<T> chained(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace dodiff::ops
