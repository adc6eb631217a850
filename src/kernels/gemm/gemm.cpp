#include "kernels/gemm/gemm.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/lookahead.hpp"
#include "kernels/gemm/far_operands.hpp"

namespace dodiff::kernels {
namespace {

constexpr std::int64_t kMostDepth = 320;
constexpr std::int64_t kFirstCacheBytes = std::int64_t{32} << 10;
// Rows are taken this many at a time, a multiple of every tile's height; the last run may be half as long again.
constexpr std::int64_t kRowRun = 48;
constexpr std::int64_t kMostRows = kRowRun * 3 / 2;
// Up to this many rows, b is read so few times that packing it costs more than it saves.
constexpr std::int64_t kFewRows = 6;
// A transposed left operand is rounded into strips of this many rows: whole tiles that nearly fill a vector.
constexpr std::int64_t kRoundedStripRows = 12;
static_assert(2 * kMostDepth <= kMostRoundedTerms && kMostRows <= kMostScatteredColumns);

template <class T>
constexpr std::int64_t kBytes = sizeof(T);

constexpr auto kConsecutive = [] {
  std::array<std::int64_t, kMostDepth> offsets{};
  for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] = static_cast<std::int64_t>(i);
  return offsets;
}();

const std::int64_t* listed(const Spacing& spacing, std::int64_t count, std::int64_t* storage) {
  if (spacing.offsets != nullptr) return spacing.offsets;
  if (spacing.stride == 1) return kConsecutive.data();
  const std::int64_t stride = spacing.stride;
  DODIFF_UNROLL(4)
  for (std::int64_t i = 0; i < count; ++i) storage[i] = i * stride;
  return storage;
}

// The distance between rounded rows. An odd number of cache lines spreads them over the cache's sets.
std::int64_t rounded_stride(std::int64_t words) { return round_up(words + kRoundingSlack, 16) | 16; }

// Where a tile finds the rows and terms of a copy of the left operand: row i is in the strip i / rows.
struct Strips {
  std::int64_t rows;
  std::int64_t stride;
};

bool starts_adjacent(const Spacing& spacing, std::int64_t count) { return count > 1 && spacing[1] == spacing[0] + 1; }

// The rounded copy is written in the order in which the operand lies.
template <class T>
Strips rounded_strips(const Matrix<const T>& a, const GemmSizes& sizes, std::int64_t words) {
  if (starts_adjacent(a.rows, sizes.rows) && !starts_adjacent(a.columns, sizes.depth))
    return {kRoundedStripRows, kRoundedStripRows * words + kRoundingSlack};
  return {1, rounded_stride(words)};
}

std::int64_t run_length(std::int64_t rows_left) { return rows_left <= kMostRows ? rows_left : kRowRun; }

// Whether a matrix is worth fetching in advance. One of this size is often a block's part of a far one.
template <class T>
bool is_large(std::int64_t rows, std::int64_t columns) {
  return is_far<T>(4 * rows, columns);
}

// Has the tiles fetch the run of rows that starts at `row`, for one part of b. After the last comes the first run for
// the next terms.
template <class T>
void expect_next_run(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<T>& c, const Tile& part,
                     std::int64_t row) {
  const auto [k, depth, column, columns] = part;
  if (row < sizes.rows) {
    const std::int64_t rows = run_length(sizes.rows - row);
    if (is_large<T>(sizes.rows, sizes.columns)) expect(c.from(row, column), rows, columns);
    if (is_large<T>(sizes.rows, sizes.depth)) expect(a.from(row, k), rows, depth);
  } else if (k + depth < sizes.depth && sizes.rows >= kRowRun / 2) {
    expect(a.from(0, k + depth), run_length(sizes.rows), std::min(depth, sizes.depth - k - depth));
  }
}

void finish_all(const GemmSizes& sizes, const Epilogue* epilogue) {
  if (epilogue != nullptr) epilogue->run({0, sizes.rows, 0, sizes.columns});
}

// Does a product that has a size of 0, and says whether this is one.
template <class T>
bool multiply_if_empty(const GemmSizes& sizes, const Matrix<T>& c, bool accumulate, const Epilogue* epilogue) {
  if (sizes.rows == 0 || sizes.columns == 0) return true;
  if (sizes.depth > 0) return false;
  for (std::int64_t i = 0; !accumulate && i < sizes.rows; ++i) std::fill_n(c.data + c.rows[i], sizes.columns, T{});
  finish_all(sizes, epilogue);
  return true;
}

}  // namespace

