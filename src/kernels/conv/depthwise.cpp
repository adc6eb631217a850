#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/conv/depthwise_loops.hpp"
#include "kernels/conv/methods.hpp"
#include "kernels/conv/packed_weights.hpp"
#include "kernels/conv/prefetch.hpp"
#include "kernels/gemm/gemm.hpp"

// Convolutions with narrow groups read the source where it lies, through a list of pointers for each strip of results.
namespace dodiff::kernels {
namespace {

// The result, cut into bands of a few rows. A very long row is cut too.
template <class T>
class Bands {
 public:
  struct Part {
    Phase phase;
    DepthwiseLoops<T> loops;
    // As in DepthwiseStrip.
    std::int64_t lines;
    std::int64_t line_step;
    std::int64_t weights;
  };

  struct Band {
    std::int64_t sample;
    std::int64_t depth;
    Interval rows;
    Interval columns;
  };

  Bands(const Convolution& convolution, bool transposed)
      : source(convolution.source(transposed)),
        result(convolution.result(transposed)),
        weights(dtype_of<T>, convolution, transposed),
        flops(convolution.flops()),
        nanoseconds(flops / 100 + streaming_nanoseconds(real(source.elements() + result.elements()) * sizeof(T))) {
    // The second cache holds a band of both images, and the next one.
    constexpr std::int64_t kBandBytes = 128 << 10;
    constexpr std::int64_t kMostRows = 8;
    // Bands are made thinner until there are this many for the threads.
    constexpr std::int64_t kEnoughBands = 4;
    const std::int64_t bytes = (source.elements() + result.elements()) * std::int64_t{sizeof(T)};
    const std::int64_t positions = std::max<std::int64_t>(kBandBytes / (bytes / result.positions()), 1);
    const auto [samples, depth, height, width] = result.sizes;
    length_ = round_up(positions, 2 * kStripResults);
    across_ = ceil_divide(width, length_);
    down_ = std::max(
        ceil_divide(height, std::clamp<std::int64_t>(positions / width, 1, kMostRows)),
        ceil_divide(std::min<std::int64_t>(Blocks::worthwhile(nanoseconds), kEnoughBands), samples * depth * across_));
    down_ = std::min(height, down_ + (down_ > 1 ? count() % 2 : 0));
    is_far_ = bytes >= kFarImageBytes;

    for (const Phase& phase : convolution.phases(transposed)) add_part(phase);
    has_gaps = leaves_gaps(convolution, transposed);
  }

  std::int64_t count() const { return result.sizes[0] * result.sizes[1] * down_ * across_; }
  Band operator[](std::int64_t index) const {
    const std::int64_t plane = index / (down_ * across_);
    const std::int64_t row = index / across_ % down_;
    const std::int64_t column = index % across_ * length_;
    return {plane / result.sizes[1],
            plane % result.sizes[1],
            {result.sizes[2] * row / down_, result.sizes[2] * (row + 1) / down_},
            {column, std::min(column + length_, result.sizes[3])}};
  }
  // The first position of one of a band's rows, in the whole image.
  std::int64_t start_of(const Band& band, std::int64_t row) const {
    return ((band.sample * result.sizes[1] + band.depth) * result.sizes[2] + row) * result.sizes[3];
  }
  // A band's positions follow one another, since only bands of one row are cut.
  Tile tile_of(const Band& band) const {
    return {start_of(band, band.rows.begin) + band.columns.begin, band.rows.size() * band.columns.size(), 0,
            result.channels};
  }

  // A block's scratch starts with a position of zeros, and the pointers follow.
  std::size_t scratch_bytes() const { return zero_bytes() + aligned(memory_for(pointers_, sizeof(T*))); }
  void prepare(std::byte* scratch) const { std::fill_n(scratch, zero_bytes(), std::byte{}); }

  // Calls `visit(strip, part, offset of the strip's first result)` for all of a band. `image` is the result.
  template <class Visit>
  void for_each_strip(const Band& band, const T* sources, const T* image, std::byte* scratch,
                      const Visit& visit) const {
    auto* const pointers = reinterpret_cast<const T**>(scratch + zero_bytes());
    const std::int64_t channels = result.channels;
    std::array<Upcoming, 2> upcoming = is_far_ ? after(band, sources, image) : std::array<Upcoming, 2>{};
    for (const Part& part : parts_) {
      const auto& [batch, depth, height, width] = part.phase;
      const Interval depths = depth.results_within({band.depth, band.depth + 1});
      const Interval rows = height.results_within(band.rows);
      const Interval results = width.results_within(band.columns);
      if (depths.size() == 0 || rows.size() == 0) continue;
      const std::int64_t start = start_of(band, height.origin + rows.begin * height.spacing) + width.origin;
      for (std::int64_t first = results.begin; first < results.end; first += kStripResults) {
        list_sources(part, {band.sample, depths.begin, rows.begin, first}, rows.size(), sources,
                     reinterpret_cast<T*>(scratch), pointers);
        visit(DepthwiseStrip<T>{pointers, rows.size(), part.lines, part.line_step,
                                std::min(kStripResults, results.end - first), width.spacing * channels,
                                rows.size() > 1 ? height.spacing * result.sizes[3] * channels : 0, channels,
                                weights.group_channels, weights.width, upcoming},
              part, (start + first * width.spacing) * channels);
        for (Upcoming& memory : upcoming)
          memory.address += static_cast<std::uintptr_t>(memory.lines * rows.size() * vectors_) * kAlignment;
      }
    }
  }

