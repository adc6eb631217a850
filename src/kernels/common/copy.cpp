#include "kernels/common/copy.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/message.hpp"
#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/copy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Axes are passed by value: a store of bytes could alias a reference, which would then be read again in every loop.
using Axis = StridedCopy::Axis;

// Rows of at least kChunk bytes. The last chunk of each overlaps the one before. Everything is counted in bytes.
template <std::int64_t kChunk>
void copy_in_chunks(const std::byte* source, std::byte* target, Axis rows, std::int64_t bytes) {
  const std::int64_t last = bytes - kChunk;
  for (std::int64_t row = 0; row < rows.size; ++row) {
    const std::byte* from = source + (row * rows.source);
    std::byte* to = target + (row * rows.target);
    for (std::int64_t done = 0; done < last; done += kChunk) std::memcpy(to + done, from + done, kChunk);
    std::memcpy(to + last, from + last, kChunk);
  }
}

void copy_rows(const std::byte* source, std::byte* target, Axis rows, std::int64_t bytes) {
  constexpr std::int64_t kWorthACall = 512;
  if (bytes >= kWorthACall) {
    for (std::int64_t row = 0; row < rows.size; ++row) {
      std::memcpy(target + (row * rows.target), source + (row * rows.source), static_cast<std::size_t>(bytes));
    }
  } else if (bytes >= 64) {
    copy_in_chunks<64>(source, target, rows, bytes);
  } else if (bytes >= 16) {
    copy_in_chunks<16>(source, target, rows, bytes);
  } else if (bytes >= 8) {
    copy_in_chunks<8>(source, target, rows, bytes);
  } else if (bytes >= 4) {
    copy_in_chunks<4>(source, target, rows, bytes);
  } else {
    copy_in_chunks<1>(source, target, rows, bytes);
  }
}

// Each row is one repeated element, and at least a vector long.
template <class T>
void fill_rows(const T* source, T* target, Axis rows, std::int64_t columns) {
  const std::int64_t last = columns - kLanes<T>;
  for (std::int64_t row = 0; row < rows.size; ++row) {
    T element;
    std::memcpy(&element, source + (row * rows.source), sizeof(T));
    const Vector<T> value = splat(element);
    T* to = target + (row * rows.target);
    DODIFF_UNROLL(4)
    for (std::int64_t column = 0; column < last; column += kLanes<T>) store(value, to + column);
    store(value, to + last);
  }
}

// Any strides. Strips of columns keep the lines that a transposition reads in cache from one row to the next.
template <class T>
void copy_elements(const T* source, T* target, Axis rows, Axis columns) {
  constexpr std::int64_t kShortRow = 8;
  constexpr std::int64_t kStrip = 256;
  if (columns.size < kShortRow && rows.size > columns.size) std::swap(rows, columns);
  for (std::int64_t first = 0; first < columns.size; first += kStrip) {
    const std::int64_t end = std::min(first + kStrip, columns.size);
    for (std::int64_t row = 0; row < rows.size; ++row) {
      const T* from = source + (row * rows.source);
      T* to = target + (row * rows.target);
      DODIFF_UNROLL(4)
      for (std::int64_t column = first; column < end; ++column) {
        std::memcpy(to + (column * columns.target), from + (column * columns.source), sizeof(T));
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Shuffles are cheapest within 128 bits, so a vector is handled as several such squares side by side.
template <class T>
constexpr std::int64_t kSquare = 16 / sizeof(T);

// A vector whose groups of 128 bits lie `stride` apart.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_groups(D tag, const T* source, std::int64_t stride) {
  constexpr auto kGroups = static_cast<std::int64_t>(hn::MaxLanes(D())) / kSquare<T>;
  if constexpr (kGroups == 1) {
    return hn::LoadU(tag, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_groups(half, source + (kGroups / 2 * stride), stride),
                       load_groups(half, source, stride));
  }
}

// Writes kSquare rows, each one vector long.
template <class D, class T>
HWY_INLINE void transpose_tile(D tag, const T* source, std::int64_t source_stride, T* target,
                               std::int64_t target_stride) {
  const std::int64_t group_stride = kSquare<T> * source_stride;
  const auto a = load_groups(tag, source, group_stride);
  const auto b = load_groups(tag, source + source_stride, group_stride);
  if constexpr (kSquare<T> == 2) {
    hn::StoreU(hn::InterleaveLower(tag, a, b), tag, target);
    hn::StoreU(hn::InterleaveUpper(tag, a, b), tag, target + target_stride);
  } else {
    const auto c = load_groups(tag, source + (2 * source_stride), group_stride);
    const auto d = load_groups(tag, source + (3 * source_stride), group_stride);
    const auto low_ac = hn::InterleaveLower(tag, a, c);
    const auto low_bd = hn::InterleaveLower(tag, b, d);
    const auto high_ac = hn::InterleaveUpper(tag, a, c);
    const auto high_bd = hn::InterleaveUpper(tag, b, d);
    hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, target);
    hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, target + target_stride);
    hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, target + (2 * target_stride));
    hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, target + (3 * target_stride));
  }
}

