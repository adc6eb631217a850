#include <algorithm>
#include <array>

#include "kernels/common/finish.hpp"
#include "kernels/common/lookahead.hpp"
#include "kernels/conv/methods.hpp"
#include "kernels/conv/packed_weights.hpp"
#include "kernels/conv/winograd_tiles.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

// A job takes one batch of tiles and one slice of the result channels. For each chunk of the source channels, it
// transforms the tiles and adds one product at each point. It all stays in the second cache.
class WinogradKernel {
 public:
  WinogradKernel(const Convolution& convolution, bool transposed)
      : tiles_(convolution, transposed),
        weights_(float32, convolution, transposed),
        routines_(&tile_routines(float{})),
        check_(tiles_.source.elements()),
        direct_(direct_kernel(float32, convolution, transposed)),
        slices_(ceil_divide(weights_.columns, kSliceColumns)),
        slice_width_(std::min(kSliceColumns, weights_.panels * weights_.width)),
        batches_(ceil_divide(tiles_.count(), kBatchTiles)) {
    if (batches_ > 1 && batches_ * slices_ % 2 == 1) ++batches_;
    // With few batches, each job transforms its own weights, which then never leave the cache.
    shares_points_ = batches_ > kFewBatches;
    const std::int64_t terms = shares_points_ ? kChunkTerms : kChunkTerms / 2;
    chunk_ = std::min(weights_.group_channels, tiles_.channels_within(terms));
    chunks_ = ceil_divide(weights_.group_channels, chunk_);
    const std::int64_t most_tiles = ceil_divide(tiles_.count(), batches_);
    terms_ = iota(chunk_ * tiles_.depth_taps());
    source_rows_ = multiples(most_tiles, std::ssize(terms_));
    sum_rows_ = multiples(most_tiles, slice_width_);
    source_stride_ = point_stride(most_tiles * std::ssize(terms_));
    sum_stride_ = point_stride(most_tiles * slice_width_);
    weight_stride_ = point_stride(std::ssize(terms_) * slice_width_);
  }

  Kernel kernel() const {
    const auto bytes = [](std::int64_t stride) { return memory_for(kWinogradPoints * stride, sizeof(float)); };
    return with_room_for(
        direct_, {.run = *this,
                  .workspace_bytes = check_.bytes() + bytes(shares_points_ ? slices_ * chunks_ * weight_stride_ : 0),
                  .scratch_bytes = bytes(source_stride_ + sum_stride_ + (shares_points_ ? 0 : weight_stride_)),
                  .parallel = batches_ * slices_ > 1 || check_.blocks() > 1});
  }

  void operator()(const KernelCall& call) const {
    const auto* const packed = call.input<float>(1);
    auto* const shared = reinterpret_cast<float*>(call.workspace + check_.bytes());
    const std::int64_t pieces = shares_points_ ? slices_ * chunks_ : 0;
    call.for_each_block(check_.blocks(), [&](std::int64_t block, std::byte* /*scratch*/) {
      check_.measure(block, call.input<float>(0), call.workspace);
      for (std::int64_t i = pieces * block / check_.blocks(); i < pieces * (block + 1) / check_.blocks(); ++i)
        transform_weights(packed, i / chunks_, i % chunks_, shared + i * kWinogradPoints * weight_stride_);
    });
    if (!check_.passes(call.workspace) || !RangeCheck::is_moderate(weights_.largest(packed))) {
      direct_.run(call);
      return;
    }
    // A thread keeps to its share of whichever is larger, the weights or the image.
    const bool by_slices = 4 * weights_.size() > tiles_.source.elements();
    call.for_each_block(batches_ * slices_, [&](std::int64_t job, std::byte* scratch) {
      run_job(call, by_slices ? job % batches_ : job / slices_, by_slices ? job / batches_ : job % slices_, shared,
              reinterpret_cast<float*>(scratch));
    });
  }

 private:
  static constexpr std::int64_t kBatchTiles = 32;
  static constexpr std::int64_t kFewBatches = 4;
  static constexpr std::int64_t kChunkTerms = 64;

  Interval columns_of(std::int64_t slice) const {
    return {slice * kSliceColumns, std::min((slice + 1) * kSliceColumns, weights_.columns)};
  }
  Interval channels_of(std::int64_t chunk) const {
    return {chunk * chunk_, std::min((chunk + 1) * chunk_, weights_.group_channels)};
  }

  // Calls `visit(the 9 taps, their elements, their offset in a point)` for each panel and each tap along the depth.
  template <class Visit>
  void for_each_square(const float* packed, std::int64_t slice, std::int64_t chunk, const Visit& visit) const {
    const Interval columns = columns_of(slice);
    const Interval channels = channels_of(chunk);
    const std::int64_t width = weights_.width;
    std::int64_t offset = 0;
    for (std::int64_t panel = columns.begin / width; panel * width < columns.end; ++panel) {
      const float* tap = packed + panel * weights_.panel_stride() + channels.begin * width;
      for (std::int64_t layer = 0; layer < tiles_.depth_taps(); ++layer, offset += channels.size() * width) {
        std::array<const float*, 9> square;
        for (const float*& place : square) place = std::exchange(tap, tap + weights_.group_channels * width);
        visit(square, channels.size() * width, offset);
      }
    }
  }

