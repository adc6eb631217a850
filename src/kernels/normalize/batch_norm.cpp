#include "kernels/normalize/batch_norm.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/normalize/batch_norm_loops.hpp"

namespace dodiff::kernels {
namespace {

constexpr double real(std::int64_t count) { return static_cast<double>(count); }

double nanoseconds_of(const BatchNorm& problem, double passes) {
  return streaming_nanoseconds(passes * real(problem.samples * problem.positions * problem.channels) *
                               static_cast<double>(size_of(problem.dtype)));
}

// The operands from a row on. The backward kernels have the gradient first.
template <class T>
ChannelRows<T> rows_of(const BatchNorm& problem, const KernelCall& call, std::size_t inputs, std::int64_t first,
                       std::int64_t rows) {
  const std::size_t x = inputs > 2 ? 1 : 0;
  return {.rows = rows,
          .channels = problem.channels,
          .rectifier = problem.rectifier,
          .x = call.input<T>(x) + first * problem.channels,
          .factors = inputs > 1 ? call.input<T>(x + 1) : nullptr,
          .gradient = inputs > 2 ? call.input<T>(0) + first * problem.channels : nullptr,
          .backward_factors = inputs > 3 ? call.input<T>(3) : nullptr};
}

// The moments of one channel, as kMomentRows describes them.
struct Moments {
  double pivot;
  double offset;
  double squares;

  static Moments at(const double* rows, std::int64_t channels) { return {rows[0], rows[channels], rows[2 * channels]}; }
  void store(double* rows, std::int64_t channels) const {
    rows[0] = pivot;
    rows[channels] = offset;
    rows[2 * channels] = squares;
  }
  // Takes in more elements, which are `share` of them all. These were `count` before.
  void add(const Moments& more, double count, double share) {
    const double distance = (more.pivot - pivot) + (more.offset - offset);
    offset += distance * share;
    squares += more.squares + distance * distance * (count * share);
  }
};

// The two kinds of sums. `widen` turns what a loop has found over some rows into float64, and `add` joins two of those.
struct MomentSums {
  static constexpr std::int64_t kRows = kMomentRows;
  static constexpr std::size_t kInputs = 1;

  template <class T>
  static void widen(const T* found, std::int64_t rows, std::int64_t channels, double* sums) {
    const double share = 1 / real(rows);
    for (std::int64_t c = 0; c < channels; ++c) {
      const double sum = found[channels + c];
      Moments{found[c], sum * share, found[2 * channels + c] - sum * (sum * share)}.store(sums + c, channels);
    }
  }
  static void add(double* sums, std::int64_t rows, const double* more, std::int64_t more_rows, std::int64_t channels) {
    const double share = real(more_rows) / real(rows + more_rows);
    for (std::int64_t c = 0; c < channels; ++c) {
      Moments moments = Moments::at(sums + c, channels);
      moments.add(Moments::at(more + c, channels), real(rows), share);
      moments.store(sums + c, channels);
    }
  }
};

struct GradientSums {
  static constexpr std::int64_t kRows = kGradientSumRows;
  static constexpr std::size_t kInputs = 3;

