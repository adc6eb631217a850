#include <algorithm>
#include <array>

#include "kernels/common/lookahead.hpp"
#include "kernels/conv/methods.hpp"
#include "kernels/conv/winograd_tiles.hpp"
#include "kernels/gemm/gemm.hpp"

namespace dodiff::kernels {
namespace {

// A job takes one chunk of the input channels, one slice of the output channels and one run of the tiles. It sums the
// products at each point over its tiles, and transforms the sums back. The runs are then added in order.
class WinogradGradient {
 public:
  explicit WinogradGradient(const Convolution& convolution)
      : tiles_(convolution, false),
        input_check_(tiles_.source.elements()),
        gradient_check_(tiles_.result.elements()),
        direct_(direct_gradient_kernel(float32, convolution)),
        taps_(convolution.window.taps()),
        size_(tiles_.source.channels * tiles_.result.channels * taps_),
        chunk_(std::min(tiles_.source.channels, tiles_.channels_within(kChunkTerms))),
        chunks_(ceil_divide(tiles_.source.channels, chunk_)),
        slices_(ceil_divide(tiles_.result.channels, kSliceColumns)),
        width_(std::min(kSliceColumns, tiles_.result.channels)),
        batch_(std::min(kBatchTiles, tiles_.count())),
        terms_(iota(chunk_ * tiles_.depth_taps())),
        source_rows_(multiples(batch_, std::ssize(terms_))),
        sum_rows_(multiples(std::ssize(terms_), width_)),
        source_stride_(point_stride(batch_ * std::ssize(terms_))),
        gradient_stride_(point_stride(batch_ * width_)),
        sum_stride_(point_stride(std::ssize(terms_) * width_)),
        last_blocks_(0, 0) {
    // A run must be long beside the cost of transforming its sums and adding them to the others'.
    constexpr std::int64_t kLeastTiles = 128;
    constexpr std::int64_t kEnoughJobs = 16;
    while (jobs() < kEnoughJobs && tiles_.count() >= 2 * runs_ * kLeastTiles) runs_ *= 2;
    if (runs_ > 1) last_blocks_ = Blocks(size_, real(runs_ * size_) / 10, kAlignment / sizeof(float));
  }

  Kernel kernel() const {
    const auto bytes = [](std::int64_t count) { return memory_for(count, sizeof(float)); };
    const std::int64_t points = kWinogradPoints * (source_stride_ + gradient_stride_ + sum_stride_);
    return with_room_for(direct_, {.run = *this,
                                   .workspace_bytes = check_bytes() + bytes(runs_ > 1 ? runs_ * size_ : 0),
                                   .scratch_bytes = bytes(points + kStagedChannels * taps_ * width_),
                                   .parallel = jobs() > 1 || check_blocks() > 1});
  }

  void operator()(const KernelCall& call) const {
    std::byte* const second = call.workspace + input_check_.bytes();
    const std::int64_t blocks = check_blocks();
    call.for_each_block(blocks, [&](std::int64_t block, std::byte* /*scratch*/) {
      // Both images are cut at the same shares, so each thread reads the samples that it has written.
      const auto measure = [&](const RangeCheck& check, std::size_t input, std::byte* findings) {
        for (std::int64_t i = check.blocks() * block / blocks; i < check.blocks() * (block + 1) / blocks; ++i)
          check.measure(i, call.input<float>(input), findings);
      };
      measure(input_check_, 0, call.workspace);
      measure(gradient_check_, 1, second);
    });
    if (!input_check_.passes(call.workspace) || !gradient_check_.passes(second)) {
      direct_.run(call);
      return;
    }
    auto* const parts = runs_ > 1 ? reinterpret_cast<float*>(call.workspace + check_bytes()) : call.output<float>();
    call.for_each_block(jobs(), [&](std::int64_t job, std::byte* scratch) {
      const std::int64_t run = job / (slices_ * chunks_);
      const std::int64_t column = job / chunks_ % slices_ * kSliceColumns;
      const std::int64_t channel = job % chunks_ * chunk_;
      run_job(call, {tiles_.count() * run / runs_, tiles_.count() * (run + 1) / runs_},
              {channel, std::min(channel + chunk_, tiles_.source.channels)},
              {column, std::min(column + kSliceColumns, tiles_.result.channels)}, parts + run * size_,
              reinterpret_cast<float*>(scratch));
    });
    call.for_each_block(last_blocks_.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      const std::int64_t first = last_blocks_.begin(block);
      gemm_.routines().add_parts(parts + first, runs_, size_, call.output<float>() + first,
                                 last_blocks_.end(block) - first);
    });
  }

 private:
  static constexpr std::int64_t kBatchTiles = 32;
  static constexpr std::int64_t kChunkTerms = 64;
  static constexpr std::int64_t kStagedChannels = 16;

