#include "kernels/narrow/products.hpp"

#include <algorithm>
#include <utility>

#include "kernels/common/finish.hpp"
#include "kernels/narrow/byte_loops.hpp"
#include "kernels/narrow/dot_loops.hpp"
#include "kernels/narrow/parts.hpp"

namespace dodiff::kernels {
namespace {

// Up to this many rows of x, decoding the weights again for each is faster than widening them once.
constexpr std::int64_t kMostRowsForDots = 6;
constexpr std::int64_t kMostRowsForBands = 4;

std::size_t bytes_of_floats(std::int64_t count) { return aligned(memory_for(count, sizeof(float))); }
float* floats_at(std::byte* memory, std::size_t offset = 0) { return reinterpret_cast<float*>(memory + offset); }

// RowLoops::round for the rows of x.
class Rounder {
 public:
  explicit Rounder(const NarrowMatrix& matrix)
      : depth_(matrix.columns), block_(matrix.block_columns), blocks_(matrix.blocks_across()) {}

  std::size_t bytes() const { return bytes_of_floats(blocks_ * block_ + blocks_ + kColumnUnit); }
  // Returns the levels and the scales, which lie in `memory`.
  std::pair<float*, float*> operator()(const float* x, std::int64_t row, std::byte* memory) const {
    float* const scales = floats_at(memory) + blocks_ * block_;
    std::fill_n(scales + blocks_, kColumnUnit, 0.0F);
    loops_->round(x + row * depth_, depth_, block_, floats_at(memory), scales);
    return {floats_at(memory), scales};
  }
  // Writes the rounded values.
  void write(const float* x, std::int64_t row, std::byte* memory, float* target) const {
    const float* const scales = (*this)(x, row, memory).second;
    const float* const levels = floats_at(memory);
    for (std::int64_t block = 0; block < blocks_; ++block) {
      const float scale = scales[block];
      const std::int64_t end = std::min(depth_, (block + 1) * block_);
#pragma omp simd
      for (std::int64_t j = block * block_; j < end; ++j) target[j] = levels[j] * scale;
    }
  }

 private:
  const RowLoops* loops_ = &row_loops();
  std::int64_t depth_;
  std::int64_t block_;
  std::int64_t blocks_;
};

// A few rows times a transposed matrix.
Kernel dots_kernel(const NarrowProduct& product) {
  const NarrowMatrix& layout = product.matrix;
  const DotLoops loops = dot_loops(layout, product.rounds);
  const Blocks blocks(layout.rows, product_nanoseconds(layout, product.rows), kColumnUnit);
  const Rounder rounder(layout);
  const std::int64_t stride = loops.prepare != nullptr ? prepared_size(layout) : layout.columns;
  const std::size_t prepared_bytes = loops.prepare != nullptr ? bytes_of_floats(product.rows * stride) : 0;
  const auto run = [=](const KernelCall& call) {
    const NarrowMatrix matrix = product.matrix.in(call, 1);
    const auto* const x = call.input<float>(0);
    float* const prepared = floats_at(call.workspace);
    for (std::int64_t i = 0; loops.prepare != nullptr && i < product.rows; ++i) {
      std::byte* const memory = call.workspace + prepared_bytes;
      std::pair<const float*, const float*> row{x + i * matrix.columns, nullptr};
      if (loops.on_integers) {
        row = rounder(x, i, memory);
      } else if (product.rounds) {
        rounder.write(x, i, memory, floats_at(memory));
        row.first = floats_at(memory);
      }
      loops.prepare(matrix, row.first, row.second, prepared + i * stride);
    }
    const float* const factors = loops.prepare != nullptr ? prepared : x;
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* scratch) {
      const std::int64_t begin = blocks.begin(block);
      const std::int64_t end = blocks.end(block);
      for (std::int64_t first = begin; first < end; first += kMostDotRows) {
        for (std::int64_t i = 0; i < product.rows; ++i) {
          loops.dots(matrix, first, std::min(kMostDotRows, end - first), factors + i * stride,
                     call.output<float>() + i * matrix.rows + first, floats_at(scratch));
        }
      }
      call.finish({0, product.rows, begin, end - begin});
    });
  };
  return {.run = run,
          .workspace_bytes = prepared_bytes + (product.rounds ? rounder.bytes() : 0),
          .scratch_bytes = bytes_of_floats(dot_scratch_size(layout)),
          .parallel = blocks.parallel()};
}

