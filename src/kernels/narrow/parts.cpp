#include "kernels/narrow/parts.hpp"

#include <algorithm>

#include "kernels/common/lookahead.hpp"

namespace dodiff::kernels {
namespace {

// A transposed block is widened this many rows at a time, which stay in the L1 cache until they are turned.
constexpr std::int64_t kStagedRows = 16;
constexpr std::int64_t kStagedStride = BlockProduct::kDepth + kColumnUnit;

}  // namespace

double product_nanoseconds(const NarrowMatrix& matrix, std::int64_t rows) {
  const auto elements = static_cast<double>(matrix.rows * matrix.columns);
  return streaming_nanoseconds(static_cast<double>(matrix.rows * matrix.row_bytes)) +
         elements * static_cast<double>(rows) / 100;
}

ResultTiles::ResultTiles(std::int64_t rows, std::int64_t columns, std::int64_t column_unit, double nanoseconds)
    : rows_(rows), columns_(columns), unit_(column_unit) {
  // Narrower tiles would read x too often, and shorter ones would widen the weights too often.
  constexpr std::int64_t kGoodColumns = 128;
  constexpr std::int64_t kGoodRows = 256;
  constexpr std::int64_t kFewestRows = 24;
  constexpr std::int64_t kUsualTiles = 8;
  const std::int64_t units = ceil_divide(columns, unit_);
  for (const std::int64_t wanted = Blocks::worthwhile(nanoseconds); count() < wanted;) {
    // Two halves of an odd number of units would leave a thread idle.
    const bool can_cut =
        units >= column_parts_ * 2 && (count() > 1 || units % 2 == 0 || units > 16 || rows < kGoodRows);
    const bool is_tall = rows >= row_parts_ * 2 * kGoodRows;
    if (can_cut && (columns >= column_parts_ * 2 * kGoodColumns || (count() < kUsualTiles && !is_tall))) {
      column_parts_ *= 2;
    } else if (is_tall || (count() == 1 && rows >= 2 * kFewestRows)) {
      row_parts_ *= 2;
    } else {
      break;
    }
  }
  if (column_parts_ == 1 && row_parts_ > 1 && row_parts_ < kUsualTiles && columns >= 2 * kGoodColumns)
    column_parts_ = 2;
}

Tile ResultTiles::operator[](std::int64_t index) const {
  const auto row = [&](std::int64_t part) { return rows_ * part / row_parts_; };
  const auto column = [&](std::int64_t part) {
    return std::min(columns_, ceil_divide(columns_, unit_) * part / column_parts_ * unit_);
  };
  const std::int64_t i = index / column_parts_;
  const std::int64_t j = index % column_parts_;
  return {row(i), row(i + 1) - row(i), column(j), column(j + 1) - column(j)};
}

Bands::Bands(const NarrowMatrix& matrix, std::int64_t rows, std::int64_t tallest)
    : rows_(matrix.rows),
      columns_(matrix.columns),
      width_(round_up(ceil_divide(columns_, ceil_divide(columns_, kMostColumns)), 128)),
      across_(ceil_divide(columns_, width_)) {
  constexpr std::int64_t kRowUnit = 32;
  const std::int64_t wanted = ceil_divide(Blocks::worthwhile(product_nanoseconds(matrix, rows)), across_);
  // Each band writes its sums, and they are read again.
  const std::int64_t bands = std::min(wanted, std::max<std::int64_t>(2, rows_ / (4 * kRowUnit)) / 2 * 2);
  height_ = std::min(tallest, round_up(ceil_divide(rows_, bands), kRowUnit));
}

Tile Bands::operator[](std::int64_t index) const {
  const std::int64_t row = band_of(index) * height_;
  const std::int64_t column = index % across_ * width_;
  return {row, std::min(height_, rows_ - row), column, std::min(width_, columns_ - column)};
}

// A block fills a part of the L2 cache, which is larger on processors with wider vectors.
BlockProduct::BlockProduct(bool transposed, DType precision)
    : gemm_(precision), transposed_(transposed), columns_(panel_columns() >= 64 ? 256 : 128) {}

std::size_t BlockProduct::scratch_bytes(std::int64_t rows) const {
  return static_cast<std::size_t>(kDepth * columns_ + kStagedRows * kStagedStride) * sizeof(float) +
         gemm_.scratch_bytes({rows, kDepth, gemm_.rounds() ? columns_ : 1}, gemm_.rounds());
}

void BlockProduct::pack(const NarrowMatrix& matrix, const Tile& block, float* packed, float* staged) const {
  const auto [k, depth, column, columns] = block;
  const std::int64_t panel = panel_columns();
  if (!transposed_) {
    loops_->widen(matrix, block, {packed, panel, panel, depth * panel});
    return;
  }
  for (std::int64_t j = 0, step = std::min(kStagedRows, panel); j < columns; j += step) {
    const std::int64_t count = std::min(step, columns - j);
    loops_->widen(matrix, {column + j, count, k, depth}, {staged, kStagedStride});
    std::fill(staged + count * kStagedStride, staged + step * kStagedStride, 0.0F);
    gemm_.copy({staged, 1, kStagedStride}, depth, step, {packed + j / panel * depth * panel + j % panel, panel});
  }
}

void BlockProduct::multiply(const NarrowMatrix& matrix, const Tile& block, const Tile& next, std::int64_t rows,
                            const Matrix<const float>& x, const Matrix<float>& y, std::byte* scratch, bool accumulate,
                            const Epilogue* epilogue) const {
  const auto stored = [&](const Tile& tile) {
    return transposed_ ? Tile{tile.column, tile.columns, tile.row, tile.rows} : tile;
  };
  auto* const wide = reinterpret_cast<float*>(scratch);
  float* const staged = wide + kDepth * columns_;
  auto* const rest = reinterpret_cast<std::byte*>(staged + kStagedRows * kStagedStride);
  // Gemm rounds as it packs. Its rows are not a power of two apart, which would crowd a few sets of the cache.
  const std::int64_t stride = (transposed_ ? kDepth : columns_) + kColumnUnit;
  if (gemm_.rounds()) {
    loops_->widen(matrix, stored(block), {wide, stride});
  } else {
    pack(matrix, block, wide, staged);
  }
  if (const Tile ahead = stored(next); ahead.rows > 0 && ahead.columns > 0) {
    Lookahead::of_this_thread().add(matrix.at(ahead.row, ahead.column), ahead.columns * bits_of(matrix.encoding) / 8,
                                    ahead.rows, matrix.row_bytes);
  }
  const GemmSizes sizes{rows, block.rows, block.columns};
  if (gemm_.rounds()) {
    const Matrix<const float> plain{wide, stride};
    gemm_.multiply(sizes, x, transposed_ ? plain.transposed() : plain, y, rest, accumulate, epilogue);
  } else {
    const Packed<float> packed{wide, sizes.depth, round_up(sizes.columns, panel_columns())};
    gemm_.multiply(sizes, x, packed, y, rest, accumulate, epilogue);
  }
}

}  // namespace dodiff::kernels
