#include "kernels/pool/pool_indices.hpp"

#include <cmath>
#include <utility>
#include <vector>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// The positions of each window's cells, one window's after another.
struct Cells {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int64_t> positions;
};

Cells cells_of(const Window& window) {
  Cells cells;
  // More windows than any memory holds fail here at once, and not after filling what there is.
  cells.starts.reserve(static_cast<std::size_t>(window.output_positions()) + 1);
  const auto& [depth, height, width] = window.axes;
  for (std::int64_t output = 0; output < window.output_positions(); ++output) {
    const std::int64_t slice = output / width.output / height.output;
    const std::int64_t row = output / width.output % height.output;
    const std::int64_t column = output % width.output;
    const Interval slices = depth.taps_of(slice);
    const Interval rows = height.taps_of(row);
    const Interval columns = width.taps_of(column);
    for (std::int64_t i = slices.begin; i < slices.end; ++i) {
      for (std::int64_t j = rows.begin; j < rows.end; ++j) {
        const std::int64_t line = (depth.position(slice, i) * height.input + height.position(row, j)) * width.input;
        for (std::int64_t k = columns.begin; k < columns.end; ++k)
          cells.positions.push_back(line + width.position(column, k));
      }
    }
    cells.starts.push_back(std::ssize(cells.positions));
  }
  return cells;
}

template <class T>
std::int64_t winner(const T* channel, std::int64_t stride, const std::int64_t* cell, const std::int64_t* end) {
  if (cell == end) return -1;
  std::int64_t best = *cell;
  T greatest = channel[best * stride];
  for (; cell != end; ++cell) {
    const T value = channel[*cell * stride];
    if (std::isnan(value)) return *cell;
    // A mask rather than a branch, which could not be predicted.
    best += (*cell - best) & -static_cast<std::int64_t>(value > greatest);
    greatest = value > greatest ? value : greatest;
  }
  return best;
}

template <class T>
Kernel bind(const Window& window) {
  // A plane is one channel of a channels-first image, or the whole of a channels-last one.
  const std::int64_t run = window.channels_last ? window.channels : 1;
  const std::int64_t planes = window.batch * window.channels / run;
  const std::int64_t outputs = window.output_positions();
  Cells listed = cells_of(window);
  const Blocks blocks(planes, static_cast<double>(planes * run) * static_cast<double>(listed.positions.size()));
  auto kernel = [=, cells = std::move(listed)](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t plane, std::byte* /*scratch*/) {
      const T* image = call.input<T>(0) + plane * window.input_positions() * run;
      std::int64_t* next = call.output<std::int64_t>() + plane * outputs * run;
      for (std::size_t output = 0; output + 1 < cells.starts.size(); ++output) {
        const std::int64_t* begin = cells.positions.data() + cells.starts[output];
        const std::int64_t* end = cells.positions.data() + cells.starts[output + 1];
        for (std::int64_t channel = 0; channel < run; ++channel) *next++ = winner(image + channel, run, begin, end);
      }
    });
  };
  return {.run = std::move(kernel), .parallel = blocks.parallel()};
}

}  // namespace

Kernel max_pool_indices(DType dtype, const Window& window) {
  return with_real(dtype, [&]<class T>(T) { return bind<T>(window); });
}

}  // namespace dodiff::kernels