  ConvImage source;
  ConvImage result;
  PackedWeights weights;
  double flops;
  double nanoseconds;
  // Whether no tap reaches some positions.
  bool has_gaps = false;

 private:
  std::size_t zero_bytes() const { return aligned(static_cast<std::size_t>(result.channels) * sizeof(T)); }

  void add_part(const Phase& phase) {
    const auto& [batch, depth, height, width] = phase;
    const DepthwiseLoops<T> loops =
        depthwise_loops(T{}, {width.taps, width.step, width.dilation, result.channels, weights.group_channels});
    const std::int64_t pieces = width.taps / loops.taps;
    const std::int64_t lines = depth.taps * height.taps * pieces;
    const bool rows_share_lines = depth.taps == 1 && height.dilation == 1 && height.step < height.taps;
    const std::int64_t line_step = rows_share_lines ? height.step * pieces : lines;
    parts_.push_back({phase, loops, lines, line_step, weights.start_of(phase)});
    pointers_ = std::max(pointers_, ((ceil_divide(result.sizes[2], down_) - 1) * line_step + lines) * loops.span());
  }

  // The loops jump about in a band, which the processor's own prefetching cannot follow. So they fetch the next band of
  // each image as they go. It lies at the same share of both, but that the source is read a few rows further.
  std::array<Upcoming, 2> after(const Band& band, const T* sources, const T* image) const {
    const Tile tile = tile_of(band);
    const double ratio = real(source.positions()) / real(result.positions());
    const double lines = real(kStripResults * result.channels) * sizeof(T) / real(vectors_) / kAlignment;
    const auto at = [&](const T* data, double position, double scale) {
      return Upcoming{reinterpret_cast<std::uintptr_t>(data) +
                          static_cast<std::uintptr_t>(position * real(result.channels)) * sizeof(T),
                      static_cast<std::int64_t>(std::ceil(lines * scale))};
    };
    const std::int64_t halo =
        parts_.empty() ? 0 : (parts_.front().phase[2].taps - parts_.front().phase[2].step + 1) / 2;
    const double next = real(tile.row + tile.rows);
    return {at(sources, next * ratio + real(std::max<std::int64_t>(halo, 0) * source.sizes[3]), std::min(ratio, 4.0)),
            at(image, next, 1)};
  }

  // `first` is the strip's first result, counted within the phase.
  void list_sources(const Part& part, const Extents& first, std::int64_t rows, const T* sources, const T* zeros,
                    const T** list) const {
    const PatchAxis& depth = part.phase[1];
    const PatchAxis& height = part.phase[2];
    const PatchAxis& width = part.phase[3];
    const std::int64_t span = part.loops.span();
    const std::int64_t step = part.loops.taps == 1 ? width.step : 1;
    const std::int64_t channels = result.channels;
    const auto list_row = [&](std::int64_t z, std::int64_t y) {
      const bool is_inside = z >= 0 && z < depth.source_size && y >= 0 && y < height.source_size;
      const std::int64_t row = is_inside ? (first[0] * depth.source_size + z) * height.source_size + y : 0;
      for (std::int64_t k = 0; k < width.taps; k += part.loops.taps, list += span) {
        const std::int64_t x = width.start + first[3] * width.step + k * width.dilation;
        const Interval inside = is_inside ? steps_inside(x, step, span, width.source_size) : Interval{};
        std::int64_t offset = (row * width.source_size + x + inside.begin * step) * channels;
        std::fill(list, list + inside.begin, zeros);
        DODIFF_UNROLL(2)
        for (std::int64_t n = inside.begin; n < inside.end; ++n, offset += step * channels) list[n] = sources + offset;
        std::fill(list + inside.end, list + span, zeros);
      }
    };
    const std::int64_t shared_taps = part.line_step < part.lines ? height.taps - height.step : 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < depth.taps; ++i) {
        for (std::int64_t j = row == 0 ? 0 : shared_taps; j < height.taps; ++j) {
          list_row(depth.start + first[1] * depth.step + i * depth.dilation,
                   height.start + (first[2] + row) * height.step + j * height.dilation);
        }
      }
    }
  }

  std::vector<Part> parts_;
  std::int64_t vectors_ = ceil_divide(result.channels, tile_routines(T{}).lanes);
  std::int64_t length_ = 0;
  std::int64_t across_ = 0;
  std::int64_t down_ = 0;
  std::int64_t pointers_ = 0;
  // Whether the images are too large to be found in the second cache.
  bool is_far_ = false;
};