std::int64_t depth_block(std::int64_t depth) {
  if (depth <= kMostDepth) return std::max<std::int64_t>(depth, 1);
  return round_up(ceil_divide(depth, ceil_divide(depth, kMostDepth)), 16);
}

// All of a product but its right operand.
template <class T>
struct Gemm<T>::Product {
  const GemmSizes& sizes;
  const Matrix<const T>& a;
  const Matrix<T>& c;
  std::byte* scratch;
  bool accumulate;
  const Epilogue* epilogue;
};

template <class T>
Gemm<T>::Gemm(DType precision) : routines_(&tile_routines(T{})), copy_(matrix_copy(sizeof(T))) {
  if constexpr (sizeof(T) == 4) {
    if (precision == bfloat16) rounding_ = &rounding_routines();
  }
}

template <class T>
std::int64_t Gemm<T>::terms_in_block(std::int64_t depth) const {
  return depth_block(words(depth)) * (rounds() ? rounding_->terms : 1);
}

template <class T>
std::size_t Gemm<T>::left_bytes(const GemmSizes& sizes) const {
  const std::int64_t rows = round_up(std::min(sizes.rows, kMostRows), rounds() ? kRoundedStripRows : kStripRows);
  const std::int64_t depth = std::min(words(sizes.depth), kMostDepth);
  return aligned(static_cast<std::size_t>(rows * (rounds() ? rounded_stride(depth) : depth)) * sizeof(T));
}

// A block of b, which every row of tiles reads from the second cache. Processors with wider vectors have more of that.
template <class T>
std::int64_t Gemm<T>::block_bytes() const {
  return std::int64_t{routines_->lanes * kBytes<T> >= 64 ? 400 : 192} << 10;
}

template <class T>
std::int64_t Gemm<T>::panel_width(std::int64_t columns) const {
  return columns >= routines_->panel_columns ? routines_->panel_columns : round_up(columns, routines_->lanes);
}

template <class T>
std::int64_t Gemm<T>::column_block(std::int64_t depth, std::int64_t columns) const {
  if (depth * round_up(columns, routines_->panel_columns) * kBytes<T> <= block_bytes()) return columns;
  const std::int64_t most_panels = block_bytes() / (depth * routines_->panel_columns * kBytes<T>);
  const std::int64_t panels = ceil_divide(columns, routines_->panel_columns);
  return ceil_divide(panels, ceil_divide(panels, most_panels)) * routines_->panel_columns;
}

template <class T>
std::size_t Gemm<T>::scratch_bytes(const GemmSizes& sizes, bool may_copy_left) const {
  const std::int64_t columns = std::max(sizes.columns, routines_->panel_columns);
  const std::int64_t right = std::min(words(sizes.depth), kMostDepth) * packed_size(1, columns) * kBytes<T>;
  return (may_copy_left || rounds() ? left_bytes(sizes) : 0) +
         aligned(static_cast<std::size_t>(std::min(right, block_bytes())));
}

template <class T>
std::int64_t Gemm<T>::packed_size(std::int64_t depth, std::int64_t columns) const {
  return columns == 0 ? 0 : words(depth) * round_up(columns, panel_width(columns));
}

template <class T>
void Gemm<T>::copy(const Matrix<const T>& source, std::int64_t rows, std::int64_t columns,
                   const Matrix<T>& target) const {
  copy_(source.data, target.data, {rows, source.rows.stride, target.rows.stride}, {columns, source.columns.stride, 1});
}

template <class T>
void Gemm<T>::pack_block(const Matrix<const T>& b, std::int64_t rows, std::int64_t columns,
                         const Panels<T>& target) const {
  const std::int64_t width = routines_->panel_columns;
  // Whole vectors of a transposed operand are turned in registers.
  const bool turned = b.rows.contiguous() && !b.columns.contiguous();
  const std::int64_t whole = turned ? columns / routines_->lanes * routines_->lanes : 0;
  for (std::int64_t j = 0; j < whole; j += width) {
    copy(b.from(0, j), rows, std::min(width, whole - j),
         {target.data + j / width * target.panel_stride, target.row_stride});
  }
  if (whole == columns) return;
  routines_->pack(
      b.from(0, whole), rows, columns - whole,
      {target.data + whole / width * target.panel_stride + whole % width, target.row_stride, target.panel_stride});
}