// At least one tile each way. Tiles at the edges overlap their neighbours.
template <class D, class T>
HWY_INLINE void transpose_patch(D tag, const T* source, T* target, Axis rows, Axis columns) {
  constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(D()));
  for (std::int64_t next_row = 0; next_row < rows.size; next_row += kSquare<T>) {
    const std::int64_t row = std::min(next_row, rows.size - kSquare<T>);
    for (std::int64_t next_column = 0; next_column < columns.size; next_column += kWidth) {
      const std::int64_t column = std::min(next_column, columns.size - kWidth);
      transpose_tile(tag, source + row + (column * columns.source), columns.source,
                     target + (row * rows.target) + column, rows.target);
    }
  }
}

// The source is contiguous along rows and the target along columns.
template <class D, class T>
void transpose(D tag, const T* source, T* target, Axis rows, Axis columns) {
  constexpr auto kWidth = static_cast<std::int64_t>(hn::MaxLanes(D()));
  constexpr auto kBytes = static_cast<std::int64_t>(sizeof(T));
  // A patch's lines of the source stay in cache until all of each has been read, unless their stride crowds them
  // into a few of the cache's sets. Then they are first copied together.
  constexpr std::int64_t kPatchRows = 256 / kBytes;
  constexpr std::int64_t kPatchColumns = 64;
  constexpr std::int64_t kCrowdingStride = 1024 / kBytes;
  const bool crowded = columns.source % kCrowdingStride == 0 && columns.size > 8;
  alignas(kAlignment) T staged[kPatchRows * kPatchColumns];
  for (std::int64_t next_top = 0; next_top < rows.size; next_top += kPatchRows) {
    const std::int64_t top = std::min(next_top, rows.size - kSquare<T>);
    const Axis down{.size = std::min(kPatchRows, rows.size - top), .source = 1, .target = rows.target};
    for (std::int64_t next_left = 0; next_left < columns.size; next_left += kPatchColumns) {
      const std::int64_t left = std::min(next_left, columns.size - kWidth);
      Axis across{.size = std::min(kPatchColumns, columns.size - left), .source = columns.source, .target = 1};
      const T* patch = source + top + (left * columns.source);
      if (crowded) {
        copy_rows(reinterpret_cast<const std::byte*>(patch), reinterpret_cast<std::byte*>(staged),
                  {.size = across.size, .source = columns.source * kBytes, .target = kPatchRows * kBytes},
                  down.size * kBytes);
        patch = staged;
        across.source = kPatchRows;
      }
      transpose_patch(tag, patch, target + (top * rows.target) + left, down, across);
    }
  }
}

#endif

// T is the unsigned integer of the elements' size.
template <class T>
void copy_matrix(const void* source, void* target, const Axis& rows, const Axis& columns) {
  constexpr auto kBytes = static_cast<std::int64_t>(sizeof(T));
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  if (columns.target == 1 && columns.source == 1) {
    const Axis in_bytes{.size = rows.size, .source = rows.source * kBytes, .target = rows.target * kBytes};
    if (columns.size > 0) {
      copy_rows(static_cast<const std::byte*>(source), static_cast<std::byte*>(target), in_bytes,
                columns.size * kBytes);
    }
    return;
  }
  if (columns.target == 1 && columns.source == 0 && columns.size >= kLanes<T>) {
    fill_rows(from, to, rows, columns.size);
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kBytes >= 4) {
    if (columns.target == 1 && rows.source == 1 && std::min(rows.size, columns.size) >= kSquare<T>) {
      if (columns.size >= 2 * kSquare<T>) {
        transpose(hn::CappedTag<T, 2 * kSquare<T>>(), from, to, rows, columns);
      } else {
        transpose(hn::CappedTag<T, kSquare<T>>(), from, to, rows, columns);
      }
      return;
    }
  }
#endif
  copy_elements(from, to, rows, columns);
}

StridedCopy::MatrixCopy choose_matrix_copy(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1: return copy_matrix<std::uint8_t>;
    case 2: return copy_matrix<std::uint16_t>;
    case 4: return copy_matrix<std::uint32_t>;
    case 8: return copy_matrix<std::uint64_t>;
    default: fail("cannot copy elements of {} bytes", element_bytes);
  }
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {
namespace {

HWY_EXPORT(choose_matrix_copy);

using Axis = StridedCopy::Axis;

// The axes in the target's order, without those of size 1, and joined where both layouts allow.
std::vector<Axis> coalesce(const Sizes& sizes, const Sizes& source_strides, const Sizes& target_strides) {
  std::vector<Axis> axes;
  axes.reserve(sizes.size());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    axes.push_back({.size = sizes[axis], .source = source_strides[axis], .target = target_strides[axis]});
  }
  std::ranges::sort(axes, std::greater(), [](const Axis& axis) { return std::abs(axis.target); });
  std::size_t kept = 0;
  for (Axis axis : axes) {
    if (kept > 0 && axes[kept - 1].source == axis.source * axis.size &&
        axes[kept - 1].target == axis.target * axis.size) {
      axis.size *= axes[--kept].size;
    }
    axes[kept++] = axis;
  }
  axes.resize(kept);
  return axes;
}

}  // namespace

