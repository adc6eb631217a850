#include "kernels/conv/convolution.hpp"

#include <algorithm>
#include <vector>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/conv/patches.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::kernels {
namespace {

constexpr double real(std::int64_t count) { return static_cast<double>(count); }

double flops_of(const Convolution& convolution) {
  const Window& window = convolution.window;
  return 2 * real(window.batch * window.output_positions() * convolution.output_channels) *
         real(window.taps() * (window.channels / convolution.groups));
}

// One of the two images.
struct Image {
  Extents sizes;
  std::int64_t channels;

  std::int64_t positions() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  std::int64_t elements() const { return positions() * channels; }
};

Image input_of(const Convolution& convolution) {
  const auto& [depth, height, width] = convolution.window.axes;
  return {{convolution.window.batch, depth.input, height.input, width.input}, convolution.window.channels};
}

Image output_of(const Convolution& convolution) {
  const auto& [depth, height, width] = convolution.window.axes;
  return {{convolution.window.batch, depth.output, height.output, width.output}, convolution.output_channels};
}

// A convolution as products of patches, [positions, depth], by weights, [depth, columns]: one for each group. A
// depthwise one is a single product, in which each column has its own patches.
template <class T>
struct Products {
  Products(const Convolution& convolution, const Image& from, const Image& to)
      : source(from),
        result(to),
        depthwise(convolution.groups > 1 && from.channels == convolution.groups && to.channels == convolution.groups),
        groups(depthwise ? 1 : convolution.groups),
        group_channels(from.channels / convolution.groups),
        columns(to.channels / groups),
        taps(convolution.window.taps()),
        flops(flops_of(convolution)),
        nanoseconds(flops / real(columns) * real(ceil_divide(columns, gemm.routines().lanes)) / (depthwise ? 6 : 12) +
                    streaming_nanoseconds(real(from.elements() + to.elements()) * sizeof(T))),
        boxes(to.sizes, box_positions()) {}

