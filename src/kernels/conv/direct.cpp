#include <algorithm>
#include <vector>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/common/lookahead.hpp"
#include "kernels/conv/methods.hpp"
#include "kernels/conv/packed_weights.hpp"
#include "kernels/conv/prefetch.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

// Rounding copies every patch, which only enough terms and enough columns repay.
bool repays_rounding(const Convolution& convolution, bool transposed) {
  constexpr std::int64_t kFewestTerms = 32;
  constexpr std::int64_t kFewestColumns = 32;
  const ConvImage result = convolution.result(transposed);
  return convolution.source(transposed).channels / convolution.groups * convolution.window.taps() >= kFewestTerms &&
         result.channels / convolution.groups >= kFewestColumns;
}

// A convolution as products of patches, [positions, depth], by weights, [depth, columns]: one for each group.
template <class T>
struct Products {
  Products(const Convolution& convolution, bool transposed)
      : gemm(repays_rounding(convolution, transposed) ? ProductPrecision::current() : float32),
        source(convolution.source(transposed)),
        result(convolution.result(transposed)),
        groups(convolution.groups),
        group_channels(source.channels / groups),
        columns(result.channels / groups),
        taps(convolution.window.taps()),
        flops(convolution.flops()),
        nanoseconds(flops / real(columns) * real(ceil_divide(columns, gemm.routines().lanes)) / 12 +
                    streaming_nanoseconds(real(source.elements() + result.elements()) * sizeof(T))),
        boxes(result.sizes, box_positions(std::ssize(convolution.phases(transposed)))) {}

  // A box of both images fits the second cache. It is smaller where threads need that, but long enough to repay
  // reading the weights of each phase.
  std::int64_t box_positions(std::int64_t phases) const {
    constexpr double kBoxBytes = 96 << 10;
    constexpr std::int64_t kLeast = 64;
    constexpr std::int64_t kLeastUnderManyWeights = 256;
    constexpr std::int64_t kMost = 2048;
    const double position_bytes = real(source.elements() + result.elements()) * sizeof(T) / real(result.positions());
    const std::int64_t shared =
        ceil_divide(result.positions(), std::min<std::int64_t>(Blocks::worthwhile(nanoseconds), 8));
    const bool many_weights = real(group_channels * taps * result.channels) * sizeof(T) > 2 * kBoxBytes;
    return std::clamp(
        std::min(static_cast<std::int64_t>(kBoxBytes / position_bytes), shared),
        std::min((many_weights ? kLeastUnderManyWeights : kLeast) * std::max<std::int64_t>(phases, 1), kMost), kMost);
  }

  // The columns of all groups are cut into slices: whole groups, or panels of the only one.
  std::int64_t slice_units() const { return groups > 1 ? groups : ceil_divide(columns, gemm.routines().panel_columns); }
  struct Slice {
    Interval groups;
    Interval columns;
  };
  Slice slice(std::int64_t index, std::int64_t count) const {
    const Interval units{slice_units() * index / count, slice_units() * (index + 1) / count};
    if (groups > 1) return {units, {0, columns}};
    const std::int64_t panel = gemm.routines().panel_columns;
    return {{0, 1}, {units.begin * panel, std::min(columns, units.end * panel)}};
  }
  Interval sources_of(const Slice& part) const {
    return {part.groups.begin * group_channels, part.groups.end * group_channels};
  }
  // How many slices make `blocks` blocks into `wanted`, while each is worth its own copy of the patches.
  std::int64_t slice_count(std::int64_t blocks, std::int64_t wanted) const {
    constexpr std::int64_t kLeastChannels = 64;
    std::int64_t count = 1;
    while (blocks * count < wanted && count * 2 <= slice_units() &&
           (blocks * count == 1 || result.channels >= count * 2 * kLeastChannels)) {
      count *= 2;
    }
    return count;
  }

  // Whether each position reads only its own, in images that come from far. The tiles' jumps between rows would then
  // defeat the processor's own prefetching.
  bool streams() const {
    return taps == 1 && groups == 1 && source.sizes == result.sizes &&
           (source.elements() + result.elements()) * std::int64_t{sizeof(T)} >= kFarImageBytes;
  }

  Gemm<T> gemm;
  ConvImage source;
  ConvImage result;
  std::int64_t groups;
  // Of the source.
  std::int64_t group_channels;
  std::int64_t columns;
  std::int64_t taps;
  double flops;
  double nanoseconds;
  Boxes boxes;
};

// Each of `outer` plus each of `inner`, in row-major order.
Sizes all_sums(const Sizes& outer, const Sizes& inner) {
  Sizes sums;
  sums.reserve(outer.size() * inner.size());
  for (const std::int64_t first : outer) {
    for (const std::int64_t second : inner) sums.push_back(first + second);
  }
  return sums;
}

