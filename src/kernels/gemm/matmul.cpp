#include "kernels/gemm/matmul.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <type_traits>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/gemm/far_operands.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/matmul_batch.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

// Sums wrap, so signed and unsigned integers of one width are multiplied alike.
template <class T>
Kernel integer_kernel(const MatmulBatch& products) {
  const Blocks blocks(products.count * products.sizes.rows, products.flops() / 4);
  const auto run = [products, blocks](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      const auto [rows, depth, columns] = products.sizes;
      Finisher finisher(call, products.vector_length);
      for (std::int64_t row = blocks.begin(block); row < blocks.end(block); ++row) {
        const auto [a_offset, b_offset] = products.offsets(row / rows);
        const T* a = call.input<T>(0) + a_offset + row % rows * products.a.row_stride;
        T* c = call.output<T>() + row * columns;
        std::fill_n(c, columns, T{});
        for (std::int64_t k = 0; k < depth; ++k) {
          const std::uint64_t element = a[k * products.a.column_stride];
          const T* b = call.input<T>(1) + b_offset + k * products.b.row_stride;
          for (std::int64_t j = 0; j < columns; ++j) c[j] += static_cast<T>(element * b[j * products.b.column_stride]);
        }
        finisher.run({row, 1, 0, columns});
      }
      finisher.flush();
    });
  };
  return {.run = run, .parallel = blocks.parallel(), .flops = products.flops()};
}

// Rough times on one core. They only choose among ways to cut the work.
template <class T>
struct Costs {
  static constexpr double kRead = sizeof(T) / 100.0;
  static constexpr double kCopy = sizeof(T) / 40.0;
  static constexpr double kShare = sizeof(T) / 20.0;
  // From one core's cache to another's.
  static constexpr double kMove = sizeof(T) / 10.0;
};

// Packs a whole right operand, on many threads if that pays.
template <class T>
class Packer {
 public:
  Packer(const Gemm<T>& gemm, const MatmulMatrices& b)
      : gemm_(gemm),
        b_(b),
        blocks_(b.columns, Costs<T>::kCopy * static_cast<double>(b.rows * b.columns), gemm_.routines().panel_columns) {}

  bool parallel() const { return blocks_.parallel(); }
  void run(const KernelCall& call, const T* b, T* packed) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      gemm_.pack(b_.at(b), b_.rows, b_.columns, packed, blocks_.begin(block), blocks_.end(block));
    });
  }

 private:
  Gemm<T> gemm_;
  MatmulMatrices b_;
  Blocks blocks_;
};

// One axis of the work, cut into parts that start at multiples of `unit`.
struct Cut {
  std::int64_t size;
  std::int64_t unit = 1;
  std::int64_t parts = 1;

  std::int64_t units() const { return ceil_divide(size, unit); }
  std::int64_t begin(std::int64_t part) const {
    if (part == parts) return size;
    return part == 0 ? 0 : units() * part / parts * unit;
  }
  std::int64_t longest() const { return std::min(size, ceil_divide(units(), parts) * unit); }
};

template <class T>
class RealMatmul {
 public:
  RealMatmul(const MatmulBatch& products, bool packed)
      : gemm_(packed || !products.is_thin() ? ProductPrecision::current() : float32),
        products_(products),
        packer_(gemm_, products.b),
        right_(packed ? Right::packed : Right::own),
        entries_{products.count},
        rows_{products.sizes.rows, products.sizes.rows < kManyRows ? 1 : kTileRows},
        depths_{products.sizes.depth, packed ? gemm_.terms_in_block(products.sizes.depth) : kDepthUnit},
        columns_{products.sizes.columns, gemm_.routines().panel_columns} {
    cut();
  }

  Kernel kernel() const {
    const std::int64_t parts = depths_.parts > 1 ? depths_.parts : 0;
    return {
        .run = *this,
        .workspace_bytes = packed_bytes() + memory_for(parts * elements(), sizeof(T)),
        .scratch_bytes = gemm_.scratch_bytes({rows_.longest(), depths_.longest(), columns_.longest()}, copies_left()),
        .parallel = blocks() > 1 || (right_ == Right::shared && packer_.parallel()),
        .flops = products_.flops()};
  }

  void operator()(const KernelCall& call) const {
    const T* b = call.input<T>(1);
    if (right_ == Right::shared) {
      packer_.run(call, b, reinterpret_cast<T*>(call.workspace));
      b = reinterpret_cast<const T*>(call.workspace);
    }
    T* c = depths_.parts > 1 ? reinterpret_cast<T*>(call.workspace + packed_bytes()) : call.output<T>();
    call.for_each_block(blocks(),
                        [&](std::int64_t block, std::byte* scratch) { run_block(call, block, b, c, scratch); });
    if (depths_.parts > 1) add_parts(call, c);
  }