  template <class T>
  static void widen(const T* found, std::int64_t /*rows*/, std::int64_t channels, double* sums) {
    std::copy_n(found, kRows * channels, sums);
  }
  static void add(double* sums, std::int64_t /*rows*/, const double* more, std::int64_t /*more_rows*/,
                  std::int64_t channels) {
    for (std::int64_t i = 0; i < kRows * channels; ++i) sums[i] += more[i];
  }
};

// Threads share out parts of the samples. A part is summed in pieces, which are short enough for the elements' own
// type.
template <class Sums, class T>
Kernel sums_kernel(const BatchNorm& problem, void (*loop)(const ChannelRows<T>&, T*)) {
  constexpr std::int64_t kPieceRows = 512;
  constexpr std::int64_t kLeastPartRows = 128;
  const double nanoseconds = nanoseconds_of(problem, Sums::kInputs > 1 ? 2 : 1);
  std::int64_t parts = 1;
  while (parts * problem.samples < Blocks::worthwhile(nanoseconds) && problem.positions >= 2 * parts * kLeastPartRows)
    parts *= 2;
  const Blocks blocks(problem.samples * parts, nanoseconds);
  const std::int64_t size = Sums::kRows * problem.channels;
  const auto run = [=](const KernelCall& call) {
    const auto start_of = [&](std::int64_t part) { return problem.positions * part / parts; };
    auto* const all = parts > 1 ? reinterpret_cast<double*>(call.workspace) : call.output<double>();
    blocks.for_each_item(call, [&](std::int64_t item, std::byte* scratch) {
      auto* const found = reinterpret_cast<T*>(scratch);
      double* const piece = reinterpret_cast<double*>(scratch) + size;
      const std::int64_t first = start_of(item);
      const std::int64_t end = start_of(item + 1);
      for (std::int64_t row = first; row < end; row += kPieceRows) {
        const std::int64_t rows = std::min(kPieceRows, end - row);
        loop(rows_of<T>(problem, call, Sums::kInputs, row, rows), found);
        Sums::widen(found, rows, problem.channels, row == first ? all + item * size : piece);
        if (row > first) Sums::add(all + item * size, row - first, piece, rows, problem.channels);
      }
    });
    for (std::int64_t sample = 0; parts > 1 && sample < problem.samples; ++sample) {
      double* const sums = call.output<double>() + sample * size;
      std::copy_n(all + sample * parts * size, size, sums);
      for (std::int64_t part = 1; part < parts; ++part) {
        Sums::add(sums, start_of(part), all + (sample * parts + part) * size, start_of(part + 1) - start_of(part),
                  problem.channels);
      }
    }
  };
  return {.run = run,
          .workspace_bytes = memory_for(parts > 1 ? problem.samples * parts * size : 0, sizeof(double)),
          .scratch_bytes = memory_for(2 * size, sizeof(double)),
          .parallel = blocks.parallel()};
}

template <class T>
Kernel map_kernel(const BatchNorm& problem, std::size_t inputs, void (*loop)(const ChannelRows<T>&, T*)) {
  // The epilogue finds a tile in the L1 cache.
  constexpr std::int64_t kTileElements = (12 << 10) / sizeof(T);
  constexpr std::int64_t kRowMultiple = 8;
  const std::int64_t tile_rows = round_up(ceil_divide(kTileElements, problem.channels), kRowMultiple);
  const Blocks blocks(problem.samples * problem.positions, nanoseconds_of(problem, inputs > 2 ? 3 : 2), kRowMultiple);
  const auto run = [=](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* /*scratch*/) {
      for (std::int64_t row = blocks.begin(block), end = blocks.end(block); row < end; row += tile_rows) {
        const std::int64_t rows = std::min(tile_rows, end - row);
        loop(rows_of<T>(problem, call, inputs, row, rows), call.output<T>() + row * problem.channels);
        call.finish({row, rows, 0, problem.channels});
      }
    });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

// The power of two at or below a positive normal number.
double power_below(double value) {
  constexpr std::uint64_t kExponentBits = std::uint64_t{0x7ff} << 52U;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kExponentBits);
}

// The moments of a channel times `zoom`, a power of two.
struct ZoomedMoments : Moments {
  double zoom = 1;
};

// For a channel whose squares have left the range of their type: measures it again, zoomed so that its spread is about
// 1. One that is not finite keeps its moments.
template <class T>
void measure_zoomed(const T* x, std::int64_t count, std::int64_t stride, double root_of_epsilon,
                    ZoomedMoments& moments) {
  using Limits = std::numeric_limits<T>;
  double spread = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(x[i * stride])) return;
    spread = std::max(spread, std::abs(static_cast<double>(x[i * stride]) - x[0]));
  }
  moments = {{x[0], 0, 0}};
  if (spread == 0) return;
  moments.zoom =
      1 / power_below(std::clamp<double>(std::max(spread, root_of_epsilon), Limits::min(), 1 / Limits::min()));
  moments.pivot *= moments.zoom;
  for (std::int64_t i = 1; i < count; ++i) moments.add({x[i * stride] * moments.zoom, 0, 0}, real(i), 1 / real(i + 1));
}