// A convolution or its transpose.
template <class T>
class ImageKernel {
 public:
  ImageKernel(const Convolution& convolution, bool transposed)
      : products_(convolution, transposed),
        weights_(dtype_of<T>, convolution, transposed),
        blocks_(products_.boxes.count(), products_.nanoseconds),
        slices_(products_.slice_count(blocks_.count(), Blocks::worthwhile(products_.nanoseconds))),
        result_rows_(multiples(kMostRows, products_.result.channels)) {
    for (const Phase& phase : convolution.phases(transposed)) {
      const Patches patches(phase, products_.boxes, products_.source.channels, sizeof(T));
      parts_.push_back(
          {patches, all_sums(patches.tap_offsets(), iota(products_.group_channels)), weights_.start_of(phase)});
      patch_bytes_ = std::max(patch_bytes_, patches.scratch_bytes());
    }
    has_gaps_ = leaves_gaps(convolution, transposed);
    streams_ = products_.streams() && slices_ == 1 && weights_.size() <= kBlockElements;
  }

  Kernel kernel() const {
    const GemmSizes most{product(products_.boxes.largest()), products_.taps * products_.group_channels,
                         products_.columns};
    return {.run = *this,
            .scratch_bytes = aligned(patch_bytes_) + (products_.gemm.rounds() ? products_.gemm.scratch_bytes(most) : 0),
            .parallel = blocks_.count() * slices_ > 1,
            .flops = products_.flops};
  }

  void operator()(const KernelCall& call) const {
    // A thread keeps to its share of whichever is larger, the weights or the image.
    const bool by_slices = weights_.size() > products_.source.elements();
    call.for_each_block(blocks_.count() * slices_, [&](std::int64_t job, std::byte* scratch) {
      const Slice slice = products_.slice(by_slices ? job / blocks_.count() : job % slices_, slices_);
      const std::int64_t block = by_slices ? job % blocks_.count() : job / slices_;
      Finisher finisher(call);
      for (std::int64_t box = blocks_.begin(block); box < blocks_.end(block); ++box) {
        run_box(call, products_.boxes[box], slice, finisher, scratch);
      }
      finisher.flush();
    });
  }

 private:
  using Slice = Products<T>::Slice;

  // Rows are taken this many at a time, a multiple of every tile's height; the last run may be half as long again.
  static constexpr std::int64_t kRowRun = 48;
  static constexpr std::int64_t kMostRows = kRowRun * 3 / 2;
  // The weights that every run of rows reads. The second cache holds them and the next ones.
  static constexpr std::int64_t kBlockElements = (160 << 10) / sizeof(T);

  // One phase's products. They run over each tap's channels in turn, which share cache lines: narrow tiles are
  // otherwise held up by their loads.
  struct Part {
    Patches patches;
    Sizes depths;
    // Where its weights start in a panel.
    std::int64_t weights;
  };

  // Has the next tiles fetch some rows of some panels.
  void expect(const T* weights, std::int64_t depth, std::int64_t columns) const {
    for (std::int64_t panel = ceil_divide(columns, weights_.width); panel-- > 0;) {
      Lookahead::of_this_thread().add(weights + panel * weights_.panel_stride(),
                                      depth * weights_.width * std::int64_t{sizeof(T)});
    }
  }

  // One block of the weights by all rows, a run at a time. `whole` has no rows of c if they follow one another.
  void multiply_block(const TileProduct<T>& whole, std::int64_t column, const Epilogue* epilogue) const {
    const std::int64_t channels = products_.result.channels;
    const std::int64_t run = streams_ ? kRowRun / 2 : kRowRun;
    TileProduct<T> part = whole;
    for (std::int64_t row = 0; row < whole.sizes.rows; row += part.sizes.rows) {
      part.sizes.rows = whole.sizes.rows - row <= run * 3 / 2 ? whole.sizes.rows - row : run;
      part.a_rows = whole.a_rows + row;
      part.c = whole.c + column + (whole.c_rows == nullptr ? row * channels : 0);
      part.c_rows = whole.c_rows == nullptr ? result_rows_.data() : whole.c_rows + row;
      if (streams_ && column == 0 && !whole.accumulate) {
        const std::int64_t terms = products_.group_channels;
        prefetch_elements(part.a, *part.a_rows + kRowRun * terms, part.sizes.rows * terms);
      }
      products_.gemm.routines().multiply(part);
      if (epilogue != nullptr) epilogue->run({row, part.sizes.rows, column, part.sizes.columns});
    }
  }

