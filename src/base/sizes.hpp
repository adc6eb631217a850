#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "dodiff/shape.hpp"

namespace dodiff {

constexpr std::int64_t ceil_divide(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_divide(a, b) * b; }

// Buffers start on a cache line.
inline constexpr std::size_t kAlignment = 64;
constexpr std::size_t aligned(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// The most bytes in one block of memory: just under 2 GiB where size_t has 32 bits. Two such sizes can be added and
// aligned without wrapping.
inline constexpr auto kMostMemory =
    static_cast<std::size_t>(sizeof(std::size_t) < 8 ? (std::int64_t{1} << 31) - 4096 : std::int64_t{1} << 60);
// These three throw an out_of_memory error if the bytes are more than kMostMemory.
std::size_t memory_for(std::int64_t count, std::size_t element_bytes = 1);
std::size_t sum_of_bytes(std::initializer_list<std::uint64_t> parts);
std::size_t byte_count(const TensorType& type);
// For costs and thresholds, where the tensor may never be stored.
std::uint64_t nominal_bytes(const TensorType& type);

// Throws if a size is negative or the product is beyond any memory.
std::int64_t product(std::span<const std::int64_t> sizes);

Sizes row_major_strides(const Sizes& sizes);
// The strides of axes of size 1 do not matter.
bool is_row_major(const Sizes& sizes, const Sizes& strides);
// The strides with which a tensor is read when it is broadcast to `rank` axes.
Sizes broadcast_strides(const Sizes& sizes, const Sizes& strides, std::size_t rank);

// An axis counted from the front. Throws if it is out of range.
int normalize_axis(std::int64_t axis, int rank);
// The same for each, in the given order. Throws if one is repeated.
Sizes normalize_axes(const Sizes& axes, int rank);

// A tensor seen as [outer, size, inner] around one axis.
struct AroundAxis {
  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;
};
AroundAxis around_axis(const Sizes& sizes, std::int64_t axis);

Sizes iota(std::int64_t count);
Sizes inverse_permutation(const Sizes& axes);

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Sizes& axes) {
  std::vector<T> result;
  result.reserve(axes.size());
  for (const std::int64_t axis : axes) result.push_back(items[static_cast<std::size_t>(axis)]);
  return result;
}

}  // namespace dodiff
