#include "base/sizes.hpp"

#include <algorithm>
#include <numeric>

#include "base/address_limit.hpp"
#include "base/message.hpp"
#include "dodiff/compiler.h"

namespace dodiff {
namespace {

// More than a process can address. It leaves room to count in bytes, and to multiply by the side of a block.
constexpr std::int64_t kMostElements = std::int64_t{1} << 48;

void check_memory(double bytes) {
  if (bytes <= static_cast<double>(kMostMemory)) return;
  fail_past_address_limit(bytes, kMostMemory);
}

}  // namespace

std::int64_t product(std::span<const std::int64_t> sizes) {
  // An empty tensor's other sizes are held to the limit too, since its strides multiply them.
  std::int64_t result = 1;
  bool empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail("the shape {} has a negative size", Sizes(sizes.begin(), sizes.end()));
    empty = empty || size == 0;
    if (DODIFF_MULTIPLY_OVERFLOWS(result, std::max<std::int64_t>(size, 1), &result) || result > kMostElements) {
      fail("the shape {} is too large", Sizes(sizes.begin(), sizes.end()));
    }
  }
  return empty ? 0 : result;
}

std::size_t memory_for(std::int64_t count, std::size_t element_bytes) {
  // In double, which cannot wrap, and is exact up to the limit of a 32-bit program.
  check_memory(static_cast<double>(count) * static_cast<double>(element_bytes));
  return static_cast<std::size_t>(count) * element_bytes;
}

std::size_t sum_of_bytes(std::initializer_list<std::uint64_t> parts) {
  std::uint64_t sum = 0;
  for (const std::uint64_t part : parts) {
    check_memory(static_cast<double>(sum) + static_cast<double>(part));
    sum += part;
  }
  return static_cast<std::size_t>(sum);
}

std::size_t byte_count(const TensorType& type) { return memory_for(product(type.shape.sizes()), size_of(type.dtype)); }

std::uint64_t nominal_bytes(const TensorType& type) {
  return static_cast<std::uint64_t>(product(type.shape.sizes())) * size_of(type.dtype);
}

Sizes row_major_strides(const Sizes& sizes) {
  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (DODIFF_MULTIPLY_OVERFLOWS(stride, sizes[axis], &stride)) fail("the shape {} is too large", sizes);
  }
  return strides;
}

bool is_row_major(const Sizes& sizes, const Sizes& strides) {
  if (std::ranges::find(sizes, 0) != sizes.end()) return true;
  std::int64_t stride = 1;
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] != 1 && strides[axis] != stride) return false;
    stride *= sizes[axis];
  }
  return true;
}

Sizes broadcast_strides(const Sizes& sizes, const Sizes& strides, std::size_t rank) {
  Sizes result(rank, 0);
  const std::size_t added = rank - sizes.size();
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1) result[added + axis] = strides[axis];
  }
  return result;
}

int normalize_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Sizes normalize_axes(const Sizes& axes, int rank) {
  Sizes result;
  result.reserve(axes.size());
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::find(result, axis) != result.end()) fail("axis {} is repeated in {}", axis, axes);
    result.push_back(axis);
  }
  return result;
}

AroundAxis around_axis(const Sizes& sizes, std::int64_t axis) {
  const auto index = static_cast<std::size_t>(normalize_axis(axis, static_cast<int>(sizes.size())));
  const std::span<const std::int64_t> all(sizes);
  return {.outer = product(all.first(index)), .size = all[index], .inner = product(all.subspan(index + 1))};
}

Sizes iota(std::int64_t count) {
  Sizes result(memory_for(std::max<std::int64_t>(count, 0), sizeof(count)) / sizeof(count));
  std::iota(result.begin(), result.end(), std::int64_t{0});
  return result;
}

Sizes inverse_permutation(const Sizes& axes) {
  Sizes result(axes.size());
  for (std::size_t index = 0; index < axes.size(); ++index) {
    result[static_cast<std::size_t>(axes[index])] = static_cast<std::int64_t>(index);
  }
  return result;
}

}  // namespace dodiff
