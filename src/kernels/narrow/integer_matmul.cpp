// Without VNNI, the sums are made in floats, over so few terms at a time that they are exact.
#include <algorithm>
#include <array>

#include "kernels/common/finish.hpp"
#include "kernels/narrow/byte_loops.hpp"
#include "kernels/narrow/parts.hpp"
#include "kernels/narrow/products.hpp"

namespace dodiff::kernels {
namespace {

constexpr std::int64_t kMostRowsForBands = 2;

// Sums wrap around, so they are unsigned here.
using Sum = std::uint32_t;

std::size_t bytes_of_words(std::int64_t count) { return aligned(memory_for(count, sizeof(Sum))); }
std::int32_t* as_signed(Sum* sums) { return reinterpret_cast<std::int32_t*>(sums); }

// y = exact, or y += exact.
void add_whole_numbers(const float* exact, std::int64_t count, bool accumulate, Sum* y) {
  if (!accumulate) std::fill_n(y, count, 0);
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) y[j] += static_cast<Sum>(static_cast<std::int32_t>(exact[j]));
}

class IntegerMatmul {
 public:
  IntegerMatmul(std::int64_t rows, bool a_is_signed, const NarrowMatrix& b)
      : rows_(rows),
        depth_(round_up(b.rows, 4)),
        a_flip_(a_is_signed ? 0x80 : 0),
        b_(b),
        prepared_rows_(rows, static_cast<double>(rows * depth_) / 8),
        bands_(b, rows, bytes_ != nullptr ? depth_ : BlockProduct::kDepth),
        totals_(rows * b.columns, static_cast<double>(rows * b.columns * bands_.bands()) / 8, kColumnUnit),
        tiles_(rows, b.columns, kExactPanelColumns, product_nanoseconds(b, rows) / (bytes_ != nullptr ? 4 : 1)) {}

  Kernel kernel() const {
    std::size_t scratch = bytes_of_words(4 * Bands::kMostColumns);
    if (!has_few_rows()) {
      scratch = bytes_ != nullptr ? memory_for(depth_ * kExactPanelColumns)
                                  : exact_bytes() + multiplier_.scratch_bytes(kExactRows);
    }
    const bool parallel = has_few_rows() ? bands_.count() > 1 || totals_.parallel() : tiles_.count() > 1;
    return {.run = *this,
            .workspace_bytes = sum_of_bytes({a_bytes(), bytes_of_words(rows_),
                                             has_few_rows() ? bytes_of_words(bands_.bands() * rows_ * b_.columns) : 0}),
            .scratch_bytes = scratch,
            .parallel = parallel || prepared_rows_.parallel(),
            .flops = 2 * static_cast<double>(rows_) * static_cast<double>(b_.rows * b_.columns)};
  }

  void operator()(const KernelCall& call) const {
    NarrowMatrix b = b_;
    b.data = call.input<std::uint8_t>(1);
    b.zeros = call.inputs[3];
    prepared_rows_.for_each_item(call, [&](std::int64_t row, std::byte* /*scratch*/) { prepare(call, row); });
    if (has_few_rows()) {
      call.for_each_block(bands_.count(), [&](std::int64_t i, std::byte* scratch) { add_band(call, b, i, scratch); });
      call.for_each_block(totals_.count(), [&](std::int64_t i, std::byte* /*scratch*/) { add_up(call, b, i); });
      return;
    }
    call.for_each_block(tiles_.count(), [&](std::int64_t index, std::byte* scratch) {
      bytes_ != nullptr ? multiply_bytes(call, b, tiles_[index], scratch)
                        : multiply_floats(call, b, tiles_[index], scratch);
      call.finish(tiles_[index]);
    });
  }

 private:
  // The rows whose exact sums are held as floats at one time.
  static constexpr std::int64_t kExactRows = 192;

  bool has_few_rows() const { return rows_ <= kMostRowsForBands; }
  std::size_t exact_bytes() const { return bytes_of_words(kExactRows * multiplier_.columns()); }

  // The workspace has a, as unsigned bytes or as centred floats; the sums of its centred rows; and those of the bands.
  std::size_t a_bytes() const { return bytes_of_words(rows_ * depth_ / (bytes_ != nullptr ? 4 : 1)); }
  template <class T>
  T* a_row(const KernelCall& call, std::int64_t row) const {
    return reinterpret_cast<T*>(call.workspace) + row * depth_;
  }
  Sum* row_sums(const KernelCall& call) const { return reinterpret_cast<Sum*>(call.workspace + a_bytes()); }
  Sum* band_sums(const KernelCall& call, std::int64_t band) const {
    return reinterpret_cast<Sum*>(call.workspace + a_bytes() + bytes_of_words(rows_)) + band * rows_ * b_.columns;
  }
  std::uint8_t a_zero(const KernelCall& call) const { return *call.input<std::uint8_t>(2) ^ a_flip_; }

  // Minus the zero points of `count` columns from `first` on, for b's codes as signed numbers.
  static void zero_factors(const NarrowMatrix& b, std::int64_t first, std::int64_t count, Sum* factors) {
    const auto* zeros = static_cast<const std::uint8_t*>(b.zeros);
    const Sum flip = b.is_signed ? 0x80 : 0;
    if (b.blocks_across() == 1) {
      std::fill_n(factors, count, 128 - (zeros[0] ^ flip));
      return;
    }
#pragma omp simd
    for (std::int64_t j = 0; j < count; ++j) factors[j] = 128 - (zeros[first + j] ^ flip);
  }

