#include "kernels/narrow/row_loops.hpp"

#include <algorithm>
#include <bit>

#include "dodiff/compiler.h"
#include "kernels/narrow/read_ahead.hpp"
#include "kernels/narrow/rounding.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/row_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/narrow/codes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// The columns that are widened with one reading of their settings.
constexpr std::int64_t kRun = 256;
// A product adds this many rows to its sums at a time, while it prefetches as many.
constexpr int kRowGroup = 8;

// The scales and zero points of a run of columns, for each column or for each vector.
class RunSettings {
 public:
  RunSettings(const NarrowMatrix& matrix, std::int64_t column, std::int64_t count)
      : matrix_(matrix),
        across_(matrix.blocks_across()),
        total_(matrix.block_count()),
        first_(column / matrix.block_columns),
        blocks_((column + count - 1) / matrix.block_columns + 1 - first_),
        count_(count),
        by_vector_(blocks_ == 1 || matrix.block_columns % kWidth == 0) {
    if (!matrix.has_codes()) return;
    std::fill_n(scales_, round_up(count, kWidth), 1.0F);
    std::fill_n(zeros_, round_up(count, kWidth), 0.0F);
    if (is_direct()) return;
    const std::int64_t step = by_vector_ ? kWidth : 1;
    std::int64_t block = 0;
    std::int64_t left = (first_ + 1) * matrix.block_columns - column;
    for (std::int64_t j = 0; j < count; j += step, left -= step) {
      if (left <= 0) {
        ++block;
        left = matrix.block_columns;
      }
      places_[j / step] = static_cast<std::uint8_t>(block);
    }
  }

  void read(std::int64_t block_row) {
    read_settings(matrix_, total_, block_row * across_ + first_, blocks_, scales_, zeros_);
    if (by_vector_ || is_direct()) return;
    for (std::int64_t j = count_ - 1; j >= 0; --j) {
      scales_[j] = scales_[places_[j]];
      zeros_[j] = zeros_[places_[j]];
    }
  }

  HWY_INLINE Floats applied(Floats codes, std::uint64_t column) const {
    if (!by_vector_) return hn::Mul(hn::Sub(codes, load(zeros_ + column)), load(scales_ + column));
    const std::uint8_t place = places_[column / kWidth];
    return hn::Mul(hn::Sub(codes, splat(zeros_[place])), splat(scales_[place]));
  }

 private:
  bool is_direct() const { return !by_vector_ && matrix_.block_columns == 1; }

  const NarrowMatrix& matrix_;
  std::int64_t across_;
  std::int64_t total_;
  std::int64_t first_;
  std::int64_t blocks_;
  std::int64_t count_;
  bool by_vector_;
  float scales_[kRun];
  float zeros_[kRun];
  std::uint8_t places_[kRun];
};

template <Encoding kEncoding>
void widen_as(const NarrowMatrix& matrix, const Tile& part, const WideTarget& target) {
  const Words flip = flip_to_signed(matrix);
  const bool has_panels = target.panel_columns > 0;
  const int shift = has_panels ? std::countr_zero(static_cast<std::uint64_t>(target.panel_columns)) : 62;
  const std::int64_t gap = target.panel_stride - target.panel_columns;
  for (std::int64_t first = 0; first < part.columns; first += kRun) {
    const std::int64_t count = std::min(kRun, part.columns - first);
    RunSettings settings(matrix, part.column + first, count);
    std::int64_t block_row = part.row / matrix.block_rows;
    for (std::int64_t i = 0, next_block = 0; i < part.rows; ++i) {
      if (bits_of(kEncoding) <= 8 && i == next_block) {
        settings.read(block_row++);
        next_block = block_row * matrix.block_rows - part.row;
      }
      const std::uint8_t* row = matrix.at(part.row + i, part.column + first);
      float* wide = target.data + i * target.row_stride + first;
      for (std::int64_t j = 0; j < count; j += kWidth) {
        Floats values = decode_within<kEncoding>(row, j, count, flip);
        if constexpr (bits_of(kEncoding) <= 8) values = settings.applied(values, static_cast<std::uint64_t>(j));
        if (has_panels || j + kWidth <= count) {
          store(values, wide + j + ((first + j) >> shift) * gap);
        } else {
          store_first(values, wide + j, count - j);
        }
      }
    }
  }
}

// sums += x rows, where the rows are `stride` bytes apart.
template <Encoding kEncoding, int kRows>
HWY_INLINE void add_row_group(const std::uint8_t* rows, std::int64_t stride, std::int64_t columns, const float* x,
                              Words flip, float* sums, ReadAhead& ahead) {
  constexpr std::int64_t kLine = kLineBytes * 8 / bits_of(kEncoding);
  Floats factors[kRows];
  DODIFF_UNROLL(8)
  for (int i = 0; i < kRows; ++i) factors[i] = splat(x[i]);
  const std::int64_t whole = columns / kWidth * kWidth;
  for (std::int64_t line = 0; line < whole; line += kLine) {
    DODIFF_UNROLL(8)
    for (int i = 0; i < kRows; ++i) ahead.fetch_line();
    for (std::int64_t j = line; j < std::min(whole, line + kLine); j += kWidth) {
      Floats sum = load(sums + j);
      DODIFF_UNROLL(8)
      for (int i = 0; i < kRows; ++i) sum = hn::MulAdd(factors[i], decode<kEncoding>(rows + i * stride, j, flip), sum);
      store(sum, sums + j);
    }
  }
  for (int i = 0; whole < columns && i < kRows; ++i) {
    const Floats last = decode_first<kEncoding>(rows + i * stride, whole, columns - whole, flip);
    store(hn::MulAdd(splat(x[i]), last, load(sums + whole)), sums + whole);
  }
}

