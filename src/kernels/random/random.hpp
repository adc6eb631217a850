#pragma once

#include <array>
#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with each pair of 32-bit words as one of 64 bits, low first.
using RandomWords = std::array<std::uint64_t, 2>;
RandomWords philox(const RandomWords& counter, std::uint64_t key);

enum class Distribution : std::uint8_t { uniform, normal };

struct Draws {
  Distribution distribution;
  DType dtype;
  std::int64_t stream;
  std::int64_t keys;
  std::int64_t count;  // for each key
};

// Reads int64[keys, 2] and writes [keys, count]. An element depends on its key, the stream and its index alone.
Kernel random_kernel(const Draws& draws);

// Elements `first` to `first + count` of such a row of uniform float32 draws. Both are multiples of kFloatsInGroup.
inline constexpr std::int64_t kFloatsInGroup = 64;
void draw_uniform_floats(const RandomWords& key, std::int64_t stream, std::int64_t first, std::int64_t count,
                         float* target);

// Reads int64[keys, 2] and one index, or one for each key, and writes new keys.
Kernel random_fold_kernel(std::int64_t keys, bool one_index);

}  // namespace dodiff::kernels