  // c = a b. The epilogue gets each part as it is finished. The thread goes on to `later_columns` more of the weights.
  void multiply(const TileProduct<T>& whole, std::int64_t later_columns, const Epilogue* epilogue,
                std::byte* scratch) const {
    if (products_.gemm.rounds()) {
      const Spacing result_rows = whole.c_rows == nullptr ? Spacing(products_.result.channels) : Spacing(whole.c_rows);
      products_.gemm.multiply(whole.sizes, {whole.a, Spacing(whole.a_rows), Spacing(whole.a_depths)}, whole.b,
                              {whole.c, result_rows}, scratch + aligned(patch_bytes_), epilogue);
      return;
    }
    const auto [rows, depth, columns] = whole.sizes;
    const std::int64_t block = depth_block(depth);
    const std::int64_t width = weights_.width;
    const std::int64_t most_columns = std::max<std::int64_t>(kBlockElements / (block * width), 1) * width;
    const auto weights_at = [&](std::int64_t k, std::int64_t j) {
      return whole.b.data + j / width * whole.b.panel_stride + k * width;
    };
    for (std::int64_t j = 0; j < columns; j += most_columns) {
      for (std::int64_t k = 0; k < depth; k += block) {
        const std::int64_t next_k = k + block < depth ? k + block : 0;
        const std::int64_t next_j = next_k > 0 ? j : std::min(j + most_columns, columns);
        if (const std::int64_t left = next_j < columns ? columns - next_j : later_columns; left > 0)
          expect(weights_at(next_k, next_j), std::min(block, depth - next_k), std::min(most_columns, left));
        TileProduct<T> part = whole;
        part.sizes = {rows, std::min(block, depth - k), std::min(most_columns, columns - j)};
        part.a_depths += k;
        part.b.data = weights_at(k, j);
        part.accumulate = k > 0;
        multiply_block(part, j, next_k == 0 ? epilogue : nullptr);
      }
    }
  }

  void run_box(const KernelCall& call, const Box& box, const Slice& slice, Finisher& finisher,
               std::byte* scratch) const {
    const std::int64_t channels = products_.result.channels;
    const std::int64_t columns = slice.columns.size();
    const Tile tile{box.first, box.positions, slice.groups.begin * products_.columns + slice.columns.begin,
                    slice.groups.size() * columns};
    T* const result = call.output<T>() + tile.column;
    for (std::int64_t row = tile.row; has_gaps_ && row < tile.row + tile.rows; ++row)
      std::fill_n(result + row * channels, tile.columns, T{});
    // Where one product makes the whole tile, it finishes each part while that is in the first cache.
    const bool is_one_product = parts_.size() == 1 && !has_gaps_ && products_.groups == 1;
    const T* const weights = call.input<T>(1) + slice.columns.begin / weights_.width * weights_.panel_stride();
    const std::int64_t later_columns =
        box.positions == products_.result.positions() ? std::min(columns, products_.columns - slice.columns.end) : 0;
    for (const Part& part : parts_) {
      const Patches::View view = part.patches.view(box, call.inputs[0], products_.sources_of(slice), channels, scratch);
      if (view.positions == 0) continue;
      T* const c = result + (view.result_offsets == nullptr ? tile.row * channels : 0);
      for (std::int64_t group = slice.groups.begin; group < slice.groups.end; ++group) {
        multiply(
            {.sizes = {view.positions, std::ssize(part.depths), columns},
             .a = static_cast<const T*>(view.data) + group * products_.group_channels,
             .a_rows = view.offsets,
             .a_depths = part.depths.data(),
             .b = {weights + group * weights_.group_stride() + part.weights, weights_.width, weights_.panel_stride()},
             .c = c + (group - slice.groups.begin) * columns,
             .c_rows = view.result_offsets,
             .accumulate = false,
             .lookahead = &Lookahead::of_this_thread()},
            later_columns, is_one_product ? finisher.at(tile.row, tile.column) : nullptr, scratch);
      }
    }
    if (!is_one_product) finisher.run(tile);
  }

  Products<T> products_;
  PackedWeights weights_;
  Blocks blocks_;
  std::int64_t slices_;
  std::vector<Part> parts_;
  Sizes result_rows_;
  std::size_t patch_bytes_ = 0;
  // Whether no tap reaches some positions.
  bool has_gaps_ = false;
  // Whether short runs of rows each prefetch a later one.
  bool streams_ = false;
};