template <Encoding kEncoding>
void sum_rows(const NarrowMatrix& matrix, const Tile& part, const float* x, float* sums) {
  const Words flip = flip_to_signed(matrix);
  const std::int64_t stride = matrix.row_bytes;
  const std::uint8_t* rows = matrix.at(part.row, part.column);
  ReadAhead ahead(matrix, part, kRowGroup);
  std::int64_t i = 0;
  for (; i + kRowGroup <= part.rows; i += kRowGroup) {
    add_row_group<kEncoding, kRowGroup>(rows + i * stride, stride, part.columns, x + i, flip, sums, ahead);
  }
  for (; i < part.rows; ++i)
    add_row_group<kEncoding, 1>(rows + i * stride, stride, part.columns, x + i, flip, sums, ahead);
}

void widen(const NarrowMatrix& matrix, const Tile& part, const WideTarget& target) {
  static constexpr decltype(&widen) kLoops[] = {widen_as<Encoding::floats>, widen_as<Encoding::halves>,
                                                widen_as<Encoding::bfloats>, widen_as<Encoding::bytes>,
                                                widen_as<Encoding::nibbles>};
  kLoops[static_cast<int>(matrix.encoding)](matrix, part, target);
}

// The settings are applied once, to the sums of the codes.
void add_rows(const NarrowMatrix& matrix, const Tile& part, const float* x, float* y, bool accumulate, float* scratch) {
  static constexpr decltype(&sum_rows<Encoding::floats>) kLoops[] = {
      sum_rows<Encoding::floats>, sum_rows<Encoding::halves>, sum_rows<Encoding::bfloats>, sum_rows<Encoding::bytes>,
      sum_rows<Encoding::nibbles>};
  const std::int64_t room = round_up(part.columns, kColumnUnit);
  float* const sums = scratch;
  float* const scales = sums + room;
  float* const zeros = scales + room;
  std::fill_n(sums, room, 0.0F);
  kLoops[static_cast<int>(matrix.encoding)](matrix, part, x, sums);

  const bool by_column = matrix.blocks_across() > 1;
  const std::int64_t first = part.row / matrix.block_rows * matrix.blocks_across() + (by_column ? part.column : 0);
  read_settings(matrix, matrix.block_count(), first, by_column ? part.columns : 1, scales, zeros);
  float total = 0;
  for (std::int64_t i = 0; matrix.zero_type && i < part.rows; ++i) total += x[i];
  for (std::int64_t j = 0; j < part.columns; j += kWidth) {
    Floats sum = load(sums + j);
    if (matrix.zero_type) sum = hn::NegMulAdd(by_column ? load(zeros + j) : splat(zeros[0]), splat(total), sum);
    if (matrix.scale_type) sum = hn::Mul(sum, by_column ? load(scales + j) : splat(scales[0]));
    if (const std::int64_t left = part.columns - j; left >= kWidth) {
      store(accumulate ? hn::Add(sum, load(y + j)) : sum, y + j);
    } else {
      store_first(accumulate ? hn::Add(sum, load_first(y + j, left)) : sum, y + j, left);
    }
  }
}

void settings(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, float* scales, float* zeros) {
  read_settings(matrix, matrix.block_count(), first, count, scales, zeros);
}

// Zeros past the end.
HWY_INLINE Floats load_within(const float* x, std::int64_t i, std::int64_t count) {
  if (HWY_LIKELY(i + kWidth <= count)) return load(x + i);
  return i < count ? load_first(x + i, count - i) : hn::Zero(Tag<float>());
}

void round_row(const float* x, std::int64_t count, std::int64_t block, float* levels, float* scales) {
  const Tag<std::int32_t> words;
  for (std::int64_t first = 0; first < count; first += block) {
    // As integers, magnitudes keep their order and NaN is the largest.
    Words largest = hn::Zero(words);
    for (std::int64_t i = first; i < first + block; i += kWidth) {
      largest = hn::Max(largest, hn::BitCast(words, hn::Abs(load_within(x, i, count))));
    }
    const auto magnitude = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, largest)));
    const Floats factor = splat(magnitude < kLeastRounded ? 0 : kLargestLevel / magnitude);
    // An infinite scale becomes NaN.
    *scales++ = magnitude / kLargestLevel + magnitude * 0;
    for (std::int64_t i = first; i < first + block; i += kWidth) {
      const Floats level = hn::Round(hn::Mul(load_within(x, i, count), factor));
      store(hn::IfThenElseZero(hn::Eq(level, level), level), levels + i);
    }
  }
}

bool all_finite(const float* x, std::int64_t count) {
  Floats zeros = hn::Zero(Tag<float>());
  for (std::int64_t i = 0; i < count; i += kWidth) {
    zeros = hn::Or(zeros, hn::Mul(load_within(x, i, count), hn::Zero(Tag<float>())));
  }
  return sum_of_lanes<float>(zeros) == 0;
}

const RowLoops& loops() {
  static constexpr RowLoops kAll{widen, add_rows, settings, round_row, all_finite};
  return kAll;
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {
namespace {
HWY_EXPORT(loops);
}  // namespace

const RowLoops& row_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace dodiff::kernels
#endif
