#include "kernels/conv/packed_weights.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "kernels/common/blocks.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/conv/winograd_loops.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

bool has_winograd_shape(const Convolution& convolution, std::int64_t lanes) {
  constexpr std::int64_t kFewestChannels = 16;
  constexpr std::int64_t kMostDepthTaps = 3;
  const auto is_dense = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const auto fills_vectors = [&](std::int64_t channels) {
    return channels >= kFewestChannels && channels % lanes == 0;
  };
  const Window& window = convolution.window;
  return convolution.groups == 1 && std::ranges::all_of(window.axes, is_dense) && window.height().kernel == 3 &&
         window.width().kernel == 3 && window.depth().kernel <= kMostDepthTaps && fills_vectors(window.channels) &&
         fills_vectors(convolution.output_channels);
}

}  // namespace

PackedWeights::PackedWeights(DType type, const Convolution& convolution, bool is_transposed)
    : dtype(type),
      transposed(is_transposed),
      group_channels(convolution.source(transposed).channels / convolution.groups),
      taps(convolution.window.taps()) {
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const WindowAxis& axis = convolution.window.axes[i];
    axes_[i] = {.kernel = axis.kernel, .period = axis.stride / std::gcd(axis.stride, axis.dilation)};
  }
  constexpr std::int64_t kPieceBytes = 24 << 10;
  const bool is_single = dtype == float32;
  const std::int64_t lanes = is_single ? tile_routines(float{}).lanes : tile_routines(double{}).lanes;
  const std::int64_t panel = is_single ? tile_routines(float{}).panel_columns : tile_routines(double{}).panel_columns;
  is_narrow = convolution.groups > 1 && convolution.window.channels == convolution.output_channels &&
              (group_channels == 1 || (is_single && group_channels < lanes && lanes % group_channels == 0));
  suits_winograd = is_single && has_winograd_shape(convolution, lanes);
  groups = is_narrow ? 1 : convolution.groups;
  columns = convolution.result(transposed).channels / groups;
  piece_columns_ = std::min(panel, round_up(columns, lanes));
  width = is_narrow ? round_up(columns, piece_columns_) : piece_columns_;
  panels = ceil_divide(columns, width);
  const std::int64_t channel_bytes = taps * piece_columns_ * static_cast<std::int64_t>(size_of(dtype));
  piece_channels_ = std::clamp<std::int64_t>(kPieceBytes / channel_bytes, 1, group_channels);
}

// A transpose has its taps phase by phase, and backwards within each. A table would make planning visit each tap.
std::int64_t PackedWeights::place_of(std::int64_t tap) const {
  if (!transposed) return tap;
  std::int64_t phase_start = 0;
  std::int64_t phase_taps = 1;
  std::int64_t in_phase = 0;
  std::int64_t inner_taps = taps;
  for (const auto& [kernel, period] : axes_) {
    inner_taps /= kernel;
    const std::int64_t position = tap / inner_taps % kernel;
    const std::int64_t phase = position % period;
    const std::int64_t count = ceil_divide(kernel - phase, period);
    phase_start += phase_taps * (phase * (kernel / period) + std::min(phase, kernel % period)) * inner_taps;
    in_phase = in_phase * count + position / period;
    phase_taps *= count;
  }
  return phase_start + phase_taps - 1 - in_phase;
}

std::int64_t PackedWeights::start_of(const Phase& phase) const {
  std::int64_t tap = 0;
  for (const PatchAxis& axis : phase) tap = tap * axis.kernel_size + axis.first_tap;
  return place_of(tap) * group_channels * width;
}

std::int64_t PackedWeights::pieces() const {
  return groups * ceil_divide(columns, piece_columns_) * ceil_divide(group_channels, piece_channels_);
}

// The piece is first transposed into `staged`, as [channels, taps, piece_columns_].
void PackedWeights::pack_piece(std::int64_t piece, const std::byte* weights, std::byte* packed,
                               std::byte* staged) const {
  const StridedCopy::MatrixCopy copy = matrix_copy(size_of(dtype));
  const auto bytes = static_cast<std::int64_t>(size_of(dtype));
  const std::int64_t down = ceil_divide(group_channels, piece_channels_);
  const std::int64_t across = ceil_divide(columns, piece_columns_);
  const std::int64_t group = piece / (down * across);
  const std::int64_t column = piece / down % across * piece_columns_;
  const std::int64_t channel = piece % down * piece_channels_;
  const std::int64_t count = std::min(piece_columns_, columns - column);
  const std::int64_t channels = std::min(piece_channels_, group_channels - channel);
  const std::int64_t row = piece_columns_;
  if (count < row) std::memset(staged, 0, static_cast<std::size_t>(channels * taps * row * bytes));

  weights += group * group_channels * columns * taps * bytes;
  if (!transposed || group_channels == 1) {
    copy(weights + (column * group_channels + channel) * taps * bytes, staged, {channels * taps, 1, row},
         {count, group_channels * taps, 1});
  } else {
    // The columns that lie together in the weights.
    const std::int64_t run = is_narrow ? group_channels : columns;
    for (std::int64_t j = column; j < column + count; j += run) {
      const std::int64_t first = j / run * run * group_channels + j % run;
      for (std::int64_t i = 0; i < channels; ++i) {
        copy(weights + (first + (channel + i) * run) * taps * bytes, staged + (i * taps * row + j - column) * bytes,
             {taps, 1, row}, {std::min(run, count), taps, 1});
      }
    }
  }
  if (suits_winograd) {
    const Magnitudes found = winograd_loops().measure(reinterpret_cast<const float*>(staged), channels * taps * row);
    reinterpret_cast<float*>(packed)[group_stride() + piece] = found.largest;
  }
  packed += (group * group_stride() + column / width * panel_stride() + channel * width + column % width) * bytes;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    copy(staged + tap * row * bytes, packed + place_of(tap) * group_channels * width * bytes,
         {channels, taps * row, width}, {row, 1, 1});
  }
}

Kernel PackedWeights::pack_kernel() const {
  const Blocks blocks(pieces(), real(size()) / 6);
  return {.run =
              [self = *this, blocks](const KernelCall& call) {
                blocks.for_each_item(call, [&](std::int64_t piece, std::byte* scratch) {
                  self.pack_piece(piece, call.input<std::byte>(0), call.output<std::byte>(), scratch);
                });
              },
          .scratch_bytes = static_cast<std::size_t>(piece_channels_ * taps * piece_columns_) * size_of(dtype),
          .parallel = blocks.parallel()};
}

float PackedWeights::largest(const float* packed) const {
  return *std::max_element(packed + group_stride(), packed + size());
}

}  // namespace dodiff::kernels
