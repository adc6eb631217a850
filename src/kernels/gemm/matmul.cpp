#include "kernels/gemm/matmul.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

// An operand as a batch of matrices.
struct Matrices {
  Sizes batch_sizes;
  Sizes batch_strides;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t row_stride = 1;
  std::int64_t column_stride = 1;

  template <class T>
  Matrix<const T> at(const T* data) const {
    return {data, row_stride, column_stride};
  }
};

Matrices as_matrices(const MatmulOperand& operand, bool vector_is_row) {
  const bool is_vector = operand.sizes.size() == 1;
  Matrices matrices{.batch_sizes = operand.sizes, .batch_strides = operand.strides};
  const auto take_last = [&](std::int64_t& size, std::int64_t& stride) {
    size = matrices.batch_sizes.back();
    // An axis of one element counts as contiguous.
    stride = size == 1 ? 1 : matrices.batch_strides.back();
    matrices.batch_sizes.pop_back();
    matrices.batch_strides.pop_back();
  };
  take_last(matrices.columns, matrices.column_stride);
  if (!is_vector) take_last(matrices.rows, matrices.row_stride);
  if (is_vector ? !vector_is_row : operand.transposed) {
    std::swap(matrices.rows, matrices.columns);
    std::swap(matrices.row_stride, matrices.column_stride);
  }
  return matrices;
}

// A batch of products, whose results follow one another.
struct Products {
  struct BatchAxis {
    std::int64_t size;
    std::int64_t a_stride;
    std::int64_t b_stride;
  };

  Products(const MatmulOperand& left, const MatmulOperand& right)
      : a(as_matrices(left, true)), b(as_matrices(right, false)), sizes{a.rows, a.columns, b.columns} {
    if (right.sizes.size() == 1) vector_length = a.rows;
    const std::size_t rank = std::max(a.batch_sizes.size(), b.batch_sizes.size());
    for (std::size_t back = 1; back <= rank; ++back) {
      BatchAxis axis{1, 0, 0};
      const auto read = [&](const Matrices& operand, std::int64_t& stride) {
        const std::size_t axes = operand.batch_sizes.size();
        if (back > axes || operand.batch_sizes[axes - back] == 1) return;
        axis.size = operand.batch_sizes[axes - back];
        stride = operand.batch_strides[axes - back];
      };
      read(a, axis.a_stride);
      read(b, axis.b_stride);
      add_batch_axis(axis);
    }
  }

  void add_batch_axis(const BatchAxis& axis) {
    if (axis.size == 1) return;
    if (batch.empty() && axis.b_stride == 0 && (sizes.rows == 1 || axis.a_stride == sizes.rows * a.row_stride)) {
      if (sizes.rows == 1) a.row_stride = axis.a_stride;
      sizes.rows *= axis.size;
      return;
    }
    batch.push_back(axis);
    count *= axis.size;
    shares_b = shares_b && axis.b_stride == 0;
  }

  // Where the operands of one product start.
  std::array<std::int64_t, 2> offsets(std::int64_t entry) const {
    std::array<std::int64_t, 2> result{};
    for (const BatchAxis& axis : batch) {
      result[0] += entry % axis.size * axis.a_stride;
      result[1] += entry % axis.size * axis.b_stride;
      entry /= axis.size;
    }
    return result;
  }

  // Whether an operand is used so few times that rounding it would cost more than it saves.
  bool is_thin() const {
    constexpr std::int64_t kFewestUses = 8;
    return std::min(sizes.rows, sizes.columns) < kFewestUses;
  }

  double flops() const {
    return 2 * static_cast<double>(count * sizes.rows * sizes.columns) * static_cast<double>(sizes.depth);
  }

  Matrices a;
  Matrices b;
  GemmSizes sizes;
  // The innermost first.
  std::vector<BatchAxis> batch;
  std::int64_t count = 1;
  bool shares_b = true;
  // See Finisher.
  std::int64_t vector_length = 0;
};