  // A box of both images fits the second cache. It is smaller where threads need that, but long enough to repay
  // reading the weights.
  std::int64_t box_positions() const {
    constexpr double kBoxBytes = 96 << 10;
    constexpr std::int64_t kLeast = 64;
    constexpr std::int64_t kLeastUnderManyWeights = 256;
    constexpr std::int64_t kMost = 2048;
    const double position_bytes = real(source.elements() + result.elements()) * sizeof(T) / real(result.positions());
    const std::int64_t shared =
        ceil_divide(result.positions(), std::min<std::int64_t>(Blocks::worthwhile(nanoseconds), 8));
    const bool many_weights = real(group_channels * taps * result.channels) * sizeof(T) > 2 * kBoxBytes;
    return std::clamp(std::min(static_cast<std::int64_t>(kBoxBytes / position_bytes), shared),
                      many_weights ? kLeastUnderManyWeights : kLeast, kMost);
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
  // How many slices make `blocks` blocks into `wanted`, while each is worth its own copy of the patches.
  std::int64_t slice_count(std::int64_t blocks, std::int64_t wanted) const {
    constexpr std::int64_t kLeastChannels = 64;
    std::int64_t count = 1;
    while (!depthwise && blocks * count < wanted && count * 2 <= slice_units() &&
           (blocks * count == 1 || result.channels >= count * 2 * kLeastChannels)) {
      count *= 2;
    }
    return count;
  }

  Gemm<T> gemm;
  Image source;
  Image result;
  bool depthwise;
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

Sizes multiples(std::int64_t count, std::int64_t step) {
  Sizes values = iota(count);
  for (std::int64_t& value : values) value *= step;
  return values;
}

// A convolution or its transpose.
template <class T>
class ImageKernel {
 public:
  ImageKernel(const Convolution& convolution, bool transposed)
      : products_(convolution, transposed ? output_of(convolution) : input_of(convolution),
                  transposed ? input_of(convolution) : output_of(convolution)),
        transposed_(transposed),
        blocks_(products_.boxes.count(), products_.nanoseconds),
        slices_(products_.slice_count(blocks_.count(), Blocks::worthwhile(products_.nanoseconds))) {
    const Window& window = convolution.window;
    const std::vector<Phase> phases = transposed ? adjoint_phases(window) : std::vector{forward_phase(window)};
    const std::int64_t channel_stride = products_.taps * (transposed ? products_.columns : 1);
    std::int64_t reached = 0;
    for (const Phase& phase : phases) {
      const Patches patches(phase, products_.boxes, products_.source.channels, sizeof(T));
      const Sizes taps = patches.tap_offsets();
      const Sizes channels = iota(products_.group_channels);
      Part part{.patches = patches, .depths = all_sums(taps, channels), .packed = packed_size_};
      if (taps.size() > 1 && channels.size() > 1)
        part.places = all_sums(channels, multiples(std::ssize(taps), products_.group_channels));
      if (transposed)
        part.weight_rows = all_sums(multiples(products_.group_channels, channel_stride), patches.kernel_taps());
      packed_size_ += products_.groups * group_size(part);
      patch_bytes_ = std::max(patch_bytes_, patches.scratch_bytes());
      parts_.push_back(std::move(part));
      std::int64_t positions = 1;
      for (const PatchAxis& axis : phase) positions *= ceil_divide(axis.result_size - axis.origin, axis.spacing);
      reached += positions;
    }
    has_gaps_ = reached < products_.result.positions();
    if (products_.depthwise) result_rows_ = multiples(product(products_.boxes.largest()), products_.result.channels);
    pack_slices_ = std::min(products_.slice_units(), Blocks::worthwhile(real(packed_size_) / (transposed ? 3 : 8)));
  }

  Kernel kernel() const {
    return {.run = *this,
            .workspace_bytes = static_cast<std::size_t>(packed_size_) * sizeof(T),
            .scratch_bytes = patch_bytes_,
            .parallel = blocks_.count() * slices_ * pack_slices_ > 1,
            .flops = products_.flops};
  }

  void operator()(const KernelCall& call) const {
    T* packed = reinterpret_cast<T*>(call.workspace);
    call.for_each_block(pack_slices_, [&](std::int64_t block, std::byte* /*scratch*/) {
      for (const Part& part : parts_) pack(part, products_.slice(block, pack_slices_), call.input<T>(1), packed);
    });
    call.for_each_block(blocks_.count() * slices_, [&](std::int64_t block, std::byte* scratch) {
      const Slice slice = products_.slice(block % slices_, slices_);
      Finisher finisher(call);
      for (std::int64_t box = blocks_.begin(block / slices_); box < blocks_.end(block / slices_); ++box) {
        run_box(call, products_.boxes[box], slice, finisher, scratch);
      }
      finisher.flush();
    });
  }

 private:
  using Slice = Products<T>::Slice;

  // One phase's products. They run over each tap's channels in turn, which share cache lines: narrow tiles are
  // otherwise held up by their loads.
  struct Part {
    Patches patches;
    Sizes depths;
    // The weights have each channel's taps in turn. This is each one's place among the terms, if that differs.
    Sizes places{};
    // Where each lies, if transposed. Otherwise they are in order.
    Sizes weight_rows{};
    // Where its packed weights start.
    std::int64_t packed;
  };

  std::int64_t group_size(const Part& part) const {
    return products_.gemm.packed_size(std::ssize(part.depths), products_.columns);
  }

  // A depthwise product's weights are packed as a plain matrix.
  template <class U>
  Panels<U> depthwise_weights(U* packed, std::int64_t column) const {
    return {packed + column, products_.gemm.packed_size(1, products_.columns), products_.gemm.routines().panel_columns};
  }

  void pack(const Part& part, const Slice& slice, const T* weights, T* packed) const {
    const std::int64_t depth = std::ssize(part.depths);
    const std::int64_t group_stride = products_.group_channels * products_.taps * products_.columns;
    for (std::int64_t group = slice.groups.begin; group < slice.groups.end; ++group) {
      const Matrix<const T> b{weights + group * group_stride, transposed_ ? Spacing(part.weight_rows.data()) : 1,
                              transposed_ ? products_.taps : depth};
      T* target = packed + part.packed + group * group_size(part);
      if (products_.depthwise) {
        products_.gemm.routines().pack(b.from(0, slice.columns.begin), depth, slice.columns.size(),
                                       depthwise_weights(target, slice.columns.begin));
      } else if (!part.places.empty()) {
        products_.gemm.pack_reordered(b, part.places, products_.columns, target, slice.columns.begin,
                                      slice.columns.end);
      } else {
        products_.gemm.pack(b, depth, products_.columns, target, slice.columns.begin, slice.columns.end);
      }
    }
  }

  void run_box(const KernelCall& call, const Box& box, const Slice& slice, Finisher& finisher,
               std::byte* scratch) const {
    const std::int64_t channels = products_.result.channels;
    const std::int64_t columns = slice.columns.size();
    const Tile tile{box.first, box.positions, slice.groups.begin * products_.columns + slice.columns.begin,
                    slice.groups.size() * columns};
    const Matrix<T> whole = Matrix<T>{call.output<T>(), channels}.from(tile.row, tile.column);
    if (has_gaps_) {
      for (std::int64_t row = 0; row < tile.rows; ++row) std::fill_n(whole.data + row * channels, tile.columns, T{});
    }
    // Where one product makes the whole tile, it finishes each part while that is in the first cache.
    const bool is_one_product = parts_.size() == 1 && !has_gaps_ && products_.groups == 1 && !products_.depthwise;
    for (const Part& part : parts_) {
      const Patches::View view = part.patches.view(box, call.inputs[0], channels, scratch);
      if (view.positions == 0) continue;
      const GemmSizes sizes{view.positions, std::ssize(part.depths), columns};
      const T* a = static_cast<const T*>(view.data);
      const T* b = reinterpret_cast<const T*>(call.workspace) + part.packed;
      const Matrix<T> c = view.result_offsets == nullptr
                              ? whole
                              : Matrix<T>{call.output<T>() + tile.column, Spacing(view.result_offsets)};
      if (products_.depthwise) {
        const std::int64_t* rows = view.result_offsets == nullptr ? result_rows_.data() : view.result_offsets;
        products_.gemm.routines().multiply_columnwise(
            {sizes, a, view.offsets, part.depths.data(), depthwise_weights(b, 0), c.data, rows, false});
        continue;
      }
      for (std::int64_t group = slice.groups.begin; group < slice.groups.end; ++group) {
        // With listed offsets and packed weights, a product needs no scratch.
        products_.gemm.multiply(
            sizes, {a + group * products_.group_channels, Spacing(view.offsets), Spacing(part.depths.data())},
            Packed<T>{b + group * group_size(part), sizes.depth, products_.columns, 0, slice.columns.begin},
            c.from(0, (group - slice.groups.begin) * columns), nullptr, false,
            is_one_product ? finisher.at(tile.row, tile.column) : nullptr);
      }
    }
    if (!is_one_product) finisher.run(tile);
  }

  Products<T> products_;
  bool transposed_;
  Blocks blocks_;
  std::int64_t slices_;
  std::int64_t pack_slices_ = 1;
  std::vector<Part> parts_;
  Sizes result_rows_;
  std::int64_t packed_size_ = 0;
  std::size_t patch_bytes_ = 0;
  // Whether no tap reaches some positions.
  bool has_gaps_ = false;
};

// Transposed patches times the output's gradient. Each run of boxes sums into its own [groups, depth, columns];
// those are then added in order, and transposed.
template <class T>
class WeightKernel {
 public:
  explicit WeightKernel(const Convolution& convolution)
      : products_(convolution, input_of(convolution), output_of(convolution)),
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
            .workspace_bytes = static_cast<std::size_t>(runs_ * run_stride()) * sizeof(T),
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
    const Patches::View view = patches_.view(box, call.inputs[0], channels, scratch);
    const T* a = static_cast<const T*>(view.data);
    const Matrix<const T> gradient{call.input<T>(1) + box.first * channels, channels};
    if (products_.depthwise) {
      const std::int64_t block = depth_block(box.positions);
      for (std::int64_t k = 0; k < box.positions; k += block) {
        products_.gemm.routines().multiply_columnwise({{depth_, std::min(block, box.positions - k), channels},
                                                       a,
                                                       patch_rows_.data(),
                                                       view.offsets + k,
                                                       {gradient.from(k, 0).data, channels, 0},
                                                       sums,
                                                       sum_rows_.data(),
                                                       accumulate || k > 0});
      }
      return;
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

// The result of sums over no terms.
Kernel zeros_kernel(DType dtype, std::int64_t rows, std::int64_t columns) {
  return {.run = [=](const KernelCall& call) {
    std::fill_n(call.output<std::byte>(), static_cast<std::size_t>(rows * columns) * size_of(dtype), std::byte{});
    call.finish({0, rows, 0, columns});
  }};
}

Kernel image_kernel(DType dtype, const Convolution& convolution, bool transposed) {
  const Image source = transposed ? output_of(convolution) : input_of(convolution);
  const Image result = transposed ? input_of(convolution) : output_of(convolution);
  if (source.elements() == 0) return zeros_kernel(dtype, result.positions(), result.channels);
  return with_real(dtype, [&]<class T>(T) { return ImageKernel<T>(convolution, transposed).kernel(); });
}

}  // namespace

Kernel conv_kernel(DType dtype, const Convolution& convolution) { return image_kernel(dtype, convolution, false); }

Kernel conv_transpose_kernel(DType dtype, const Convolution& convolution) {
  return image_kernel(dtype, convolution, true);
}

Kernel conv_weight_gradient_kernel(DType dtype, const Convolution& convolution) {
  const Window& window = convolution.window;
  if (input_of(convolution).elements() == 0) {
    return zeros_kernel(dtype, convolution.output_channels, window.channels / convolution.groups * window.taps());
  }
  return with_real(dtype, [&]<class T>(T) { return WeightKernel<T>(convolution).kernel(); });
}

}  // namespace dodiff::kernels