 private:
  // Each block sees to its own part of b; or b is packed for all of them first; or it comes packed.
  enum class Right : std::uint8_t { own, shared, packed };

  static constexpr std::int64_t kTileRows = kStripRows;
  static constexpr std::int64_t kDepthUnit = 8;
  static constexpr std::int64_t kLeastDepth = 64;
  static constexpr std::int64_t kMostSharedBytes = std::int64_t{1} << 20;
  static constexpr std::int64_t kManyRows = 64;

  std::int64_t blocks() const { return entries_.parts * rows_.parts * depths_.parts * columns_.parts; }
  std::int64_t elements() const { return entries_.size * rows_.size * columns_.size; }
  bool copies_left() const { return gemm_.copies_left(products_.sizes, products_.a.template at<T>(nullptr)); }
  std::size_t packed_bytes() const {
    if (right_ != Right::shared) return 0;
    return aligned(memory_for(gemm_.packed_size(depths_.size, columns_.size), sizeof(T)));
  }

  enum Axis : std::uint8_t { entries_axis, rows_axis, columns_axis, depths_axis };
  std::array<Cut*, 4> axes() { return {&entries_, &rows_, &columns_, &depths_}; }

  static double real(std::int64_t count) { return static_cast<double>(count); }
  double a_size() const { return real(entries_.size) * real(rows_.size * depths_.size); }
  double b_size() const { return real(entries_.size) * real(depths_.size * columns_.size); }

  // What it costs two threads to fetch each other's parts, if they cut the work along this axis. Every kernel gives
  // each thread a contiguous part of its result, so that is where an operand is taken to lie.
  double moving_time(Axis axis) const {
    const auto share = [axis](bool batched, Axis outer, Axis inner) {
      if (batched) return axis == entries_axis ? 0 : (axis == outer || axis == inner ? 0.25 : 0.5);
      return axis == outer ? 0 : (axis == inner ? 0.25 : 0.5);
    };
    const bool batched = entries_.size > 1;
    const bool a_by_rows = std::abs(products_.a.row_stride) >= std::abs(products_.a.column_stride);
    const bool b_by_rows = std::abs(products_.b.row_stride) >= std::abs(products_.b.column_stride);
    double moved =
        a_size() * (a_by_rows ? share(batched, rows_axis, depths_axis) : share(batched, depths_axis, rows_axis));
    // Packed weights are not written between products, so every core keeps its copy.
    if (right_ != Right::packed) {
      const bool each_its_own = !products_.shares_b;
      moved +=
          (each_its_own ? b_size() : b_size() / real(entries_.size)) *
          (b_by_rows ? share(each_its_own, depths_axis, columns_axis) : share(each_its_own, columns_axis, depths_axis));
    }
    // The result moves twice: to be written, and to be read.
    return (moved + 2 * real(elements()) * share(batched, rows_axis, columns_axis)) * Costs<T>::kMove;
  }

  // The extra work of all threads together, if the parts of this axis are doubled.
  double added_time(Axis axis, bool packs, bool may_share) const {
    // An operand that is too large for the second cache is several times dearer to read again.
    const auto again = [](double size) { return size * sizeof(T) > kMostSharedBytes ? 4 * size : size; };
    switch (axis) {
      case entries_axis: return 0;
      case depths_axis:
        return real(depths_.parts) * real(elements()) * Costs<T>::kShare * 2 + (depths_.parts == 1 ? 3000 : 0);
      case columns_axis:
        return real(columns_.parts) * again(a_size()) * (copies_left() ? Costs<T>::kCopy : Costs<T>::kRead);
      default:
        if (may_share && rows_.parts > 1) return real(rows_.parts) * b_size() * Costs<T>::kRead / 4;
        return real(rows_.parts) * again(b_size()) * (packs ? Costs<T>::kCopy : Costs<T>::kRead);
    }
  }