// Sums wrap, so signed and unsigned integers of one width are multiplied alike.
template <class T>
Kernel integer_kernel(const Products& products) {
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
  Packer(const Gemm<T>& gemm, const Matrices& b)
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
  Matrices b_;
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
  RealMatmul(const Products& products, bool packed)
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
        .workspace_bytes = packed_bytes() + static_cast<std::size_t>(parts * elements()) * sizeof(T),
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
    return aligned(static_cast<std::size_t>(gemm_.packed_size(depths_.size, columns_.size)) * sizeof(T));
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
    constexpr std::array<std::int64_t, 4> kLeastSizes{1, 12, 1, kLeastDepth};

    for (const std::int64_t wanted = Blocks::worthwhile(time); blocks() < wanted;) {
      const bool is_first = blocks() == 1;
      std::optional<Axis> best;
      double least = is_first ? std::numeric_limits<double>::max() : time * 0.02;
      for (const Axis axis : {entries_axis, rows_axis, columns_axis, depths_axis}) {
        const Cut& cut = *axes()[axis];
        if (cut.units() < cut.parts * 2 || cut.size < cut.parts * 2 * kLeastSizes[axis]) continue;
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
      if (is_first) outermost_ = *best;
    }
    // A float's sum drifts if too many depth blocks are added in a row.
    constexpr std::int64_t kMostInRow = 128;
    const std::int64_t depth_blocks = ceil_divide(depth, gemm_.terms_in_block(depth));
    while (sizeof(T) == 4 && depth_blocks > depths_.parts * std::max(kMostInRow, depths_.parts)) depths_.parts *= 2;
    if (may_share && depths_.parts == 1 && entries_.size * rows_.parts > 2) right_ = Right::shared;
  }

  void run_block(const KernelCall& call, std::int64_t block, const T* b, T* c, std::byte* scratch) const {
    // A thread takes neighbouring blocks, so the axis that was cut first changes slowest.
    const std::array cuts{&entries_, &rows_, &columns_, &depths_};
    const std::int64_t inner_blocks = blocks() / cuts[outermost_]->parts;
    const std::int64_t outermost_part = block / inner_blocks;
    block %= inner_blocks;
    const auto next = [&](Axis axis) {
      const Cut& cut = *cuts[axis];
      if (cut.parts == 1) return std::array<std::int64_t, 3>{0, cut.size, 0};
      const std::int64_t part = axis == outermost_ ? outermost_part : block % cut.parts;
      if (axis != outermost_) block /= cut.parts;
      return std::array<std::int64_t, 3>{cut.begin(part), cut.begin(part + 1) - cut.begin(part), part};
    };
    const auto [column, columns, column_part] = next(columns_axis);
    const auto [row, rows, row_part] = next(rows_axis);
    const auto [k, depth, depth_part] = next(depths_axis);
    const auto [first, entries, entry_part] = next(entries_axis);
    Finisher finisher(call, products_.vector_length);
    for (std::int64_t entry = first; entry < first + entries; ++entry) {
      const auto [a_offset, b_offset] = products_.offsets(entry);
      const std::int64_t result_row = entry * rows_.size + row;
      const Matrix<const T> left = products_.a.at(call.input<T>(0) + a_offset).from(row, k);
      const Matrix<T> result{c + depth_part * elements() + result_row * columns_.size + column, columns_.size};
      const Epilogue* epilogue = depths_.parts == 1 ? finisher.at(result_row, column) : nullptr;
      if (right_ == Right::own) {
        const Matrix<const T> right = products_.b.at(b + b_offset).from(k, column);
        gemm_.multiply({rows, depth, columns}, left, right, result, scratch, false, epilogue);
      } else {
        const Packed<T> right{b, depths_.size, columns_.size, k, column};
        gemm_.multiply({rows, depth, columns}, left, right, result, scratch, false, epilogue);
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
  Products products_;
  Packer<T> packer_;
  Right right_;
  Cut entries_;
  Cut rows_;
  Cut depths_;
  Cut columns_;
  Axis outermost_ = entries_axis;
};

Kernel real_kernel(DType dtype, const Products& products, bool packed) {
  return with_real(dtype, [&]<class T>(T) { return RealMatmul<T>(products, packed).kernel(); });
}

}  // namespace

Kernel matmul_kernel(DType dtype, const MatmulOperand& a, const MatmulOperand& b) {
  const Products products(a, b);
  if (is_floating(dtype)) return real_kernel(dtype, products, false);
  return with_unsigned(dtype, [&]<class T>(T) { return integer_kernel<T>(products); });
}

std::int64_t packed_right_size(DType dtype, const MatmulOperand& b) {
  const Matrices right = as_matrices(b, false);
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
  return real_kernel(dtype, Products(a, {b.sizes, row_major_strides(b.sizes), b.transposed}), true);
}

}  // namespace dodiff::kernels