bool suits_bands(const NarrowMatrix& matrix) {
  constexpr std::int64_t kFewestBlockRows = 16;
  return !matrix.has_codes() ||
         (matrix.block_rows >= kFewestBlockRows && (matrix.block_columns == 1 || matrix.blocks_across() == 1));
}

// A few rows times a matrix.
Kernel bands_kernel(const NarrowProduct& product) {
  const Bands bands(product.matrix, product.rows, product.matrix.rows);
  const std::int64_t elements = product.rows * product.matrix.columns;
  const Blocks totals(elements, streaming_nanoseconds(static_cast<double>(4 * elements * bands.bands())), kColumnUnit);
  // For a second row of x, a run of the weights must still be in the cache.
  const std::int64_t longest_run = product.rows == 1 ? BlockProduct::kDepth : 32;
  const auto run = [=, loops = &row_loops(), add_parts = tile_routines(float{}).add_parts](const KernelCall& call) {
    const NarrowMatrix matrix = product.matrix.in(call, 1);
    float* const sums = bands.bands() > 1 ? floats_at(call.workspace) : call.output<float>();
    call.for_each_block(bands.count(), [&](std::int64_t index, std::byte* scratch) {
      const Tile tile = bands[index];
      float* const y = sums + bands.band_of(index) * elements + tile.column;
      for (Tile part = tile; part.row < tile.row + tile.rows; part.row += part.rows) {
        part.rows =
            std::min({longest_run, tile.row + tile.rows - part.row, matrix.block_rows - part.row % matrix.block_rows});
        for (std::int64_t i = 0; i < product.rows; ++i) {
          loops->add_rows(matrix, part, call.input<float>(0) + i * matrix.rows + part.row, y + i * matrix.columns,
                          part.row > tile.row, floats_at(scratch));
        }
      }
      if (bands.bands() == 1) call.finish({0, product.rows, tile.column, tile.columns});
    });
    if (bands.bands() == 1) return;
    call.for_each_block(totals.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      const std::int64_t begin = totals.begin(block);
      add_parts(sums + begin, bands.bands(), elements, call.output<float>() + begin, totals.end(block) - begin);
      finish_elements(call, matrix.columns, begin, totals.end(block));
    });
  };
  return {.run = run,
          .workspace_bytes = bands.bands() > 1 ? bytes_of_floats(bands.bands() * elements) : 0,
          .scratch_bytes = bytes_of_floats(3 * round_up(bands[0].columns, kColumnUnit)),
          .parallel = bands.count() > 1 || totals.parallel()};
}

// Any number of rows, on floats.
Kernel blocks_kernel(const NarrowProduct& product) {
  const std::int64_t depth = product.transposed ? product.matrix.columns : product.matrix.rows;
  const std::int64_t columns = product.transposed ? product.matrix.rows : product.matrix.columns;
  const BlockProduct multiplier(product.transposed, ProductPrecision::current());
  const ResultTiles tiles(product.rows, columns, std::max(multiplier.panel_columns(), kColumnUnit),
                          product_nanoseconds(product.matrix, product.rows));
  const Rounder rounder(product.matrix);
  const Blocks rounded_rows(product.rows, static_cast<double>(product.rows * depth) / 4);
  const std::int64_t step = round_up(ceil_divide(depth, ceil_divide(depth, BlockProduct::kDepth)), 32);
  const auto run = [=](const KernelCall& call) {
    const NarrowMatrix matrix = product.matrix.in(call, 1);
    const auto* x = call.input<float>(0);
    if (product.rounds) {
      rounded_rows.for_each_item(call, [&](std::int64_t row, std::byte* scratch) {
        rounder.write(x, row, scratch, floats_at(call.workspace) + row * depth);
      });
      x = floats_at(call.workspace);
    }
    call.for_each_block(tiles.count(), [&](std::int64_t index, std::byte* scratch) {
      const Tile tile = tiles[index];
      const std::int64_t end = tile.column + tile.columns;
      const auto block_at = [&](std::int64_t k, std::int64_t j) {
        return Tile{k, std::min(step, depth - k), j, std::min(multiplier.columns(), end - j)};
      };
      Finisher finisher(call);
      for (Tile block = block_at(0, tile.column); block.columns > 0;) {
        const bool is_last = block.row + block.rows == depth;
        const Tile next =
            is_last ? block_at(0, block.column + block.columns) : block_at(block.row + step, block.column);
        multiplier.multiply(matrix, block, next, tile.rows, {x + tile.row * depth + block.row, depth},
                            {call.output<float>() + tile.row * columns + block.column, columns}, scratch, block.row > 0,
                            is_last ? finisher.at(tile.row, block.column) : nullptr);
        block = next;
      }
      finisher.flush();
    });
  };
  return {.run = run,
          .workspace_bytes = product.rounds ? bytes_of_floats(product.rows * depth) : 0,
          .scratch_bytes = std::max(multiplier.scratch_bytes(product.rows), product.rounds ? rounder.bytes() : 0),
          .parallel = tiles.count() > 1 || (product.rounds && rounded_rows.parallel())};
}

