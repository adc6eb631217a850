#pragma once

#include <cstdint>
#include <span>

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"

// Kernels that order elements. Both zeros count as equal, and every NaN as the same greatest number.
namespace dodiff::kernels {

// An element, as a key that compares as it does.
struct Keyed {
  std::uint64_t key;
  std::int64_t position;
};

// Fills `keyed` from elements that lie `stride` apart.
void read_keys(DType dtype, const void* elements, std::int64_t stride, std::span<Keyed> keyed);
// A stable sort in linear time. `spare` is as long as `keyed`; it returns the one of the two that holds the result.
std::span<Keyed> sort_keys(std::span<Keyed> keyed, Keyed* spare);

// From x to the positions of the first `count` elements of each sorted line.
Kernel argsort(DType dtype, const AroundAxis& around, std::int64_t count, bool descending);
// From `lines` sorted lines of `size`, and `queries` values for each, to the values' places.
Kernel searchsorted(DType dtype, std::int64_t lines, std::int64_t size, std::int64_t queries, bool right);

}  // namespace dodiff::kernels