StridedCopy::MatrixCopy matrix_copy(std::size_t element_bytes) {
  return HWY_DYNAMIC_DISPATCH(choose_matrix_copy)(element_bytes);
}

StridedCopy::StridedCopy(std::size_t element_bytes, const Sizes& sizes, const Sizes& source_strides,
                         const Sizes& target_strides)
    : element_bytes_(static_cast<std::int64_t>(element_bytes)), copy_(matrix_copy(element_bytes)) {
  const std::int64_t count = product(sizes);
  if (count == 0) return;
  outer_ = coalesce(sizes, source_strides, target_strides);
  if (!outer_.empty()) {
    columns_ = outer_.back();
    outer_.pop_back();
  }
  const bool gathers = columns_.source != 1 && columns_.source != 0;
  if (!outer_.empty()) {
    // A transposition pairs the target's contiguous axis with the source's.
    auto chosen = gathers ? std::ranges::find(outer_, 1, &Axis::source) : outer_.end();
    if (chosen == outer_.end()) --chosen;
    rows_ = *chosen;
    outer_.erase(chosen);
  }

  constexpr std::int64_t kPiece = 16;
  const double nanoseconds = streaming_nanoseconds(static_cast<double>(count * element_bytes_) * (gathers ? 3 : 2));
  const std::int64_t matrices = count / (rows_.size * columns_.size);
  piece_ = gathers ? kPiece : 1;
  // With too few rows to share out evenly, the columns are cut instead.
  const std::int64_t row_pieces = matrices * ceil_divide(rows_.size, piece_);
  cuts_columns_ = columns_.size > rows_.size && row_pieces < 4 * Blocks::worthwhile(nanoseconds);
  if (cuts_columns_) piece_ = kPiece;
  blocks_ = Blocks(matrices * ceil_divide((cuts_columns_ ? columns_ : rows_).size, piece_), nanoseconds);
}

void StridedCopy::run(const KernelCall& call, const void* source, void* target) const {
  const auto* from = static_cast<const std::byte*>(source);
  auto* to = static_cast<std::byte*>(target);
  if (blocks_.parallel()) {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte*) { run_block(block, from, to); });
  } else if (blocks_.count() == 1) {
    if (outer_.empty()) {
      copy_(from, to, rows_, columns_);
    } else {
      run_block(0, from, to);
    }
  }
}

void StridedCopy::run_block(std::int64_t block, const std::byte* source, std::byte* target) const {
  Axis rows = rows_;
  Axis columns = columns_;
  Axis& cut = cuts_columns_ ? columns : rows;
  const std::int64_t length = cut.size;
  const std::int64_t pieces = ceil_divide(length, piece_);
  const std::int64_t begin = blocks_.begin(block);

  std::array<std::int64_t, 64> index;  // every axis has at least two elements, so there are fewer
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t matrix = begin / pieces;
  for (std::size_t axis = outer_.size(); axis-- > 0;) {
    index[axis] = matrix % outer_[axis].size;
    matrix /= outer_[axis].size;
    from += index[axis] * outer_[axis].source;
    to += index[axis] * outer_[axis].target;
  }

  std::int64_t first = begin % pieces;
  for (std::int64_t left = blocks_.end(block) - begin; left > 0; left -= pieces - first, first = 0) {
    const std::int64_t start = first * piece_;
    cut.size = std::min(length - start, left * piece_);
    copy_(source + ((from + (start * cut.source)) * element_bytes_),
          target + ((to + (start * cut.target)) * element_bytes_), rows, columns);
    for (std::size_t axis = outer_.size(); axis-- > 0;) {
      const Axis& outer = outer_[axis];
      from += outer.source;
      to += outer.target;
      if (++index[axis] < outer.size) break;
      index[axis] = 0;
      from -= outer.size * outer.source;
      to -= outer.size * outer.target;
    }
  }
}

Blocks zeroing_blocks(std::size_t bytes) {
  return {static_cast<std::int64_t>(bytes), streaming_nanoseconds(static_cast<double>(bytes)), kAlignment};
}

void fill_zeros(const KernelCall& call, void* target, std::size_t bytes) {
  const Blocks blocks = zeroing_blocks(bytes);
  if (blocks.parallel()) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte*) {
      std::memset(static_cast<std::byte*>(target) + blocks.begin(block), 0,
                  static_cast<std::size_t>(blocks.end(block) - blocks.begin(block)));
    });
  } else if (bytes > 0) {
    std::memset(target, 0, bytes);
  }
}

}  // namespace dodiff::kernels
#endif