// Any number of rounded rows, on integers.
class ScaledKernel {
 public:
  ScaledKernel(const NarrowProduct& product, const ByteLoops& bytes)
      : product_(product),
        bytes_(&bytes),
        rounder_(product.matrix),
        blocks_(product.matrix.blocks_across()),
        depth_(blocks_ * product.matrix.block_columns),
        padded_depth_(round_up(depth_, 64)),
        settings_(blocks_ * kPanel + kColumnUnit),
        rows_(product.rows, static_cast<double>(product.rows * depth_) / 4),
        tiles_(product.rows, product.matrix.rows, kPanel, product_nanoseconds(product.matrix, product.rows) / 2) {}

  Kernel kernel() const {
    const std::size_t packing = sum_of_bytes({panel_bytes(), panel_bytes(), bytes_of_floats(4 * settings_)});
    return {.run = *this,
            .workspace_bytes = level_bytes() + bytes_of_floats(2 * product_.rows * blocks_),
            .scratch_bytes = std::max(packing, rounder_.bytes()),
            .parallel = rows_.parallel() || tiles_.count() > 1};
  }

  void operator()(const KernelCall& call) const {
    const NarrowMatrix matrix = product_.matrix.in(call, 1);
    auto* const x = reinterpret_cast<std::int8_t*>(call.workspace);
    float* const x_settings = floats_at(call.workspace, level_bytes());
    rows_.for_each_item(call, [&](std::int64_t row, std::byte* scratch) {
      const auto [levels, scales] = rounder_(call.input<float>(0), row, scratch);
      bytes_->pack_levels(levels, scales, blocks_, matrix.block_columns, x + row * depth_,
                          x_settings + 2 * row * blocks_);
    });
    call.for_each_block(tiles_.count(), [&](std::int64_t index, std::byte* scratch) {
      const Tile tile = tiles_[index];
      const float* const scales = floats_at(scratch, 2 * panel_bytes());
      for (std::int64_t j = tile.column; j < tile.column + tile.columns; j += kPanel) {
        const std::int64_t columns = std::min(kPanel, matrix.rows - j);
        pack(matrix, j, columns, scratch);
        bytes_->multiply_scaled({tile.rows, blocks_, matrix.block_columns, columns, x + tile.row * depth_,
                                 x_settings + 2 * tile.row * blocks_, reinterpret_cast<std::int32_t*>(scratch), scales,
                                 scales + settings_, call.output<float>() + tile.row * matrix.rows + j, matrix.rows});
      }
      call.finish(tile);
    });
  }

 private:
  static constexpr std::int64_t kPanel = kScaledPanelColumns;

  std::size_t level_bytes() const { return aligned(static_cast<std::size_t>(product_.rows * depth_)); }
  std::size_t panel_bytes() const { return memory_for(padded_depth_ * kPanel); }

