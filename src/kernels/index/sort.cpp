#include "kernels/index/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// The keys of float32 share their low bytes, which a radix sort then passes over.
template <class T>
std::uint64_t key_of(T value) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::uint64_t{0xFFFF} << 48;
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    const std::uint64_t negative = 0 - (bits >> 63);
    return kSign + (((bits & ~kSign) ^ negative) - negative);
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<std::uint64_t>(std::int64_t{value}) ^ kSign;
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

constexpr auto kComesFirst = [](const Keyed& a, const Keyed& b) {
  return a.key < b.key || (a.key == b.key && a.position < b.position);
};

// The `count` least keys, in order.
std::span<Keyed> least_keys(std::span<Keyed> keyed, std::int64_t count, Keyed* spare) {
  // Beyond this share, a heap is slower than sorting everything.
  constexpr std::int64_t kHeapShare = 24;
  if (count * kHeapShare > std::ssize(keyed)) return sort_keys(keyed, spare);
  std::partial_sort(keyed.begin(), keyed.begin() + count, keyed.end(), kComesFirst);
  return keyed;
}

// The places of `count` values in one sorted line, by a binary search with no branch to mispredict.
template <class T>
void search_line(const void* line, std::int64_t size, const void* values, std::int64_t count, bool right,
                 std::int64_t* places) {
  const auto* const sorted = static_cast<const T*>(line);
  for (std::int64_t i = 0; i < count; ++i) {
    const T value = static_cast<const T*>(values)[i];
    const bool is_last = std::isnan(value);
    const auto comes_before = [&](std::int64_t place) {
      if (is_last) return static_cast<std::int64_t>(right || !std::isnan(sorted[place]));
      return static_cast<std::int64_t>(right ? sorted[place] <= value : sorted[place] < value);
    };
    std::int64_t first = 0;
    for (std::int64_t left = size; left > 1; left -= left / 2)
      first += -comes_before(first + left / 2 - 1) & (left / 2);
    places[i] = size == 0 ? 0 : first + comes_before(first);
  }
}

}  // namespace

void read_keys(DType dtype, const void* elements, std::int64_t stride, std::span<Keyed> keyed) {
  with_number(dtype, [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::ssize(keyed); ++i)
      keyed[i] = {key_of(static_cast<const T*>(elements)[i * stride]), i};
  });
}

std::span<Keyed> sort_keys(std::span<Keyed> keyed, Keyed* spare) {
  constexpr std::size_t kFewestForRadix = 48;
  if (keyed.size() < kFewestForRadix) {
    std::ranges::sort(keyed, kComesFirst);
    return keyed;
  }
  std::uint64_t varying = 0;
  for (const Keyed& item : keyed) varying |= item.key ^ keyed.front().key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xFF) == 0) continue;
    std::array<std::int64_t, 256> next{};
    for (const Keyed& item : keyed) ++next[item.key >> shift & 0xFF];
    std::int64_t total = 0;
    for (std::int64_t& place : next) total += std::exchange(place, total);
    for (const Keyed& item : keyed) spare[next[item.key >> shift & 0xFF]++] = item;
    keyed = {std::exchange(spare, keyed.data()), keyed.size()};
  }
  return keyed;
}

Kernel argsort(DType dtype, const AroundAxis& around, std::int64_t count, bool descending) {
  const auto [outer, size, inner] = around;
  const auto sort_line = [=](const KernelCall& call, std::int64_t line, Keyed* scratch) {
    const std::span keyed(scratch, static_cast<std::size_t>(size));
    const std::int64_t first = line / inner * size * inner + line % inner;
    read_keys(dtype, call.input<std::byte>(0) + static_cast<std::size_t>(first) * size_of(dtype), inner, keyed);
    if (descending) {
      for (Keyed& item : keyed) item.key = ~item.key;
    }
    const std::span<Keyed> sorted = least_keys(keyed, count, scratch + size);
    std::int64_t* const positions = call.output<std::int64_t>() + line / inner * count * inner + line % inner;
    for (std::int64_t i = 0; i < count; ++i) positions[i * inner] = sorted[i].position;
  };
  const Blocks blocks(outer * inner, 10.0 * static_cast<double>(outer * size * inner));
  return {.run =
              [=](const KernelCall& call) {
                blocks.for_each_item(call, [&](std::int64_t line, std::byte* scratch) {
                  sort_line(call, line, reinterpret_cast<Keyed*>(scratch));
                });
              },
          .scratch_bytes = memory_for(2 * size, sizeof(Keyed)),
          .parallel = blocks.parallel()};
}

Kernel searchsorted(DType dtype, std::int64_t lines, std::int64_t size, std::int64_t queries, bool right) {
  const auto search = with_number(dtype, []<class T>(T) { return &search_line<T>; });
  const auto bytes = static_cast<std::int64_t>(size_of(dtype));
  const Blocks blocks(lines * queries, 15.0 * static_cast<double>(lines * queries));
  return {.run =
              [=](const KernelCall& call) {
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
                  for (std::int64_t first = blocks.begin(block); first < blocks.end(block);) {
                    const std::int64_t line = first / queries;
                    const std::int64_t end = std::min(blocks.end(block), (line + 1) * queries);
                    search(call.input<std::byte>(0) + line * size * bytes, size,
                           call.input<std::byte>(1) + first * bytes, end - first, right,
                           call.output<std::int64_t>() + first);
                    first = end;
                  }
                });
              },
          .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