  // Doubles the blocks along whichever axis adds the least traffic, for as long as that is small beside the work.
  void cut() {
    const auto [rows, depth, columns] = products_.sizes;
    const double time = a_size() * real(ceil_divide(columns, gemm_.routines().lanes)) / 6 +
                        Costs<T>::kRead * (a_size() + b_size()) + Costs<T>::kCopy * real(elements());
    const bool packs =
        right_ == Right::own && !gemm_.reads_in_place(products_.sizes, products_.a.template at<T>(nullptr),
                                                      products_.b.template at<T>(nullptr));
    const bool may_share = packs && products_.shares_b && depth * columns <= kMostSharedBytes / std::int64_t{sizeof(T)};
    // Fewer rows make short, slow tiles, and each part of a sum pays for writing its result.
    // A part of the rows reads all of b, so it needs more rows if b does not stay in the second cache.
    const bool streams_b = is_far<T>(1, gemm_.packed_size(depth, columns)) && rows >= 4 * kManyRows;
    const std::array<std::int64_t, 4> least_sizes{1, streams_b ? kManyRows : 12, 1, kLeastDepth};
    Axis outermost = entries_axis;

    for (const std::int64_t wanted = Blocks::worthwhile(time); blocks() < wanted;) {
      const bool is_first = blocks() == 1;
      std::optional<Axis> best;
      double least = is_first ? std::numeric_limits<double>::max() : time * 0.02;
      for (const Axis axis : {entries_axis, rows_axis, columns_axis, depths_axis}) {
        const Cut& cut = *axes()[axis];
        if (cut.units() < cut.parts * 2 || cut.size < cut.parts * 2 * least_sizes[axis]) continue;
        double added = added_time(axis, packs, may_share && depths_.parts == 1);
        if (is_first) {
          // Parts of unequal length leave a thread idle.
          added += time * (real(2 * Cut{cut.size, cut.unit, 2}.longest()) / real(cut.size) - 1);
          if (added > time / 2) continue;
          added += 2 * moving_time(axis);
        }
        if (added < least) {
          least = added;
          best = axis;
        }
      }
      if (!best) break;
      axes()[*best]->parts *= 2;
      if (is_first) outermost = *best;
    }
    // A float's sum drifts if too many depth blocks are added in a row.
    constexpr std::int64_t kMostInRow = 128;
    const std::int64_t depth_blocks = ceil_divide(depth, gemm_.terms_in_block(depth));
    while (sizeof(T) == 4 && depth_blocks > depths_.parts * std::max(kMostInRow, depths_.parts)) depths_.parts *= 2;
    if (may_share && depths_.parts == 1 && entries_.size * rows_.parts > 2) right_ = Right::shared;
    // Neighbouring blocks share the larger of their operands. A thread takes neighbouring blocks, so the axis that was
    // cut first changes slowest.
    if (columns_.longest() > rows_.longest()) std::swap(order_[0], order_[1]);
    const auto slowest = std::ranges::find(order_, outermost);
    std::rotate(slowest, slowest + 1, order_.end());
    looks_ahead_ = !products_.is_thin() && is_far<T>(entries_.size, rows * depth + depth * columns + rows * columns);
  }

  // The work of one block.
  struct Part {
    std::int64_t first = 0;
    std::int64_t size = 0;
    std::int64_t index = 0;
  };
  using Parts = std::array<Part, 4>;

  Parts parts_of(std::int64_t block) const {
    const std::array cuts{&entries_, &rows_, &columns_, &depths_};
    Parts parts;
    for (const Axis axis : order_) {
      const Cut& cut = *cuts[axis];
      parts[axis].size = cut.size;
      if (cut.parts == 1) continue;
      const std::int64_t index = block % cut.parts;
      block /= cut.parts;
      parts[axis] = {cut.begin(index), cut.begin(index + 1) - cut.begin(index), index};
    }
    return parts;
  }

  // The first rows and columns that a block multiplies.
  static Tile first_tile(const Parts& parts) {
    constexpr std::int64_t kRows = 72;
    constexpr std::int64_t kColumns = 512;
    return {0, std::min(parts[rows_axis].size, kRows), 0, std::min(parts[columns_axis].size, kColumns)};
  }

  // Has one block's tiles fetch what the next block starts with, since the same thread usually gets that.
  void expect_block(const KernelCall& call, const Parts& now, const Parts& next, const T* b) const {
    const auto [entries, rows, columns, depths] = next;
    const auto moves = [&](Axis axis) {
      return now[entries_axis].first != entries.first || now[depths_axis].first != depths.first ||
             now[axis].first != next[axis].first;
    };
    const auto [a_offset, b_offset] = products_.offsets(entries.first);
    const std::int64_t depth = std::min(depths.size, gemm_.terms_in_block(depths.size));
    const Tile tile = first_tile(next);
    if (right_ == Right::own && moves(columns_axis))
      expect(products_.b.at(b + b_offset).from(depths.first, columns.first), depth, tile.columns);
    if (moves(rows_axis))
      expect(products_.a.at(call.input<T>(0) + a_offset).from(rows.first, depths.first), tile.rows, depth);
  }