  // `scratch` holds the panel, the same before it is turned, its scales and zero points, and those before they are.
  void pack(const NarrowMatrix& matrix, std::int64_t first, std::int64_t count, std::byte* scratch) const {
    auto* const codes = reinterpret_cast<std::uint8_t*>(scratch + panel_bytes());
    for (std::int64_t i = 0; i < count; ++i)
      bytes_->unpack(matrix, first + i, padded_depth_, codes + i * padded_depth_);
    std::fill(codes + count * padded_depth_, codes + kPanel * padded_depth_, 0);
    copy_(codes, scratch, {depth_ / 4, 1, kPanel}, {kPanel, padded_depth_ / 4, 1});

    float* const turned = floats_at(scratch, 2 * panel_bytes());
    float* const scales = turned + 2 * settings_;
    float* const zeros = scales + settings_;
    std::fill_n(scales, 2 * settings_, 0.0F);
    loops_->settings(matrix, first * blocks_, count * blocks_, scales, zeros);
    const auto middle = static_cast<float>(matrix.middle());
#pragma omp simd
    for (std::int64_t i = 0; i < blocks_ * kPanel; ++i) zeros[i] += middle;
    copy_(scales, turned, {blocks_, 1, kPanel}, {kPanel, blocks_, 1});
    copy_(zeros, turned + settings_, {blocks_, 1, kPanel}, {kPanel, blocks_, 1});
  }

  NarrowProduct product_;
  const ByteLoops* bytes_;
  const RowLoops* loops_ = &row_loops();
  StridedCopy::MatrixCopy copy_ = matrix_copy(sizeof(float));
  Rounder rounder_;
  std::int64_t blocks_;
  std::int64_t depth_;
  std::int64_t padded_depth_;
  std::int64_t settings_;
  Blocks rows_;
  ResultTiles tiles_;
};

// The loops for a few rows subtract zero points from sums, which would turn an infinity into NaN.
Kernel if_finite(const Kernel& fast, const NarrowProduct& product) {
  if (!product.matrix.zero_type || product.rounds) return fast;
  const Kernel general = blocks_kernel(product);
  const std::int64_t count = product.rows * (product.transposed ? product.matrix.columns : product.matrix.rows);
  const auto run = [=, loops = &row_loops()](const KernelCall& call) {
    (loops->all_finite(call.input<float>(0), count) ? fast : general).run(call);
  };
  return {.run = run,
          .workspace_bytes = std::max(fast.workspace_bytes, general.workspace_bytes),
          .scratch_bytes = std::max(fast.scratch_bytes, general.scratch_bytes),
          .parallel = fast.parallel || general.parallel};
}

Kernel choose_kernel(const NarrowProduct& product) {
  if (product.transposed && product.rows <= kMostRowsForDots && suits_dots(product.matrix)) {
    return if_finite(dots_kernel(product), product);
  }
  if (!product.transposed && product.rows <= kMostRowsForBands && suits_bands(product.matrix)) {
    return if_finite(bands_kernel(product), product);
  }
  const ByteLoops* const bytes = product.rounds ? byte_loops() : nullptr;
  return bytes != nullptr ? ScaledKernel(product, *bytes).kernel() : blocks_kernel(product);
}

}  // namespace

Kernel widen_kernel(const NarrowMatrix& matrix) {
  const Blocks blocks(matrix.rows, streaming_nanoseconds(static_cast<double>(4 * matrix.rows * matrix.columns)));
  const auto run = [=, loops = &row_loops()](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      constexpr std::int64_t kRows = 16;
      for (std::int64_t row = blocks.begin(block), end = blocks.end(block); row < end; row += kRows) {
        loops->widen(matrix.in(call, 0), {row, std::min(kRows, end - row), 0, matrix.columns},
                     {call.output<float>() + row * matrix.columns, matrix.columns});
      }
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

Kernel rounding_kernel(std::int64_t rows, std::int64_t columns, std::int64_t block) {
  const Rounder rounder(NarrowMatrix{.columns = columns, .block_columns = block});
  const Blocks blocks(rows, static_cast<double>(rows * columns) / 4);
  const auto run = [=](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t row, std::byte* scratch) {
      rounder.write(call.input<float>(0), row, scratch, call.output<float>() + row * columns);
    });
  };
  return {.run = run, .scratch_bytes = rounder.bytes(), .parallel = blocks.parallel()};
}

Kernel narrow_matmul_kernel(const NarrowProduct& product) {
  Kernel kernel = choose_kernel(product);
  kernel.flops =
      2 * static_cast<double>(product.rows) * static_cast<double>(product.matrix.rows * product.matrix.columns);
  return kernel;
}

}  // namespace dodiff::kernels