  void prepare(const KernelCall& call, std::int64_t row) const {
    const std::int64_t depth = b_.rows;
    const std::uint8_t* a = call.input<std::uint8_t>(0) + row * depth;
    const std::uint8_t flip = a_flip_;
    const std::int32_t zero = a_zero(call);
    if (bytes_ == nullptr) {
      auto* const centered = a_row<float>(call, row);
#pragma omp simd
      for (std::int64_t k = 0; k < depth; ++k) centered[k] = static_cast<float>((a[k] ^ flip) - zero);
      return;
    }
    auto* const bytes = a_row<std::uint8_t>(call, row);
    Sum sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t k = 0; k < depth; ++k) sum += bytes[k] = a[k] ^ flip;
    std::fill(bytes + depth, bytes + depth_, 0);
    row_sums(call)[row] = sum - static_cast<Sum>(depth * zero);
  }

  void add_band(const KernelCall& call, const NarrowMatrix& b, std::int64_t index, std::byte* scratch) const {
    const Tile tile = bands_[index];
    for (std::int64_t row = 0; row < rows_; ++row) {
      Sum* const y = band_sums(call, bands_.band_of(index)) + row * b.columns + tile.column;
      if (bytes_ != nullptr) {
        bytes_->add_rows(b, tile, a_row<std::uint8_t>(call, row) + tile.row, a_zero(call), as_signed(y));
      } else {
        auto* const exact = reinterpret_cast<float*>(scratch);
        loops_->add_rows(b, tile, a_row<float>(call, row) + tile.row, exact, false, exact + Bands::kMostColumns);
        add_whole_numbers(exact, tile.columns, false, y);
      }
    }
  }

  void add_up(const KernelCall& call, const NarrowMatrix& b, std::int64_t block) const {
    const std::int64_t end = totals_.end(block);
    for (std::int64_t first = totals_.begin(block), count = 0; first < end; first += count) {
      count = std::min(end - first, b.columns - first % b.columns);
      Sum* const y = call.output<Sum>() + first;
      zero_factors(b, first % b.columns, count, y);
      const Sum row_sum = bytes_ != nullptr ? row_sums(call)[first / b.columns] : 0;
#pragma omp simd
      for (std::int64_t j = 0; j < count; ++j) y[j] *= row_sum;
      for (std::int64_t band = 0; band < bands_.bands(); ++band) {
        const Sum* const part = band_sums(call, band) + first;
#pragma omp simd
        for (std::int64_t j = 0; j < count; ++j) y[j] += part[j];
      }
    }
    finish_elements(call, b.columns, totals_.begin(block), end);
  }

  void multiply_bytes(const KernelCall& call, const NarrowMatrix& b, const Tile& tile, std::byte* scratch) const {
    auto* const panel = reinterpret_cast<std::int32_t*>(scratch);
    for (std::int64_t j = tile.column; j < tile.column + tile.columns; j += kExactPanelColumns) {
      const std::int64_t columns = std::min(kExactPanelColumns, b.columns - j);
      std::array<Sum, kExactPanelColumns> terms{};
      std::array<Sum, kExactPanelColumns> factors{};
      bytes_->pack(b, j, panel, as_signed(terms.data()));
      for (Sum& term : terms) term *= Sum{0} - a_zero(call);
      zero_factors(b, j, columns, factors.data());
      bytes_->multiply_exact({tile.rows, depth_, columns, a_row<std::uint8_t>(call, tile.row),
                              as_signed(row_sums(call) + tile.row), panel, as_signed(terms.data()),
                              as_signed(factors.data()), call.output<std::int32_t>() + tile.row * b.columns + j,
                              b.columns});
    }
  }

  void multiply_floats(const KernelCall& call, const NarrowMatrix& b, const Tile& tile, std::byte* scratch) const {
    auto* const exact = reinterpret_cast<float*>(scratch);
    const std::int64_t widest = multiplier_.columns();
    for (std::int64_t row = tile.row; row < tile.row + tile.rows; row += kExactRows) {
      const std::int64_t rows = std::min(kExactRows, tile.row + tile.rows - row);
      for (std::int64_t j = tile.column; j < tile.column + tile.columns; j += widest) {
        const std::int64_t columns = std::min(widest, tile.column + tile.columns - j);
        for (std::int64_t k = 0; k < b.rows; k += BlockProduct::kDepth) {
          multiplier_.multiply(b, {k, std::min(BlockProduct::kDepth, b.rows - k), j, columns}, {}, rows,
                               {a_row<float>(call, row) + k, depth_}, {exact, widest}, scratch + exact_bytes(), false,
                               nullptr);
          for (std::int64_t i = 0; i < rows; ++i) {
            add_whole_numbers(exact + i * widest, columns, k > 0, call.output<Sum>() + (row + i) * b.columns + j);
          }
        }
      }
    }
  }

  const ByteLoops* bytes_ = byte_loops();
  const RowLoops* loops_ = &row_loops();
  BlockProduct multiplier_{false, float32};
  std::int64_t rows_;
  std::int64_t depth_;
  std::uint8_t a_flip_;
  NarrowMatrix b_;
  Blocks prepared_rows_;
  Bands bands_;
  Blocks totals_;
  ResultTiles tiles_;
};

}  // namespace

Kernel integer_matmul_kernel(std::int64_t rows, bool a_is_signed, const NarrowMatrix& b) {
  return IntegerMatmul(rows, a_is_signed, b).kernel();
}

}  // namespace dodiff::kernels
