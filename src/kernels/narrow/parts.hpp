#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/blocks.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/narrow/narrow_matrix.hpp"
#include "kernels/narrow/row_loops.hpp"

// What the products by narrow matrices share: the ways to cut their work, and the product of one part.
namespace dodiff::kernels {

// A rough time for one core to read the matrix, and to multiply `rows` rows by it.
double product_nanoseconds(const NarrowMatrix& matrix, std::int64_t rows);

// Tiles of a result. Every tile widens or packs its own columns of the weights, so rows are cut only if there are many.
class ResultTiles {
 public:
  ResultTiles(std::int64_t rows, std::int64_t columns, std::int64_t column_unit, double nanoseconds);

  std::int64_t count() const { return row_parts_ * column_parts_; }
  Tile operator[](std::int64_t index) const;

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t unit_;
  std::int64_t row_parts_ = 1;
  std::int64_t column_parts_ = 1;
};

// Tiles of a matrix whose rows are summed over. They are as wide as the L1 cache allows, so that memory is read in
// long runs. Each band of rows has its own partial sums.
class Bands {
 public:
  static constexpr std::int64_t kMostColumns = 4096;

  Bands(const NarrowMatrix& matrix, std::int64_t rows, std::int64_t tallest);

  std::int64_t count() const { return bands() * across_; }
  std::int64_t bands() const { return ceil_divide(rows_, height_); }
  std::int64_t band_of(std::int64_t index) const { return index / across_; }
  Tile operator[](std::int64_t index) const;

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t width_;
  std::int64_t across_;
  std::int64_t height_;
};

// Multiplies many rows by a narrow matrix, or by its transpose, widening one block of it at a time.
class BlockProduct {
 public:
  // Sums of this many products of centred bytes are exact in a float.
  static constexpr std::int64_t kDepth = 256;

  // `precision` is Gemm's.
  BlockProduct(bool transposed, DType precision);

  std::int64_t panel_columns() const { return gemm_.routines().panel_columns; }
  // The widest block.
  std::int64_t columns() const { return columns_; }
  std::size_t scratch_bytes(std::int64_t rows) const;

  // y = x block, or y += x block. The block is a tile of the right operand, so its rows are terms. `next` is
  // prefetched.
  void multiply(const NarrowMatrix& matrix, const Tile& block, const Tile& next, std::int64_t rows,
                const Matrix<const float>& x, const Matrix<float>& y, std::byte* scratch, bool accumulate,
                const Epilogue* epilogue) const;

 private:
  // Widens a block into the form that Gemm::pack gives.
  void pack(const NarrowMatrix& matrix, const Tile& block, float* packed, float* staged) const;

  Gemm<float> gemm_;
  const RowLoops* loops_ = &row_loops();
  bool transposed_;
  std::int64_t columns_;
};

}  // namespace dodiff::kernels
