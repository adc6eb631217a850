#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "kernels/narrow/narrow_matrix.hpp"

// Products of bytes with AVX-512 VNNI, which adds four products of an unsigned and a signed byte to each 32-bit lane.
// A panel holds, for each four terms of a sum, one such word for each of its columns.
namespace dodiff::kernels {

// Whether the processor has the instruction, and AVX-512 is in use.
bool uses_vnni();

inline constexpr std::int64_t kExactPanelColumns = 64;
inline constexpr std::int64_t kScaledPanelColumns = 32;
inline constexpr std::int64_t kByteTileRows = 6;

// y = x panel + column_terms + row_sums column_factors, modulo 2^32, for unsigned x and a signed panel.
struct ExactProduct {
  std::int64_t rows;
  std::int64_t depth;  // a multiple of 4, and the stride of x
  std::int64_t columns;
  const std::uint8_t* x;
  const std::int32_t* row_sums;
  const std::int32_t* panel;
  const std::int32_t* column_terms;
  const std::int32_t* column_factors;
  std::int32_t* y;
  std::int64_t y_stride;
};

// y = the sum over blocks of (x panel - x's sum * zero point) * both scales, for signed x and an unsigned panel.
struct ScaledProduct {
  std::int64_t rows;
  std::int64_t blocks;
  std::int64_t block_size;
  std::int64_t columns;
  const std::int8_t* x;
  // For each row and block: its scale, and the sum of its levels.
  const float* x_settings;
  const std::int32_t* panel;
  // For each block, one for each column of the panel.
  const float* scales;
  const float* zeros;
  float* y;
  std::int64_t y_stride;
};

struct ByteLoops {
  // y = (x - x_zero) part, for one unsigned row x, which is filled up to a multiple of 4. The codes are read as signed.
  void (*add_rows)(const NarrowMatrix& matrix, const Tile& part, const std::uint8_t* x, std::uint8_t x_zero,
                   std::int32_t* y);
  // Makes the signed panel of the columns from `column` on, and the sum of each column.
  void (*pack)(const NarrowMatrix& matrix, std::int64_t column, std::int32_t* panel, std::int32_t* sums);
  void (*multiply_exact)(const ExactProduct& product);

  // Writes a row's codes as unsigned bytes, and zeros up to `count`, which is a multiple of 64.
  void (*unpack)(const NarrowMatrix& matrix, std::int64_t row, std::int64_t count, std::uint8_t* target);
  // Turns the results of RowLoops::round into a row of ScaledProduct's x and x_settings.
  void (*pack_levels)(const float* levels, const float* scales, std::int64_t blocks, std::int64_t block_size,
                      std::int8_t* x, float* settings);
  void (*multiply_scaled)(const ScaledProduct& product);
};

// Null unless uses_vnni().
const ByteLoops* byte_loops();

}  // namespace dodiff::kernels
