#pragma once

#include <cstdint>
#include <utility>

#include "base/sizes.hpp"

namespace dodiff::train {

// A seed for the part `index` of something seeded: SplitMix64's output, the same on every platform.
constexpr std::uint64_t mix_seed(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

// 0 to count - 1. std::shuffle would differ between standard libraries.
inline Sizes shuffled_rows(std::int64_t count, std::uint64_t seed) {
  Sizes rows = iota(count);
  for (std::size_t at = rows.size(); at > 1; --at) std::swap(rows[at - 1], rows[mix_seed(seed, at) % at]);
  return rows;
}

}  // namespace dodiff::train