  std::int64_t jobs() const { return runs_ * slices_ * chunks_; }
  std::int64_t check_blocks() const { return std::max(input_check_.blocks(), gradient_check_.blocks()); }
  std::size_t check_bytes() const { return input_check_.bytes() + gradient_check_.bytes(); }

  void run_job(const KernelCall& call, const Interval& run, const Interval& channels, const Interval& columns,
               float* result, float* sources) const {
    float* const gradients = sources + kWinogradPoints * source_stride_;
    float* const sums = gradients + kWinogradPoints * gradient_stride_;
    Lookahead& lookahead = Lookahead::of_this_thread();
    const std::int64_t batches = ceil_divide(run.size(), batch_);
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      const Interval tiles{run.begin + run.size() * batch / batches, run.begin + run.size() * (batch + 1) / batches};
      tiles_.transform_sources(tiles, channels, call.input<float>(0), sources, source_stride_, std::ssize(terms_));
      Extents corner = tiles_.corner(tiles.begin);
      for (std::int64_t tile = 0; tile < tiles.size(); ++tile, tiles_.advance(corner)) {
        const auto square =
            tiles_.results_of(corner, call.input<float>(1) + columns.begin, WinogradTiles::kZeros.data());
        tiles_.loops->from_results(square.data(), gradients + tile * width_, gradient_stride_, columns.size());
      }
      for (std::int64_t point = 0; point < kWinogradPoints; ++point) {
        lookahead.clear();
        lookahead.add(sums + (point + 1) * sum_stride_, sum_stride_ * std::int64_t{sizeof(float)});
        gemm_.routines().multiply({.sizes = {channels.size() * tiles_.depth_taps(), tiles.size(), columns.size()},
                                   .a = sources + point * source_stride_,
                                   .a_rows = terms_.data(),
                                   .a_depths = source_rows_.data(),
                                   .b = {gradients + point * gradient_stride_, width_, gemm_.routines().panel_columns},
                                   .c = sums + point * sum_stride_,
                                   .c_rows = sum_rows_.data(),
                                   .accumulate = batch > 0,
                                   .lookahead = &lookahead});
      }
    }
    write_weights(sums, channels, columns, result, sums + kWinogradPoints * sum_stride_);
  }

  // A few channels at a time are transformed into `staged`, as [channels, taps, columns], and then transposed.
  void write_weights(const float* sums, const Interval& channels, const Interval& columns, float* result,
                     float* staged) const {
    const std::int64_t depth = tiles_.source.channels * taps_;
    for (std::int64_t first = 0; first < channels.size(); first += kStagedChannels) {
      const std::int64_t count = std::min(kStagedChannels, channels.size() - first);
      float* tap = staged;
      for (std::int64_t channel = first; channel < first + count; ++channel) {
        for (std::int64_t layer = 0; layer < tiles_.depth_taps(); ++layer) {
          std::array<float*, 9> square;
          for (float*& place : square) place = std::exchange(tap, tap + width_);
          tiles_.loops->to_taps(sums + (layer * channels.size() + channel) * width_, sum_stride_, square.data(),
                                columns.size());
        }
      }
      gemm_.copy({staged, 1, width_}, columns.size(), count * taps_,
                 {result + columns.begin * depth + (channels.begin + first) * taps_, depth});
    }
  }

  WinogradTiles tiles_;
  Gemm<float> gemm_;
  RangeCheck input_check_;
  RangeCheck gradient_check_;
  Kernel direct_;
  std::int64_t taps_;
  // Of the weights.
  std::int64_t size_;
  std::int64_t chunk_;
  std::int64_t chunks_;
  std::int64_t slices_;
  std::int64_t width_;
  // The tiles that are transformed at a time.
  std::int64_t batch_;
  // The offsets of a product's terms and rows.
  Sizes terms_;
  Sizes source_rows_;
  Sizes sum_rows_;
  // The distances between points.
  std::int64_t source_stride_;
  std::int64_t gradient_stride_;
  std::int64_t sum_stride_;
  std::int64_t runs_ = 1;
  Blocks last_blocks_;
};

}  // namespace

Kernel winograd_gradient_kernel(const Convolution& convolution) { return WinogradGradient(convolution).kernel(); }

// Costs are in multiply-adds, for each pair of an input channel and an output channel.
bool winograd_gradient_pays(const Convolution& convolution) {
  constexpr double kFewestFlops = 4e6;
  constexpr double kSourceCost = 250;
  constexpr double kGradientCost = 200;
  constexpr double kWeightCost = 400;
  const WinogradTiles tiles(convolution, false);
  const double each_tile = 1.15 * kWinogradPoints + kSourceCost / real(std::min(tiles.result.channels, kSliceColumns)) +
                           kGradientCost / real(std::min(tiles.source.channels * tiles.depth_taps(), kSliceColumns));
  return convolution.flops() >= kFewestFlops &&
         real(tiles.count()) * each_tile + kWeightCost < 9 * real(tiles.result.positions());
}

}  // namespace dodiff::kernels
