#include "kernels/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/elements.hpp"
#include "kernels/blocks.hpp"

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

// A binary search with no branch to mispredict.
std::int64_t count_below(const Keyed* sorted, std::int64_t size, std::uint64_t key, bool or_equal) {
  if (or_equal && key++ == std::numeric_limits<std::uint64_t>::max()) return size;
  std::int64_t first = 0;
  for (; size > 1; size -= size / 2)
    first += static_cast<std::int64_t>(sorted[first + size / 2 - 1].key < key) * (size / 2);
  return first + static_cast<std::int64_t>(size == 1 && sorted[first].key < key);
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
  const auto sort_line = [=, size = size, inner = inner](const KernelCall& call, std::int64_t line, Keyed* scratch) {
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
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* scratch) {
                  for (std::int64_t line = blocks.begin(block); line < blocks.end(block); ++line) {
                    sort_line(call, line, reinterpret_cast<Keyed*>(scratch));
                  }
                });
              },
          .scratch_bytes = 2 * static_cast<std::size_t>(size) * sizeof(Keyed),
          .parallel = blocks.parallel()};
}

Kernel searchsorted(DType dtype, std::int64_t lines, std::int64_t size, std::int64_t queries, bool right) {
  constexpr std::int64_t kChunk = 256;
  const auto keys = static_cast<std::size_t>(lines * size);
  const Blocks blocks(lines * queries, 15.0 * static_cast<double>(lines * queries), kChunk);
  const auto search = [=](const KernelCall& call, std::int64_t first, std::int64_t count) {
    std::array<Keyed, kChunk> wanted;
    read_keys(dtype, call.input<std::byte>(1) + static_cast<std::size_t>(first) * size_of(dtype), 1,
              std::span(wanted).first(static_cast<std::size_t>(count)));
    for (std::int64_t i = 0; i < count; ++i) {
      const Keyed* const line = reinterpret_cast<const Keyed*>(call.workspace) + (first + i) / queries * size;
      call.output<std::int64_t>()[first + i] = count_below(line, size, wanted[i].key, right);
    }
  };
  return {.run =
              [=](const KernelCall& call) {
                read_keys(dtype, call.inputs[0], 1, {reinterpret_cast<Keyed*>(call.workspace), keys});
                call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
                  const std::int64_t end = blocks.end(block);
                  for (std::int64_t first = blocks.begin(block); first < end; first += kChunk) {
                    search(call, first, std::min(kChunk, end - first));
                  }
                });
              },
          .workspace_bytes = keys * sizeof(Keyed),
          .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