// Transposed patches times the output's gradient. Each run of boxes sums into its own [groups, depth, columns];
// those are then added in order, and transposed.
template <class T>
class WeightKernel {
 public:
  explicit WeightKernel(const Convolution& convolution)
      : products_(convolution, false),
        patches_(forward_phase(convolution.window), products_.boxes, products_.source.channels, sizeof(T)),
        // A tile takes neighbouring channels of one tap, which share a cache line.
        patch_rows_(all_sums(patches_.tap_offsets(), iota(products_.group_channels))),
        sum_rows_(all_sums(multiples(products_.taps, products_.columns),
                           multiples(products_.group_channels, products_.taps * products_.columns))),
        depth_(std::ssize(patch_rows_)),
        last_blocks_(0, 0) {
    // A run must be long beside the cost of adding its sums to the others'.
    constexpr std::int64_t kLeastPositions = 1024;
    const std::int64_t wanted = Blocks::worthwhile(products_.nanoseconds);
    const std::int64_t most = std::min(wanted, products_.boxes.count());
    // Threads have made the images by positions, so the first cut is worth making sooner.
    if (most > 1 && products_.result.positions() >= kLeastPositions / 2) runs_ = 2;
    while (runs_ * 2 <= most && products_.result.positions() >= runs_ * 2 * kLeastPositions) runs_ *= 2;
    slices_ = products_.slice_count(runs_, wanted);
    if (runs_ * slices_ == 1 && most > 1) runs_ = 2;
    constexpr std::int64_t kLine = kAlignment / sizeof(T);
    last_blocks_ = Blocks(products_.groups * depth_, real(runs_ + 2) * real(weights()) / 10, kLine);
  }

  Kernel kernel() const {
    const GemmSizes sizes{depth_, product(products_.boxes.largest()), products_.columns};
    return {.run = *this,
            .workspace_bytes = memory_for(runs_ * run_stride(), sizeof(T)),
            .scratch_bytes = patches_.scratch_bytes() + products_.gemm.scratch_bytes(sizes),
            .parallel = runs_ * slices_ > 1 || last_blocks_.parallel(),
            .flops = products_.flops};
  }

  void operator()(const KernelCall& call) const {
    T* sums = reinterpret_cast<T*>(call.workspace);
    call.for_each_block(runs_ * slices_, [&](std::int64_t block, std::byte* scratch) {
      const std::int64_t run = block / slices_;
      const std::int64_t first = products_.boxes.count() * run / runs_;
      for (std::int64_t box = first; box < products_.boxes.count() * (run + 1) / runs_; ++box) {
        add_box(call, products_.boxes[box], products_.slice(block % slices_, slices_), sums + run * run_stride(),
                box > first, scratch);
      }
    });
    call.for_each_block(last_blocks_.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      write_rows(sums, last_blocks_.begin(block), last_blocks_.end(block), call.output<T>());
    });
  }

 private:
  std::int64_t weights() const { return depth_ * products_.result.channels; }
  std::int64_t run_stride() const { return round_up(weights(), kAlignment / sizeof(T)); }

  void add_box(const KernelCall& call, const Box& box, const Products<T>::Slice& slice, T* sums, bool accumulate,
               std::byte* scratch) const {
    const std::int64_t channels = products_.result.channels;
    const Patches::View view = patches_.view(box, call.inputs[0], products_.sources_of(slice), channels, scratch);
    const T* a = static_cast<const T*>(view.data);
    const Matrix<const T> gradient{call.input<T>(1) + box.first * channels, channels};
    if (slices_ == 1 && products_.streams()) {
      prefetch_elements(a, *view.offsets, box.positions * products_.group_channels);
      prefetch_elements(gradient.data, 0, box.positions * channels);
    }
    for (std::int64_t group = slice.groups.begin; group < slice.groups.end; ++group) {
      products_.gemm.multiply(
          {depth_, box.positions, slice.columns.size()},
          {a + group * products_.group_channels, Spacing(patch_rows_.data()), Spacing(view.offsets)},
          gradient.from(0, group * products_.columns + slice.columns.begin),
          {sums + group * depth_ * products_.columns + slice.columns.begin, Spacing(sum_rows_.data())},
          scratch + patches_.scratch_bytes(), accumulate);
    }
  }

  void write_rows(T* sums, std::int64_t begin, std::int64_t end, T* result) const {
    const std::int64_t columns = products_.columns;
    T* first = sums + begin * columns;
    if (runs_ > 1) products_.gemm.routines().add_parts(first, runs_, run_stride(), first, (end - begin) * columns);
    for (std::int64_t row = begin, rows = 0; row < end; row += rows) {
      rows = std::min(end - row, depth_ - row % depth_);
      products_.gemm.copy({sums + row * columns, 1, columns}, columns, rows,
                          {result + row / depth_ * depth_ * columns + row % depth_, depth_});
    }
  }

  Products<T> products_;
  Patches patches_;
  Sizes patch_rows_;
  Sizes sum_rows_;
  std::int64_t depth_;
  std::int64_t runs_ = 1;
  std::int64_t slices_ = 1;
  Blocks last_blocks_;
};

}  // namespace

Kernel direct_kernel(DType dtype, const Convolution& convolution, bool transposed) {
  return with_real(dtype, [&]<class T>(T) { return ImageKernel<T>(convolution, transposed).kernel(); });
}

Kernel direct_gradient_kernel(DType dtype, const Convolution& convolution) {
  return with_real(dtype, [&]<class T>(T) { return WeightKernel<T>(convolution).kernel(); });
}

}  // namespace dodiff::kernels