template <class T>
Kernel image_kernel(const Bands<T>& bands, const ConvFinish& finish) {
  const Blocks blocks(bands.count(), bands.nanoseconds);
  const auto run = [bands, blocks, finish](const KernelCall& call) {
    const T* const bias = finish.has_bias ? call.input<T>(2) : nullptr;
    T* const result = call.output<T>();
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* scratch) {
      bands.prepare(scratch);
      Finisher finisher(call);
      for (std::int64_t index = blocks.begin(block), end = blocks.end(block); index < end; ++index) {
        const auto band = bands[index];
        const Tile tile = bands.tile_of(band);
        if (bands.has_gaps) std::fill_n(result + tile.row * tile.columns, tile.rows * tile.columns, T{});
        bands.for_each_strip(band, call.input<T>(0), result, scratch,
                             [&](const DepthwiseStrip<T>& strip, const auto& part, std::int64_t offset) {
                               part.loops.convolve(strip, call.input<T>(1) + part.weights, bias, finish.rectifier,
                                                   result + offset);
                             });
        finisher.run(tile);
      }
      finisher.flush();
    });
  };
  return {.run = run, .scratch_bytes = bands.scratch_bytes(), .parallel = blocks.parallel(), .flops = bands.flops};
}

// Each block sums into its own copy of the packed weights. Those are then added in order, and unpacked.
template <class T>
class GradientKernel {
 public:
  explicit GradientKernel(const Convolution& convolution)
      : bands_(convolution, false),
        size_(round_up(bands_.weights.size(), kAlignment / sizeof(T))),
        blocks_(bands_.count(), bands_.nanoseconds) {
    // A block must be long beside the cost of adding its sums to the others'.
    constexpr std::int64_t kLeastPositions = 48;
    for (double time = bands_.nanoseconds;
         blocks_.count() > 2 && blocks_.count() * kLeastPositions > bands_.result.positions();) {
      blocks_ = Blocks(bands_.count(), time /= 3);
    }
  }

  Kernel kernel() const {
    const std::size_t bytes = static_cast<std::size_t>(size_) * sizeof(T);
    return {.run = *this,
            .workspace_bytes = memory_for(blocks_.count(), bytes),
            .scratch_bytes = sum_of_bytes({bands_.scratch_bytes(), bytes, bytes}),
            .parallel = blocks_.parallel(),
            .flops = bands_.flops};
  }

  void operator()(const KernelCall& call) const {
    T* const totals = reinterpret_cast<T*>(call.workspace);
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* scratch) {
      sum_block(call, block, totals + block * size_, scratch);
    });
    gemm_.routines().add_parts(totals, blocks_.count(), size_, totals, size_);
    const PackedWeights& weights = bands_.weights;
    for (std::int64_t member = 0; member < weights.group_channels; ++member) {
      gemm_.copy({totals + member * weights.width, 1, weights.group_channels * weights.width}, weights.columns,
                 weights.taps, {call.output<T>() + member * weights.taps, weights.group_channels * weights.taps});
    }
  }

 private:
  void sum_block(const KernelCall& call, std::int64_t block, T* total, std::byte* scratch) const {
    // Short runs keep a long sum accurate.
    constexpr std::int64_t kRunTerms = 256;
    T* const earlier = reinterpret_cast<T*>(scratch + bands_.scratch_bytes());
    T* const sums = earlier + size_;
    bands_.prepare(scratch);
    std::fill_n(earlier, 2 * size_, T{});
    std::int64_t terms = 0;
    for (std::int64_t index = blocks_.begin(block), end = blocks_.end(block); index < end; ++index) {
      bands_.for_each_strip(bands_[index], call.input<T>(0), call.input<T>(1), scratch,
                            [&](const DepthwiseStrip<T>& strip, const auto& part, std::int64_t offset) {
                              part.loops.add_gradient(strip, call.input<T>(1) + offset, sums);
                              terms += strip.rows;
                              if (terms < kRunTerms) return;
                              terms = 0;
                              gemm_.routines().add_parts(earlier, 2, size_, earlier, size_);
                              std::fill_n(sums, size_, T{});
                            });
    }
    gemm_.routines().add_parts(earlier, 2, size_, total, size_);
  }

  Gemm<T> gemm_;
  Bands<T> bands_;
  std::int64_t size_;
  Blocks blocks_;
};

}  // namespace

Kernel depthwise_kernel(DType dtype, const Convolution& convolution, bool transposed, const ConvFinish& finish) {
  return with_real(dtype, [&]<class T>(T) { return image_kernel(Bands<T>(convolution, transposed), finish); });
}

Kernel depthwise_gradient_kernel(DType dtype, const Convolution& convolution) {
  return with_real(dtype, [&]<class T>(T) { return GradientKernel<T>(convolution).kernel(); });
}

}  // namespace dodiff::kernels
