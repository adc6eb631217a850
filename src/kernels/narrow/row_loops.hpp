#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "kernels/narrow/narrow_matrix.hpp"

// The vector loops that go along a narrow matrix's rows, and read each element at its own column.
namespace dodiff::kernels {

// A part of a matrix starts at a multiple of this many columns. A buffer needs room for this many floats more than it
// is given.
inline constexpr std::int64_t kColumnUnit = 16;

// Element (i, j) lies at data + i * row_stride + j / panel_columns * panel_stride + j % panel_columns. The last vector
// of a panel's row is filled. With no panels, nothing past a row's end is written.
struct WideTarget {
  float* data;
  std::int64_t row_stride;
  std::int64_t panel_columns = 0;  // a power of two
  std::int64_t panel_stride = 0;
};

struct RowLoops {
  // Writes a part of the matrix as floats.
  void (*widen)(const NarrowMatrix& matrix, const Tile& part, const WideTarget& target);
  // y = x part, or y += x part, for one row x. The part lies in one row of blocks, which have one column or all.
  // `scratch` has room for three rows of the part, each up to kColumnUnit.
  void (*add_rows)(const NarrowMatrix& matrix, const Tile& part, const float* x, float* y, bool accumulate,
                   float* scratch);
  // The scales and zero points of `count` blocks from `first` on. The zero points are those of the codes as signed
  // numbers, so unsigned codes have lost the middle level.
  void (*settings)(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, float* scales, float* zeros);
  // round_to_int8 of one row, as whole numbers and one scale for each block. `block` is a multiple of kColumnUnit, and
  // the last one is filled with zeros.
  void (*round)(const float* x, std::int64_t count, std::int64_t block, float* levels, float* scales);
  bool (*all_finite)(const float* x, std::int64_t count);
};

// Those of the instruction set in use.
const RowLoops& row_loops();

}  // namespace dodiff::kernels