template <class T>
void write_factors(const BatchNorm& problem, double epsilon, const KernelCall& call, std::int64_t channel) {
  using Limits = std::numeric_limits<T>;
  const std::int64_t channels = problem.channels;
  const std::int64_t count = problem.samples * problem.positions;
  const double* const samples = call.input<double>(1) + channel;
  ZoomedMoments moments{Moments::at(samples, channels)};
  for (std::int64_t sample = 1; sample < problem.samples; ++sample) {
    moments.add(Moments::at(samples + sample * kMomentRows * channels, channels), real(sample * problem.positions),
                1 / real(sample + 1));
  }
  const auto variance = [&] { return std::max(moments.squares, 0.0) / real(count); };
  const double padded = moments.squares / real(count) + epsilon;
  if (!(padded >= Limits::min() / Limits::epsilon() && padded <= Limits::max()))
    measure_zoomed(call.input<T>(0) + channel, count, channels, std::sqrt(epsilon), moments);
  const double deviation = std::sqrt(variance() + epsilon * moments.zoom * moments.zoom);
  const double mean = moments.pivot + moments.offset;
  // A further zoom keeps the gradient's products in range. It must not take a large constant out of range.
  const double unit = std::max(deviation, std::abs(mean) / (Limits::max() / 4));
  const double more = moments.zoom == 1 && unit >= Limits::min() && unit <= Limits::max() ? 1 / power_below(unit) : 1;
  const auto center = static_cast<T>(mean * more);
  const double offset = (moments.pivot * more - center) + moments.offset * more;
  const double inverse = 1 / (deviation * more);
  const double slope = inverse * call.input<T>(2)[channel];

  T* const factors = call.output<T>(0) + channel;
  factors[kZoom * channels] = static_cast<T>(moments.zoom * more);
  factors[kCenter * channels] = center;
  factors[kSlope * channels] = static_cast<T>(slope);
  factors[kShift * channels] = static_cast<T>(call.input<T>(3)[channel] - (offset == 0 ? 0 : offset * slope));
  factors[kOffset * channels] = static_cast<T>(offset);
  factors[kInverseDeviation * channels] = static_cast<T>(inverse);
  factors[kChannelScale * channels] = call.input<T>(2)[channel];
  const double unzoom = 1 / moments.zoom;
  call.output<T>(1)[channel] = static_cast<T>(mean * unzoom);
  call.output<T>(2)[channel] = static_cast<T>(variance() * unzoom * unzoom);
  call.output<T>(3)[channel] = static_cast<T>(variance() * unzoom * unzoom * (real(count) / real(count - 1)));
}

double chain(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

template <class T>
void write_backward_factors(const BatchNorm& problem, const KernelCall& call, std::int64_t channel) {
  const std::int64_t channels = problem.channels;
  double sum = 0;
  double products = 0;
  for (std::int64_t sample = 0; sample < problem.samples; ++sample) {
    const double* const sums = call.input<double>(0) + sample * kGradientSumRows * channels + channel;
    sum += sums[0];
    products += sums[channels];
  }
  const auto factor = [&](ForwardFactor row) -> double { return call.input<T>(1)[row * channels + channel]; };
  const double share = 1 / real(problem.samples * problem.positions);
  const double at_scale = chain(products - chain(sum, factor(kOffset)), factor(kInverseDeviation));
  const double trend = chain(at_scale * share, factor(kInverseDeviation));
  T* const factors = call.output<T>(0) + channel;
  factors[kTrend * channels] = static_cast<T>(trend);
  factors[kLevel * channels] = static_cast<T>(sum * share - chain(trend, factor(kOffset)));
  factors[kGain * channels] = static_cast<T>(chain(factor(kChannelScale), factor(kInverseDeviation) * factor(kZoom)));
  call.output<T>(1)[channel] = static_cast<T>(at_scale);
  call.output<T>(2)[channel] = static_cast<T>(sum);
}

template <class Write>
Kernel channel_kernel(const BatchNorm& problem, double nanoseconds_each, const Write& write) {
  constexpr std::int64_t kChannelsTogether = 16;
  const Blocks blocks(problem.channels, real(problem.channels) * nanoseconds_each, kChannelsTogether);
  const auto run = [=](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t channel, std::byte* /*scratch*/) { write(call, channel); });
  };
  return {.run = run, .parallel = blocks.parallel()};
}

}  // namespace

Kernel sample_moments(const BatchNorm& problem) {
  return with_real(problem.dtype,
                   [&]<class T>(T) { return sums_kernel<MomentSums>(problem, batch_norm_loops(T{}).moments); });
}

Kernel batch_factors(const BatchNorm& problem, double epsilon) {
  const auto write = with_real(problem.dtype, []<class T>(T) { return write_factors<T>; });
  return channel_kernel(problem, 15 + 2 * real(problem.samples),
                        [=](const KernelCall& call, std::int64_t channel) { write(problem, epsilon, call, channel); });
}

Kernel batch_normalize(const BatchNorm& problem) {
  return with_real(problem.dtype, [&]<class T>(T) { return map_kernel(problem, 2, batch_norm_loops(T{}).normalize); });
}

Kernel sample_gradient_sums(const BatchNorm& problem) {
  return with_real(problem.dtype,
                   [&]<class T>(T) { return sums_kernel<GradientSums>(problem, batch_norm_loops(T{}).gradient_sums); });
}

Kernel batch_gradient_factors(const BatchNorm& problem) {
  const auto write = with_real(problem.dtype, []<class T>(T) { return write_backward_factors<T>; });
  return channel_kernel(problem, 4 + real(problem.samples),
                        [=](const KernelCall& call, std::int64_t channel) { write(problem, call, channel); });
}

Kernel batch_normalize_bp(const BatchNorm& problem) {
  return with_real(problem.dtype,
                   [&]<class T>(T) { return map_kernel(problem, 4, batch_norm_loops(T{}).normalize_bp); });
}

}  // namespace dodiff::kernels