// pack_block, with rounding if this Gemm rounds.
template <class T>
void Gemm<T>::pack_terms(const Matrix<const T>& b, std::int64_t rows, std::int64_t columns,
                         const Panels<T>& target) const {
  if (!rounds()) return pack_block(b, rows, columns, target);
  const std::int64_t width = routines_->panel_columns;
  if (b.columns.contiguous()) return rounding_->across(b, rows, columns, target, width);
  constexpr std::int64_t kStagedColumns = 16;
  alignas(kAlignment) std::array<T, kStagedColumns*(kMostDepth + 2 * kRoundingSlack)> staged;
  const std::int64_t stride = rounded_stride(words(rows));
  for (std::int64_t j = 0, count = 0; j < columns; j += count) {
    count = std::min({kStagedColumns, width, columns - j});
    rounding_->along(b.from(0, j).transposed(), count, rows, staged.data(), stride);
    pack_block({staged.data(), 1, stride}, words(rows), count,
               {target.data + j / width * target.panel_stride + j % width, target.row_stride, target.panel_stride});
  }
}

// The packed form has each depth block in turn, and within it each panel.
template <class T>
void Gemm<T>::pack(const Matrix<const T>& b, std::int64_t depth, std::int64_t columns, T* packed, std::int64_t begin,
                   std::int64_t end) const {
  const std::int64_t width = panel_width(columns);
  const std::int64_t block = terms_in_block(depth);
  for (std::int64_t k = 0; k < depth; k += block) {
    const std::int64_t rows = std::min(block, depth - k);
    pack_terms(b.from(k, begin), rows, end - begin,
               {packed + packed_size(k, columns) + begin * words(rows), width, words(rows) * width});
  }
}

template <class T>
bool Gemm<T>::uses_dots(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b) const {
  if (rounds() || !a.strided() || !a.columns.contiguous() || !b.rows.contiguous()) return false;
  // Each result costs a sum across a vector, which only a long or a lone row repays.
  const std::int64_t fewest = std::min(sizes.rows, sizes.columns);
  return fewest <= kFewRows && sizes.depth >= 2 * routines_->lanes * fewest;
}

template <class T>
bool Gemm<T>::reads_in_place(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b) const {
  if (uses_dots(sizes, a, b)) return true;
  if (rounds() || !b.strided() || !b.columns.contiguous()) return false;
  const std::int64_t row_bytes = std::abs(b.rows.stride) * kBytes<T>;
  return sizes.rows <= kFewRows || b.rows.stride == panel_width(sizes.columns) ||
         row_bytes * std::min(sizes.depth, kMostDepth) <= kFirstCacheBytes;
}

template <class T>
bool Gemm<T>::copies_left(const GemmSizes& sizes, const Matrix<const T>& a) const {
  if (rounds()) return true;
  // A lone row gains nothing. It may also be a product's one column, turned, for which the scratch has no room.
  if (sizes.rows == 1) return false;
  if (!a.strided() || a.columns.contiguous() || !a.rows.contiguous() || sizes.columns <= 2 * routines_->panel_columns)
    return false;
  return std::abs(a.columns.stride) * kBytes<T> * std::min(sizes.depth, kMostDepth) > kFirstCacheBytes / 2;
}