  // Into [points, panels, depth taps, channels, width].
  void transform_weights(const float* packed, std::int64_t slice, std::int64_t chunk, float* points) const {
    for_each_square(packed, slice, chunk, [&](const auto& square, std::int64_t count, std::int64_t offset) {
      tiles_.loops->from_taps(square.data(), points + offset, weight_stride_, count);
    });
  }

  void run_job(const KernelCall& call, std::int64_t batch, std::int64_t slice, const float* shared,
               float* sources) const {
    constexpr std::int64_t kBytes = sizeof(float);
    float* const sums = sources + kWinogradPoints * source_stride_;
    float* const own = sums + kWinogradPoints * sum_stride_;
    const Interval tiles{tiles_.count() * batch / batches_, tiles_.count() * (batch + 1) / batches_};
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (std::int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const Interval channels = channels_of(chunk);
      const std::int64_t depth = channels.size() * tiles_.depth_taps();
      tiles_.transform_sources(tiles, channels, call.input<float>(0), sources, source_stride_, std::ssize(terms_));
      const float* weights = own;
      lookahead.clear();
      if (shares_points_) {
        weights = shared + (slice * chunks_ + chunk) * kWinogradPoints * weight_stride_;
      } else {
        transform_weights(call.input<float>(1), slice, chunk, own);
        if (const std::int64_t next = slice * chunks_ + chunk + 1; next < slices_ * chunks_) {
          for_each_square(call.input<float>(1), next / chunks_, next % chunks_,
                          [&](const auto& square, std::int64_t count, std::int64_t /*offset*/) {
                            for (const float* tap : square) lookahead.add(tap, count * kBytes);
                          });
        }
      }
      for (std::int64_t point = 0; point < kWinogradPoints; ++point, weights += weight_stride_) {
        if (shares_points_) {
          lookahead.clear();
          lookahead.add(weights + weight_stride_, weight_stride_ * kBytes);
        }
        routines_->multiply({.sizes = {tiles.size(), depth, columns_of(slice).size()},
                             .a = sources + point * source_stride_,
                             .a_rows = source_rows_.data(),
                             .a_depths = terms_.data(),
                             .b = {weights, weights_.width, depth * weights_.width},
                             .c = sums + point * sum_stride_,
                             .c_rows = sum_rows_.data(),
                             .accumulate = chunk > 0,
                             .lookahead = &lookahead});
      }
    }
    write_results(call, tiles, columns_of(slice), sums);
  }

  // The tiles of one row are finished together.
  void write_results(const KernelCall& call, const Interval& tiles, const Interval& columns, const float* sums) const {
    const Extents& sizes = tiles_.result.sizes;
    alignas(kAlignment) std::array<float, kSliceColumns> outside;
    Finisher finisher(call);
    Extents corner = tiles_.corner(tiles.begin);
    std::int64_t waiting = 0;
    for (std::int64_t tile = 0; tile < tiles.size(); ++tile, tiles_.advance(corner), waiting += 4) {
      const auto square = tiles_.results_of(corner, call.output<float>() + columns.begin, outside.data());
      tiles_.loops->to_results(sums + tile * slice_width_, sum_stride_, square.data(), columns.size());
      if (tile + 1 < tiles.size() && corner[3] + 4 < sizes[3]) continue;
      const std::int64_t first = tiles_.position_of(corner) - waiting;
      const std::int64_t length = waiting + std::min<std::int64_t>(4, sizes[3] - corner[3]);
      for (std::int64_t row = 0; row < std::min<std::int64_t>(4, sizes[2] - corner[2]); ++row)
        finisher.run({first + row * sizes[3], length, columns.begin, columns.size()});
      waiting = -4;
    }
    finisher.flush();
  }

  WinogradTiles tiles_;
  PackedWeights weights_;
  const TileRoutines<float>* routines_;
  RangeCheck check_;
  Kernel direct_;
  std::int64_t slices_;
  std::int64_t slice_width_;
  std::int64_t batches_;
  // Whether the weights are transformed once, into the workspace.
  bool shares_points_ = false;
  std::int64_t chunk_ = 0;
  std::int64_t chunks_ = 0;
  // The offsets of a product's terms and rows.
  Sizes terms_;
  Sizes source_rows_;
  Sizes sum_rows_;
  // The distances between points.
  std::int64_t source_stride_ = 0;
  std::int64_t sum_stride_ = 0;
  std::int64_t weight_stride_ = 0;
};

}  // namespace

Kernel winograd_kernel(const Convolution& convolution, bool transposed) {
  return WinogradKernel(convolution, transposed).kernel();
}

// Costs are in multiply-adds, for each pair of a source channel and a result channel.
bool winograd_pays(const Convolution& convolution, bool transposed) {
  constexpr double kFewestFlops = 4e6;
  constexpr double kSourceCost = 250;
  constexpr double kResultCost = 200;
  constexpr double kWeightCost = 220;
  const WinogradTiles tiles(convolution, transposed);
  const double each_tile = 1.15 * kWinogradPoints + kSourceCost / real(std::min(tiles.result.channels, kSliceColumns)) +
                           kResultCost / real(tiles.source.channels * tiles.depth_taps());
  return convolution.flops() >= kFewestFlops &&
         real(tiles.count()) * each_tile + kWeightCost < 9 * real(tiles.result.positions());
}

}  // namespace dodiff::kernels
