#pragma once

#include <cstdint>
#include <optional>

#include "base/sizes.hpp"
#include "dodiff/compiler.h"
#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

enum class Encoding : std::uint8_t { floats, halves, bfloats, bytes, nibbles };

constexpr std::int64_t bits_of(Encoding encoding) {
  if (encoding == Encoding::floats) return 32;
  if (encoding == Encoding::bytes) return 8;
  return encoding == Encoding::nibbles ? 4 : 16;
}

// That of a tensor of this type with one number in each element.
constexpr Encoding encoding_of(DType dtype) {
  if (dtype == float32) return Encoding::floats;
  if (dtype == float16) return Encoding::halves;
  return dtype == bfloat16 ? Encoding::bfloats : Encoding::bytes;
}

// Starts to load the line at that distance from `base`, which need not exist.
inline void prefetch(const void* base, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  DODIFF_PREFETCH(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + bytes));
}

// A row-major matrix as it is stored. Bytes and nibbles are codes, which stand for (code - zero point) * scale.
struct NarrowMatrix {
  Encoding encoding = Encoding::floats;
  bool is_signed = true;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_bytes = 0;
  // Each block has a scale, and perhaps a zero point. These settings are row-major matrices too.
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
  std::optional<DType> scale_type{};
  std::optional<DType> zero_type{};

  // Null until a call gives them.
  const std::uint8_t* data = nullptr;
  const void* scales = nullptr;
  const void* zeros = nullptr;

  bool has_codes() const { return encoding == Encoding::bytes || encoding == Encoding::nibbles; }
  std::int64_t blocks_across() const { return ceil_divide(columns, block_columns); }
  std::int64_t block_count() const { return ceil_divide(rows, block_rows) * blocks_across(); }
  // Half the number of levels. It is the zero point of unsigned codes, unless they have their own.
  std::int64_t middle() const { return std::int64_t{1} << (bits_of(encoding) - 1); }
  // The bit that turns a code from signed to unsigned or back, for all codes of a 32-bit word.
  std::uint32_t sign_bits() const { return encoding == Encoding::nibbles ? 0x88888888U : 0x80808080U; }
  const std::uint8_t* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_bytes + column * bits_of(encoding) / 8;
  }

  // This matrix, in the call's inputs from `first` on.
  NarrowMatrix in(const KernelCall& call, std::size_t first) const {
    NarrowMatrix matrix = *this;
    matrix.data = call.input<std::uint8_t>(first);
    if (scale_type) matrix.scales = call.inputs[first + 1];
    if (zero_type) matrix.zeros = call.inputs[first + 2];
    return matrix;
  }
};

}  // namespace dodiff::kernels