// Adds the terms of one part of b, given as a tile of it, to every row of c.
template <class T>
void Gemm<T>::multiply_block(const Product& product, const Tile& part, const Panels<const T>& b) const {
  const auto [k, depth, column, columns] = part;
  const bool copies = copies_left(product.sizes, product.a);
  Lookahead& lookahead = Lookahead::of_this_thread();
  std::array<std::int64_t, kMostDepth> a_depths;
  std::array<std::int64_t, kMostRows> a_rows;
  std::array<std::int64_t, kMostRows> c_rows;
  const std::int64_t longest = std::min(product.sizes.rows, kMostRows);
  const Strips strips =
      rounds() ? rounded_strips(product.a, product.sizes, words(depth)) : Strips{kStripRows, kStripRows * depth};
  const std::int64_t* depths =
      listed(copies ? strips.rows : product.a.from(0, k).columns, words(depth), a_depths.data());
  listed(product.a.rows, longest, a_rows.data());
  for (std::int64_t i = 0, first = 0; copies && i < longest; first += strips.stride) {
    for (std::int64_t place = 0; place < strips.rows && i < longest; ++place) a_rows[i++] = first + place;
  }
  listed(product.c.rows, longest, c_rows.data());
  // Every run has the same offsets, unless they are listed.
  const auto offsets = [](const Spacing& spacing, const std::array<std::int64_t, kMostRows>& strided) {
    if (spacing.offsets != nullptr) return spacing.offsets;
    return spacing.stride == 1 ? kConsecutive.data() : strided.data();
  };

  for (std::int64_t row = 0, rows = 0; row < product.sizes.rows; row += rows) {
    rows = run_length(product.sizes.rows - row);
    Matrix<const T> a = product.a.from(row, k);
    if (copies) {
      T* copied = reinterpret_cast<T*>(product.scratch);
      if (!rounds()) {
        routines_->pack_left(a.data, a.columns.stride, rows, depth, copied);
      } else if (strips.rows == 1) {
        rounding_->along(a, rows, depth, copied, strips.stride);
      } else {
        rounding_->across(a.transposed(), depth, rows, {copied, strips.rows, strips.stride}, strips.rows);
      }
      a = {copied, Spacing(a_rows.data())};
    }
    const Matrix<T> c = product.c.from(row, column);
    expect_next_run(product.sizes, product.a, product.c, part, row + rows);
    (rounds() ? rounding_->multiply : routines_->multiply)({{rows, words(depth), columns},
                                                            a.data,
                                                            offsets(a.rows, a_rows),
                                                            depths,
                                                            b,
                                                            c.data,
                                                            offsets(c.rows, c_rows),
                                                            product.accumulate || k > 0,
                                                            &lookahead});
    if (product.epilogue != nullptr && k + depth == product.sizes.depth) {
      product.epilogue->run({row, rows, column, columns});
    }
  }
}

template <class T>
void Gemm<T>::multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<T>& c,
                       std::byte* scratch, bool accumulate, const Epilogue* epilogue) const {
  if (multiply_if_empty(sizes, c, accumulate, epilogue)) return;
  const GemmSizes swapped{sizes.columns, sizes.depth, sizes.rows};
  if (c.strided() && uses_dots(sizes, a, b)) {
    if (sizes.columns <= sizes.rows) {
      routines_->dots(sizes, a, b, c, accumulate);
    } else {
      routines_->dots(swapped, b.transposed(), a.transposed(), c.transposed(), accumulate);
    }
    finish_all(sizes, epilogue);
    return;
  }
  // One column would fill one lane of each vector, but as a row it fills them all.
  if (!rounds() && sizes.columns == 1 && sizes.rows > 1 && a.strided() && a.rows.contiguous() && c.rows.contiguous()) {
    multiply(swapped, b.transposed(), a.transposed(), {c.data, sizes.rows}, scratch, accumulate);
    finish_all(sizes, epilogue);
    return;
  }

  const Product product{sizes, a, c, scratch, accumulate, epilogue};
  T* packed = reinterpret_cast<T*>(scratch + (copies_left(sizes, a) ? left_bytes(sizes) : 0));
  const std::int64_t panel = routines_->panel_columns;
  const std::int64_t block = terms_in_block(sizes.depth);
  const std::int64_t width = panel_width(sizes.columns);
  // A last vector that is not whole cannot be read in place.
  std::int64_t in_place = 0;
  if (b.columns.contiguous() && reads_in_place(sizes, a, b)) {
    in_place = sizes.columns % routines_->lanes == 0 ? sizes.columns : sizes.columns / panel * panel;
  }
  const std::int64_t most_columns = column_block(words(block), sizes.columns);
  for (std::int64_t j = 0, columns = 0; j < sizes.columns; j += columns) {
    columns = std::min(most_columns, (j < in_place ? in_place : sizes.columns) - j);
    for (std::int64_t k = 0; k < sizes.depth; k += block) {
      const std::int64_t depth = std::min(block, sizes.depth - k);
      Panels<const T> panels{b.from(k, j).data, b.rows.stride, panel};
      if (j >= in_place) {
        pack_terms(b.from(k, j), depth, columns, {packed, width, words(depth) * width});
        panels = {packed, width, words(depth) * width};
        const std::int64_t next_k = k + block < sizes.depth ? k + block : 0;
        if (const std::int64_t next_j = next_k > 0 ? j : j + columns;
            next_j < sizes.columns && is_large<T>(sizes.depth, sizes.columns)) {
          expect(b.from(next_k, next_j), std::min(block, sizes.depth - next_k),
                 std::min(most_columns, sizes.columns - next_j));
        }
      }
      multiply_block(product, {k, depth, j, columns}, panels);
    }
  }
}

