#include "kernels/conv/patches.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "dodiff/compiler.h"

namespace dodiff::kernels {
namespace {

// Lists first + i[0] * strides[0] + ... for every index i below `counts`, in row-major order.
void list_offsets(const Extents& counts, const Extents& strides, std::int64_t first, std::int64_t* list) {
  const std::int64_t width = counts[3];
  const std::int64_t step = strides[3];
  for (std::int64_t n = 0; n < counts[0]; ++n) {
    for (std::int64_t d = 0; d < counts[1]; ++d) {
      for (std::int64_t h = 0; h < counts[2]; ++h, list += width) {
        const std::int64_t line = first + n * strides[0] + d * strides[1] + h * strides[2];
        DODIFF_UNROLL(4)
        for (std::int64_t w = 0; w < width; ++w) list[w] = line + w * step;
      }
    }
  }
}

Sizes listed_offsets(const Extents& counts, const Extents& strides, std::int64_t first) {
  Sizes list(static_cast<std::size_t>(product(counts)));
  list_offsets(counts, strides, first, list.data());
  return list;
}

// The source positions from the first that `count` results read to the last.
std::int64_t reach(const PatchAxis& axis, std::int64_t count) {
  return (count - 1) * axis.step + (axis.taps - 1) * axis.dilation + 1;
}

std::vector<PatchAxis> adjoint_axes(const WindowAxis& axis) {
  const std::int64_t common = std::gcd(axis.stride, axis.dilation);
  // Taps this far apart reach the same positions.
  const std::int64_t period = axis.stride / common;
  std::vector<PatchAxis> axes;
  for (std::int64_t tap = 0; tap < std::min(period, axis.kernel); ++tap) {
    const std::int64_t taps = ceil_divide(axis.kernel - tap, period);
    const std::int64_t last = tap + (taps - 1) * period;
    const std::int64_t position = axis.position(0, last);
    const std::int64_t origin = (position % axis.stride + axis.stride) % axis.stride;
    if (origin >= axis.input) {
      // The next taps miss the input too, until they have moved on to the next stride.
      tap += (axis.stride - 1 - origin) / axis.dilation;
      continue;
    }
    axes.push_back({.source_size = axis.output,
                    .result_size = axis.input,
                    .kernel_size = axis.kernel,
                    .taps = taps,
                    .start = (origin - position) / axis.stride,
                    .dilation = axis.dilation / common,
                    .origin = origin,
                    .spacing = axis.stride,
                    .first_tap = last});
  }
  return axes;
}

}  // namespace

Interval PatchAxis::results_within(const Interval& range) const {
  if (spacing == 1) return range;
  const auto first_from = [&](std::int64_t position) {
    return position <= origin ? 0 : ceil_divide(position - origin, spacing);
  };
  return {first_from(range.begin), first_from(range.end)};
}

Boxes::Boxes(const Extents& sizes, std::int64_t wanted_positions) : sizes_(sizes) {
  while (axis_ > 0 && inner_ * sizes[axis_] <= wanted_positions) inner_ *= sizes[axis_--];
  for (std::size_t axis = 0; axis < axis_; ++axis) outer_ *= sizes[axis];
  pieces_ = ceil_divide(sizes[axis_], std::max<std::int64_t>(1, wanted_positions / inner_));
  // A few boxes must divide evenly among threads.
  constexpr std::int64_t kFew = 16;
  if (count() > 1 && count() < kFew && count() % 2 == 1 && pieces_ < sizes[axis_]) ++pieces_;
}

Box Boxes::operator[](std::int64_t index) const {
  const std::int64_t piece = index % pieces_;
  std::int64_t outer = index / pieces_;
  const Interval cut{sizes_[axis_] * piece / pieces_, sizes_[axis_] * (piece + 1) / pieces_};
  Box box{.axes = {}, .first = (outer * sizes_[axis_] + cut.begin) * inner_, .positions = cut.size() * inner_};
  for (std::size_t axis = kImageAxes; axis-- > 0;) {
    if (axis >= axis_) {
      box.axes[axis] = axis == axis_ ? cut : Interval{0, sizes_[axis]};
    } else {
      box.axes[axis] = {outer % sizes_[axis], outer % sizes_[axis] + 1};
      outer /= sizes_[axis];
    }
  }
  return box;
}

Extents Boxes::largest() const {
  Extents extents = sizes_;
  std::fill_n(extents.begin(), axis_, 1);
  extents[axis_] = ceil_divide(sizes_[axis_], pieces_);
  return extents;
}

Phase forward_phase(const Window& window) {
  Phase phase{PatchAxis{.source_size = window.batch, .result_size = window.batch}};
  std::ranges::transform(window.axes, phase.begin() + 1, [](const WindowAxis& axis) {
    return PatchAxis{.source_size = axis.input,
                     .result_size = axis.output,
                     .kernel_size = axis.kernel,
                     .taps = axis.kernel,
                     .start = -axis.pad_before,
                     .step = axis.stride,
                     .dilation = axis.dilation};
  });
  return phase;
}

std::vector<Phase> adjoint_phases(const Window& window) {
  const PatchAxis batch{.source_size = window.batch, .result_size = window.batch};
  const std::vector<PatchAxis> heights = adjoint_axes(window.height());
  const std::vector<PatchAxis> widths = adjoint_axes(window.width());
  std::vector<Phase> phases;
  for (const PatchAxis& depth : adjoint_axes(window.depth())) {
    for (const PatchAxis& height : heights) {
      for (const PatchAxis& width : widths) phases.push_back({batch, depth, height, width});
    }
  }
  return phases;
}

Patches::Patches(const Phase& phase, const Boxes& boxes, std::int64_t channels, std::size_t element_bytes)
    : phase_(phase), element_bytes_(static_cast<std::int64_t>(element_bytes)) {
  const bool inside = std::ranges::all_of(phase, [](const PatchAxis& axis) {
    return axis.start >= 0 &&
           axis.start + reach(axis, axis.results_within({0, axis.result_size}).size()) <= axis.source_size;
  });
  // Positions a multiple of four cache lines apart would crowd a few of the cache's sets, so a copy spreads them.
  const bool crowded = channels * element_bytes_ % (4 * std::int64_t{kAlignment}) == 0 &&
                       std::ranges::any_of(phase, [](const PatchAxis& axis) { return axis.taps > 1; });
  const bool copies = !inside || crowded;
  Extents counts = boxes.largest();
  std::int64_t stride = channels + (crowded ? std::int64_t{kAlignment} / element_bytes_ : 0);
  std::int64_t source_stride = channels;
  for (std::size_t i = kImageAxes; i-- > 0;) {
    const PatchAxis& axis = phase[i];
    counts[i] = ceil_divide(counts[i], axis.spacing);
    const bool gathered = copies && counts[i] * axis.taps < reach(axis, counts[i]);
    // The stride of an axis with one tap or one position may be too large to scale.
    const std::int64_t step = counts[i] == 1 && axis.result_size == 1 ? 0 : axis.step;
    const std::int64_t dilation = axis.taps == 1 ? 0 : axis.dilation;
    axes_[i] = {.gathered = gathered,
                .stride = stride,
                .source_stride = source_stride,
                .position_stride = stride * (gathered ? axis.taps : step),
                .tap_stride = stride * (gathered ? 1 : dilation)};
    source_stride *= axis.source_size;
    const std::int64_t copied = gathered ? counts[i] * axis.taps : reach(axis, counts[i]);
    stride = copies ? product(std::array{stride, copied}) : source_stride;
  }
  list_bytes_ = aligned(memory_for(product(counts), sizeof(std::int64_t)));
  copy_bytes_ = copies ? aligned(memory_for(stride, element_bytes)) : 0;
  sum_of_bytes({list_bytes_, list_bytes_, copy_bytes_});  // checks scratch_bytes()
}

Sizes Patches::tap_offsets() const {
  return listed_offsets({1, phase_[1].taps, phase_[2].taps, phase_[3].taps},
                        {0, axes_[1].tap_stride, axes_[2].tap_stride, axes_[3].tap_stride}, 0);
}

void Patches::copy(std::size_t axis, const Ranges& ranges, const Interval& channels, const std::byte* source,
                   std::byte* target) const {
  const PatchAxis& along = phase_[axis];
  const Axis& layout = axes_[axis];
  const std::int64_t stride = layout.stride * element_bytes_;
  const std::int64_t source_stride = layout.source_stride * element_bytes_;
  const std::int64_t skipped = channels.begin * element_bytes_;
  const std::int64_t wanted = channels.size() * element_bytes_;
  const auto bytes = [](std::int64_t count) { return static_cast<std::size_t>(count); };
  // Copies `count` source positions, `step` apart.
  const auto copy_run = [&](std::int64_t first, std::int64_t step, std::int64_t count) {
    const Interval inside = steps_inside(first, step, count, along.source_size);
    if (inside.begin > 0) std::memset(target, 0, bytes(inside.begin * stride));
    const bool last = axis == kImageAxes - 1;
    const std::int64_t together = last && step == 1 && stride == wanted ? inside.size() : 1;
    for (std::int64_t i = inside.begin; i < inside.end; i += together) {
      const std::byte* from = source + (first + i * step) * source_stride;
      if (last) {
        std::memcpy(target + i * stride + skipped, from + skipped, bytes(together * wanted));
      } else {
        copy(axis + 1, ranges, channels, from, target + i * stride);
      }
    }
    if (inside.end < count) std::memset(target + inside.end * stride, 0, bytes((count - inside.end) * stride));
    target += count * stride;
  };
  const Interval& range = ranges[axis];
  if (!layout.gathered) {
    copy_run(along.start + range.begin * along.step, 1, reach(along, range.size()));
    return;
  }
  for (std::int64_t q = range.begin; q < range.end; ++q)
    copy_run(along.start + q * along.step, along.dilation, along.taps);
}

Patches::View Patches::view(const Box& box, const void* source, const Interval& channels, std::int64_t result_channels,
                            std::byte* scratch) const {
  Ranges ranges;
  Extents counts{};
  Extents strides{};
  Extents result_strides{};
  std::int64_t first = 0;
  std::int64_t result_first = 0;
  std::int64_t positions = 1;
  std::int64_t result_stride = result_channels;
  for (std::size_t i = kImageAxes; i-- > 0; result_stride *= phase_[i].result_size) {
    const PatchAxis& axis = phase_[i];
    ranges[i] = axis.results_within(box.axes[i]);
    counts[i] = ranges[i].size();
    if (counts[i] == 0) return {};
    positions *= counts[i];
    strides[i] = axes_[i].position_stride;
    result_strides[i] = counts[i] == 1 ? 0 : result_stride * axis.spacing;
    if (copy_bytes_ == 0) first += (axis.start + ranges[i].begin * axis.step) * axes_[i].source_stride;
    result_first += (axis.origin + ranges[i].begin * axis.spacing) * result_stride;
  }
  auto* offsets = reinterpret_cast<std::int64_t*>(scratch);
  list_offsets(counts, strides, first, offsets);
  View view{.data = source, .positions = positions, .offsets = offsets, .result_offsets = nullptr};
  if (positions != box.positions) {
    auto* result_offsets = reinterpret_cast<std::int64_t*>(scratch + list_bytes_);
    list_offsets(counts, result_strides, result_first, result_offsets);
    view.result_offsets = result_offsets;
  }
  if (copy_bytes_ > 0) {
    copy(0, ranges, channels, static_cast<const std::byte*>(source), scratch + 2 * list_bytes_);
    view.data = scratch + 2 * list_bytes_;
  }
  return view;
}

}  // namespace dodiff::kernels