  void run_block(const KernelCall& call, std::int64_t block, const T* b, T* c, std::byte* scratch) const {
    const Parts parts = parts_of(block);
    const auto [entries, rows, columns, depths] = parts;
    if (looks_ahead_ && block + 1 < blocks()) expect_block(call, parts, parts_of(block + 1), b);
    const auto* fused =
        looks_ahead_ && depths_.parts == 1 ? dynamic_cast<const FusedEpilogue*>(call.epilogue) : nullptr;
    const GemmSizes sizes{rows.size, depths.size, columns.size};
    Finisher finisher(call, products_.vector_length);
    for (std::int64_t entry = entries.first; entry < entries.first + entries.size; ++entry) {
      const auto [a_offset, b_offset] = products_.offsets(entry);
      const std::int64_t result_row = entry * rows_.size + rows.first;
      const Matrix<const T> left = products_.a.at(call.input<T>(0) + a_offset).from(rows.first, depths.first);
      const Matrix<T> result{c + depths.index * elements() + result_row * columns_.size + columns.first, columns_.size};
      const Epilogue* epilogue = depths_.parts == 1 ? finisher.at(result_row, columns.first) : nullptr;
      std::optional<EpilogueFetcher> fetcher;
      if (fused != nullptr) {
        epilogue = &fetcher.emplace(*fused, *epilogue, Tile{result_row, rows.size, columns.first, columns.size},
                                    first_tile(parts));
      }
      if (looks_ahead_) expect(result, first_tile(parts).rows, first_tile(parts).columns);
      if (right_ == Right::own) {
        const Matrix<const T> right = products_.b.at(b + b_offset).from(depths.first, columns.first);
        gemm_.multiply(sizes, left, right, result, scratch, false, epilogue);
      } else {
        const Packed<T> right{b, depths_.size, columns_.size, depths.first, columns.first};
        gemm_.multiply(sizes, left, right, result, scratch, false, epilogue);
      }
    }
    finisher.flush();
  }

  void add_parts(const KernelCall& call, const T* parts) const {
    const std::int64_t columns = columns_.size;
    const Blocks blocks(entries_.size * rows_.size, Costs<T>::kShare * static_cast<double>(depths_.parts * elements()));
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      const std::int64_t row = blocks.begin(block);
      const std::int64_t rows = blocks.end(block) - row;
      gemm_.routines().add_parts(parts + row * columns, depths_.parts, elements(), call.output<T>() + row * columns,
                                 rows * columns);
      const Finisher finisher(call, products_.vector_length);
      finisher.run({row, rows, 0, columns});
      finisher.flush();
    });
  }

  Gemm<T> gemm_;
  MatmulBatch products_;
  Packer<T> packer_;
  Right right_;
  Cut entries_;
  Cut rows_;
  Cut depths_;
  Cut columns_;
  // From the axis that changes with each block to the one that changes slowest.
  std::array<Axis, 4> order_{columns_axis, rows_axis, depths_axis, entries_axis};
  // Whether the operands are so large that blocks fetch them in advance.
  bool looks_ahead_ = false;
};

Kernel real_kernel(DType dtype, const MatmulBatch& products, bool packed) {
  return with_real(dtype, [&]<class T>(T) { return RealMatmul<T>(products, packed).kernel(); });
}

}  // namespace

Kernel matmul_kernel(DType dtype, const MatmulOperand& a, const MatmulOperand& b) {
  const MatmulBatch products(a, b);
  if (is_floating(dtype)) return real_kernel(dtype, products, false);
  return with_unsigned(dtype, [&]<class T>(T) { return integer_kernel<T>(products); });
}

std::int64_t packed_right_size(DType dtype, const MatmulOperand& b) {
  const MatmulMatrices right = as_matrices(b, false);
  return with_real(
      dtype, [&]<class T>(T) { return Gemm<T>(ProductPrecision::current()).packed_size(right.rows, right.columns); });
}

Kernel pack_right_kernel(DType dtype, const MatmulOperand& b) {
  return with_real(dtype, [&]<class T>(T) {
    const Packer<T> packer(Gemm<T>(ProductPrecision::current()), as_matrices(b, false));
    return Kernel{.run = [packer](const KernelCall& call) { packer.run(call, call.input<T>(0), call.output<T>()); },
                  .parallel = packer.parallel()};
  });
}

Kernel packed_matmul_kernel(DType dtype, const MatmulOperand& a, const MatmulOperand& b) {
  return real_kernel(dtype, MatmulBatch(a, {b.sizes, row_major_strides(b.sizes), b.transposed}), true);
}

}  // namespace dodiff::kernels
