#include "kernels/resample/resize.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/elements.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/reduce/row_sums.hpp"

namespace dodiff::kernels {
namespace {

// Lines along the last axis are turned into columns, this many at a time, so that each has a lane of its own.
constexpr std::int64_t kStrip = 64;

// Resizes one axis of [outer, size, inner].
template <class T>
class Pass {
 public:
  Pass(Taps taps, AroundAxis around)
      : taps_(std::move(taps)),
        weights_(taps_.weights.begin(), taps_.weights.end()),
        around_(around),
        blocks_(turns() ? around.outer : around.outer * taps_.rows(),
                streaming_nanoseconds(
                    static_cast<double>(around.outer * around.inner * (around.size + 2 * taps_.rows())) * sizeof(T)),
                turns() ? kStrip : 1) {}

  void run(const KernelCall& call, const T* source, T* target) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* scratch) {
      if (turns()) {
        resize_lines(source, target, blocks_.begin(block), blocks_.end(block), reinterpret_cast<T*>(scratch));
      } else {
        resize_rows(source, target, blocks_.begin(block), blocks_.end(block), around_.inner);
      }
    });
  }

 private:
  bool turns() const { return around_.inner == 1 && around_.outer > 1; }

  void resize_rows(const T* source, T* target, std::int64_t begin, std::int64_t end, std::int64_t length) const {
    const std::int64_t* starts = taps_.starts.data();
    const T* table = source + begin / taps_.rows() * around_.size * length;
    for (std::int64_t row = begin, i = begin % taps_.rows(); row < end; ++row) {
      sums_.sum({taps_.positions.data() + starts[i], weights_.data() + starts[i], starts[i + 1] - starts[i]}, table,
                length, target + row * length);
      if (++i < taps_.rows()) continue;
      i = 0;
      table += around_.size * length;
    }
  }

  void resize_lines(const T* source, T* target, std::int64_t begin, std::int64_t end, T* scratch) const {
    const auto turn = [&](const T* from, T* to, std::int64_t lines, std::int64_t length) {
      copy_(from, to, {length, 1, lines}, {lines, length, 1});
    };
    for (; begin < end; begin += kStrip) {
      const std::int64_t width = std::min(kStrip, end - begin);
      T* resized = scratch + around_.size * width;
      turn(source + begin * around_.size, scratch, width, around_.size);
      resize_rows(scratch, resized, 0, taps_.rows(), width);
      turn(resized, target + begin * taps_.rows(), taps_.rows(), width);
    }
  }

  Taps taps_;
  std::vector<T> weights_;
  AroundAxis around_;
  Blocks blocks_;
  RowSums<T> sums_ = row_sums(T{});
  StridedCopy::MatrixCopy copy_ = matrix_copy(sizeof(T));
};

// The places among the axes, in the order of their passes. Axes that shrink go first, and the last axis, which is the
// dearest, goes when the tensor is smallest.
std::vector<std::size_t> order_of_passes(const Resizing& resizing) {
  std::vector<std::pair<std::int64_t, std::size_t>> ranked;
  for (std::size_t i = 0; i < resizing.axes.size(); ++i) {
    const std::int64_t axis = resizing.axes[i];
    const bool shrinks = resizing.counts[i] < resizing.sizes[static_cast<std::size_t>(axis)];
    ranked.emplace_back(shrinks ? axis - kMaxRank : kMaxRank - axis, i);
  }
  std::ranges::sort(ranked);
  std::vector<std::size_t> order;
  order.reserve(ranked.size());
  for (const auto& [rank, place] : ranked) order.push_back(place);
  if (resizing.adjoint) std::ranges::reverse(order);
  return order;
}

Sizes resized_sizes(const Resizing& resizing) {
  Sizes sizes = resizing.sizes;
  for (std::size_t i = 0; i < resizing.axes.size(); ++i)
    sizes[static_cast<std::size_t>(resizing.axes[i])] = resizing.counts[i];
  return sizes;
}

// `call` is null if the value is known.
double setting(const Settings& settings, const KernelCall* call, std::size_t index) {
  const void* data = call == nullptr ? settings.value.bytes() : call->inputs[settings.input];
  return with_real(settings.dtype, [&]<class T>(T) -> double { return static_cast<const T*>(data)[index]; });
}