template <class T>
void Gemm<T>::multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Packed<T>& b, const Matrix<T>& c,
                       std::byte* scratch, bool accumulate, const Epilogue* epilogue) const {
  if (multiply_if_empty(sizes, c, accumulate, epilogue)) return;
  const Product product{sizes, a, c, scratch, accumulate, epilogue};
  const std::int64_t block = terms_in_block(b.depth);
  const std::int64_t width = panel_width(b.columns);
  const std::int64_t most_columns = column_block(words(block), sizes.columns);
  const auto panels_at = [&](std::int64_t k, std::int64_t j) {
    return b.data + packed_size(b.first_row + k, b.columns) +
           (b.first_column + j) * words(std::min(block, sizes.depth - k));
  };
  // With few rows, the tiles would ask for the next block too late, and compete with their own loads.
  const bool looks_ahead = sizes.rows >= kRowRun / 2 && is_far<T>(words(sizes.depth), sizes.columns);
  for (std::int64_t j = 0; j < sizes.columns; j += most_columns) {
    for (std::int64_t k = 0; k < sizes.depth; k += block) {
      const std::int64_t depth = std::min(block, sizes.depth - k);
      const T* panels = panels_at(k, j);
      const std::int64_t next_k = k + block < sizes.depth ? k + block : 0;
      if (const std::int64_t next_j = next_k > 0 ? j : j + most_columns; looks_ahead && next_j < sizes.columns) {
        const std::int64_t elements =
            packed_size(std::min(block, sizes.depth - next_k), std::min(most_columns, sizes.columns - next_j));
        Lookahead::of_this_thread().add(panels_at(next_k, next_j), elements * kBytes<T>);
      }
      multiply_block(product, {k, depth, j, std::min(most_columns, sizes.columns - j)},
                     {panels, width, words(depth) * width});
    }
  }
}

template <class T>
void Gemm<T>::multiply(const GemmSizes& sizes, const Matrix<const T>& a, const Panels<const T>& b, const Matrix<T>& c,
                       std::byte* scratch, const Epilogue* epilogue) const {
  if (multiply_if_empty(sizes, c, false, epilogue)) return;
  const Product product{sizes, a, c, scratch, false, epilogue};
  T* packed = reinterpret_cast<T*>(scratch + left_bytes(sizes));
  const std::int64_t panel = routines_->panel_columns;
  const std::int64_t block = terms_in_block(sizes.depth);
  const std::int64_t width = panel_width(sizes.columns);
  const std::int64_t most_columns = column_block(words(block), sizes.columns);
  for (std::int64_t j = 0; j < sizes.columns; j += most_columns) {
    const std::int64_t columns = std::min(most_columns, sizes.columns - j);
    for (std::int64_t k = 0; k < sizes.depth; k += block) {
      const std::int64_t depth = std::min(block, sizes.depth - k);
      for (std::int64_t first = 0; first < columns; first += panel) {
        const Matrix<const T> terms{b.data + (j + first) / panel * b.panel_stride + k * b.row_stride, b.row_stride};
        const std::int64_t count = std::min(panel, columns - first);
        pack_terms(terms, depth, count, {packed + first * words(depth), width, 0});
        expect(terms.from(depth, 0), std::min(block, sizes.depth - k - depth), count);
      }
      multiply_block(product, {k, depth, j, columns}, {packed, width, words(depth) * width});
    }
  }
}

template class Gemm<float>;
template class Gemm<double>;

}  // namespace dodiff::kernels
