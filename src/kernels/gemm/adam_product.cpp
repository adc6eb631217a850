#include "kernels/gemm/adam_product.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/gemm/far_operands.hpp"
#include "kernels/gemm/gemm.hpp"

namespace dodiff::kernels {
namespace {

class AdamProduct {
 public:
  AdamProduct(const GemmSizes& sizes, const AdamSettings& settings)
      : sizes_(sizes),
        settings_(settings),
        columns_(tile_columns()),
        rows_(std::clamp(kTileElements / columns_ / kStripRows * kStripRows, kStripRows, kMostRows)),
        tiles_down_(ceil_divide(sizes.rows, rows_)),
        packing_(sizes.columns, streaming_nanoseconds(real(sizes.depth * sizes.columns) * sizeof(float)), panel()),
        tiles_(tiles_down_ * ceil_divide(sizes.columns, columns_), flops() / kFlopsPerNanosecond) {}

  Kernel kernel() const {
    return {.run = *this,
            .workspace_bytes = memory_for(gemm_.packed_size(sizes_.depth, sizes_.columns), sizeof(float)),
            .scratch_bytes = tile_bytes() + gemm_.scratch_bytes({rows_, sizes_.depth, 1}),
            .parallel = packing_.parallel() || tiles_.parallel(),
            .flops = flops()};
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(packing_.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      gemm_.pack({call.input<float>(6), sizes_.columns}, sizes_.depth, sizes_.columns,
                 reinterpret_cast<float*>(call.workspace), packing_.begin(block), packing_.end(block));
    });
    tiles_.for_each_item(call, [&](std::int64_t index, std::byte* scratch) {
      // A thread keeps to its own rows of the parameter, as in other kernels, unless the right operand is too large.
      const std::int64_t across = ceil_divide(sizes_.columns, columns_);
      const bool by_columns = is_far<float>(sizes_.depth, sizes_.columns);
      const std::int64_t row = (by_columns ? index % tiles_down_ : index / across) * rows_;
      const std::int64_t column = (by_columns ? index / tiles_down_ : index % across) * columns_;
      update(call, {row, std::min(rows_, sizes_.rows - row), column, std::min(columns_, sizes_.columns - column)},
             scratch);
    });
  }

 private:
  // A tile of the gradient, the parameter and both moments share the second cache with a part of the right operand.
  static constexpr std::int64_t kTileElements = 12 << 10;
  static constexpr std::int64_t kRightElements = 32 << 10;
  static constexpr std::int64_t kMostRows = 48;
  static constexpr double kFlopsPerNanosecond = 100;
  static constexpr std::size_t kUpdated = 3;

  static double real(std::int64_t count) { return static_cast<double>(count); }
  std::int64_t panel() const { return gemm_.routines().panel_columns; }
  double flops() const { return real(sizes_.rows * sizes_.columns) * real(2 * sizes_.depth + 13); }
  std::size_t tile_bytes() const { return aligned(static_cast<std::size_t>(rows_ * columns_) * sizeof(float)); }

  // A shallow product has no time to fetch a tile, whose rows must then be long enough for the processor to do that.
  std::int64_t tile_columns() const {
    const std::int64_t most = std::clamp(kRightElements / std::max<std::int64_t>(sizes_.depth, 1),
                                         kTileElements / kMostRows, kTileElements / kStripRows);
    return round_up(ceil_divide(sizes_.columns, ceil_divide(sizes_.columns, most)), panel());
  }

  void update(const KernelCall& call, const Tile& tile, std::byte* scratch) const {
    const std::int64_t first = tile.row * sizes_.columns + tile.column;
    Lookahead::of_this_thread().clear();
    for (std::size_t i = 0; i < kUpdated; ++i)
      expect(Matrix<const float>{call.input<float>(i) + first, sizes_.columns}, tile.rows, tile.columns);
    auto* const gradient = reinterpret_cast<float*>(scratch);
    const Packed<float> right{reinterpret_cast<const float*>(call.workspace), sizes_.depth, sizes_.columns, 0,
                              tile.column};
    gemm_.multiply({tile.rows, sizes_.depth, tile.columns}, {call.input<float>(3) + tile.row, 1, sizes_.rows}, right,
                   {gradient, tile.columns}, scratch + tile_bytes());

    // Whole rows follow one another.
    const std::int64_t run = tile.columns == sizes_.columns ? tile.rows : 1;
    for (std::int64_t row = 0; row < tile.rows; row += run) {
      const std::int64_t at = first + row * sizes_.columns;
      const std::array<const void*, 6> inputs{call.input<float>(0) + at,
                                              call.input<float>(1) + at,
                                              call.input<float>(2) + at,
                                              gradient + row * tile.columns,
                                              call.inputs[4],
                                              call.inputs[5]};
      const std::array<void*, kUpdated> outputs{call.output<float>(0) + at, call.output<float>(1) + at,
                                                call.output<float>(2) + at};
      adam_({.inputs = inputs.data(), .outputs = outputs.data()}, settings_, 0, run * tile.columns);
    }
  }

  Gemm<float> gemm_{ProductPrecision::current()};
  AdamUpdate adam_ = adam_loop(float32);
  GemmSizes sizes_;
  AdamSettings settings_;
  // Of a tile.
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t tiles_down_;
  Blocks packing_;
  Blocks tiles_;
};

}  // namespace

Kernel adam_product_kernel(const GemmSizes& sizes, const AdamSettings& settings) {
  return AdamProduct(sizes, settings).kernel();
}

}  // namespace dodiff::kernels
