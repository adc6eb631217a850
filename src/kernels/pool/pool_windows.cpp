#include "kernels/pool/pool_windows.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// Calls `visit(output, input, count)` for each row of the output positions whose windows have a cell of the input at
// this tap.
template <class Visit>
void for_each_row_of_cells(const Window& window, std::int64_t tap, const Visit& visit) {
  const auto& [depth, height, width] = window.axes;
  const std::int64_t depth_tap = tap / width.kernel / height.kernel;
  const std::int64_t row_tap = tap / width.kernel % height.kernel;
  const std::int64_t column_tap = tap % width.kernel;
  const Interval slices = depth.outputs_of(depth_tap);
  const Interval rows = height.outputs_of(row_tap);
  const Interval columns = width.outputs_of(column_tap);
  if (columns.size() <= 0) return;
  for (std::int64_t slice = slices.begin; slice < slices.end; ++slice) {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const std::int64_t output = (slice * height.output + row) * width.output;
      const std::int64_t input =
          (depth.position(slice, depth_tap) * height.input + height.position(row, row_tap)) * width.input;
      visit(output + columns.begin, input + width.position(columns.begin, column_tap), columns.size());
    }
  }
}

template <class T, bool kAdd>
void move_run(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride, std::int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) to[i] = kAdd ? to[i] + from[i] : from[i];
    return;
  }
  for (; count > 0; --count, from += from_stride, to += to_stride) *to = kAdd ? *to + *from : *from;
}

// A plane is one channel of a channels-first image, or the whole of a channels-last one.
template <class T, bool kFold>
Kernel move_cells(const Window& window) {
  const std::int64_t planes = window.channels_last ? 1 : window.channels;
  const std::int64_t run = window.channels_last ? window.channels : 1;
  const std::int64_t image_plane = window.input_positions() * run;
  const std::int64_t cell_plane = window.output_positions() * run;
  const auto move_plane = [=](const T* source, T* target, std::int64_t plane) {
    const std::int64_t image = plane * image_plane;
    if (kFold) std::fill_n(target + image, image_plane, T{0});
    for (std::int64_t tap = 0; tap < window.taps(); ++tap) {
      const std::int64_t cells = ((plane / planes * window.taps() + tap) * planes + plane % planes) * cell_plane;
      if (!kFold) std::fill_n(target + cells, cell_plane, T{0});
      for_each_row_of_cells(window, tap, [&](std::int64_t output, std::int64_t input, std::int64_t count) {
        const T* from = source + (kFold ? cells + output * run : image + input * run);
        T* to = target + (kFold ? image + input * run : cells + output * run);
        const std::int64_t from_stride = kFold ? 1 : window.width().stride;
        const std::int64_t to_stride = kFold ? window.width().stride : 1;
        if (run == 1 || window.width().stride == 1)
          return move_run<T, kFold>(from, from_stride, to, to_stride, count * run);
        for (std::int64_t i = 0; i < count; ++i)
          move_run<T, kFold>(from + i * from_stride * run, 1, to + i * to_stride * run, 1, run);
      });
    }
  };
  const Blocks blocks(window.batch * planes, static_cast<double>(window.batch * planes * cell_plane * window.taps()));
  return {.run =
              [=](const KernelCall& call) {
                blocks.for_each_item(call, [&](std::int64_t plane, std::byte* /*scratch*/) {
                  move_plane(call.input<T>(0), call.output<T>(), plane);
                });
              },
          .parallel = blocks.parallel()};
}

}  // namespace

Kernel extract_windows(DType dtype, const Window& window) {
  return with_real(dtype, [&]<class T>(T) { return move_cells<T, false>(window); });
}

Kernel fold_windows(DType dtype, const Window& window) {
  return with_real(dtype, [&]<class T>(T) { return move_cells<T, true>(window); });
}

}  // namespace dodiff::kernels