template <class T>
class Passes {
 public:
  Passes(const Resizing& resizing, const KernelCall* call) : fill_(static_cast<T>(resizing.fill)) {
    Sizes sizes = resizing.adjoint ? resized_sizes(resizing) : resizing.sizes;
    for (const std::size_t i : order_of_passes(resizing)) {
      const std::int64_t axis = resizing.axes[i];
      Stretch stretch{.size = resizing.sizes[static_cast<std::size_t>(axis)], .count = resizing.counts[i]};
      if (resizing.scales) stretch.scale = setting(*resizing.scales, call, i);
      if (resizing.region) stretch.start = setting(*resizing.region, call, i);
      if (resizing.region) stretch.end = setting(*resizing.region, call, resizing.axes.size() + i);
      const Taps taps = taps_of(resizing.filter, stretch);
      if (taps.is_identity(stretch.size)) continue;
      passes_.emplace_back(resizing.adjoint ? taps.transposed(stretch.size) : taps, around_axis(sizes, axis));
      sizes[static_cast<std::size_t>(axis)] = resizing.adjoint ? stretch.size : stretch.count;
      for (std::size_t row = 0; !resizing.adjoint && row + 1 < taps.starts.size(); ++row) {
        if (taps.starts[row] == taps.starts[row + 1])
          outside_.emplace_back(around_axis(resized_sizes(resizing), axis), row);
      }
    }
    count_ = product(sizes);
  }

  // The workspace has two parts of `part_bytes`.
  void run(const KernelCall& call, std::size_t part_bytes) const {
    const T* source = call.input<T>(0);
    if (passes_.empty()) std::copy_n(source, count_, call.output<T>());
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      T* target =
          i + 1 == passes_.size() ? call.output<T>() : reinterpret_cast<T*>(call.workspace + i % 2 * part_bytes);
      passes_[i].run(call, source, target);
      source = target;
    }
    for (const auto& [around, row] : outside_) {
      for (std::int64_t outer = 0; outer < around.outer; ++outer) {
        std::fill_n(call.output<T>() + (outer * around.size + row) * around.inner, around.inner, fill_);
      }
    }
  }

 private:
  std::vector<Pass<T>> passes_;
  // The result's positions that lie outside a crop.
  std::vector<std::pair<AroundAxis, std::int64_t>> outside_;
  T fill_;
  std::int64_t count_ = 0;
};

template <class T>
Kernel bind(const Resizing& resizing) {
  Kernel kernel;
  Sizes sizes = resizing.adjoint ? resized_sizes(resizing) : resizing.sizes;
  if (product(sizes) == 0) {
    return {.run = [count = product(resizing.sizes)](const KernelCall& call) {
      std::fill_n(call.output<T>(), count, T{0});
    }};
  }
  const std::vector<std::size_t> order = order_of_passes(resizing);
  std::size_t part_bytes = 0;
  std::int64_t largest = product(sizes);
  for (const std::size_t i : order) {
    const auto axis = static_cast<std::size_t>(resizing.axes[i]);
    const AroundAxis around = around_axis(sizes, resizing.axes[i]);
    if (around.inner == 1) {
      const std::int64_t strip = std::min(kStrip, around.outer) * (resizing.sizes[axis] + resizing.counts[i]);
      kernel.scratch_bytes = std::max(kernel.scratch_bytes, memory_for(strip, sizeof(T)));
    }
    sizes[axis] = resizing.adjoint ? resizing.sizes[axis] : resizing.counts[i];
    largest = std::max(largest, product(sizes));
    if (i != order.back()) part_bytes = std::max(part_bytes, aligned(memory_for(product(sizes), sizeof(T))));
  }
  kernel.workspace_bytes = (order.size() > 2 ? 2 : 1) * part_bytes;
  kernel.parallel = Blocks::worthwhile(streaming_nanoseconds(3.0 * static_cast<double>(largest) * sizeof(T))) > 1;
  const auto is_known = [](const std::optional<Settings>& settings) { return !settings || settings->value.defined(); };
  if (is_known(resizing.scales) && is_known(resizing.region)) {
    kernel.run = [part_bytes, passes = Passes<T>(resizing, nullptr)](const KernelCall& call) {
      passes.run(call, part_bytes);
    };
  } else {
    kernel.run = [=](const KernelCall& call) { Passes<T>(resizing, &call).run(call, part_bytes); };
  }
  return kernel;
}

}  // namespace

Kernel resize(const Resizing& resizing) {
  return with_real(resizing.dtype, [&]<class T>(T) { return bind<T>(resizing); });
}

}  // namespace dodiff::kernels
