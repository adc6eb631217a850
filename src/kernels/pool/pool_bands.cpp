#include "kernels/pool/pool_bands.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/common/blocks.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/common/finish.hpp"

namespace dodiff::kernels {
namespace {

// A band's input, or its gradient, should stay in the first level of cache.
constexpr std::int64_t kBandBytes = 16384;

// Neighbouring outputs along one axis, for which the same taps are read and written.
struct Run {
  Interval outputs;
  Interval taps;
  Interval written;
  std::int64_t counted;
};

// Consecutive slices along the outermost spatial axis, for some of the channels of one image.
struct Band {
  // The outputs to compute, and the inputs that they read.
  Interval outputs;
  Interval inputs;
  // Going backward, the inputs whose gradient only this band writes.
  Interval owned;
  // Their first elements are in the first slices of `inputs` and `outputs`.
  const std::byte* x = nullptr;
  std::byte* x_gradient = nullptr;
  const std::byte* values = nullptr;
  std::byte* y = nullptr;
  const std::byte* y_gradient = nullptr;
  std::int64_t channels = 0;
};

// The axis as if its input were only `part`, and the rest padding.
WindowAxis restricted(WindowAxis axis, const Interval& part) {
  axis.pad_before += part.begin;
  axis.input = part.size();
  return axis;
}

// A channels-last band is used where it lies. A channels-first one is transposed in scratch, for a group of planes
// at a time: that costs less than the memory traffic which it overlaps, and leaves no lanes idle on small images.
class BandedPool {
 public:
  BandedPool(const Pooling& pooling, PoolPass pass, PoolLoop loop)
      : pooling_(pooling),
        backward_(pass == PoolPass::backward),
        selects_(pass == PoolPass::select),
        loop_(loop),
        bytes_(static_cast<std::int64_t>(size_of(pooling.dtype))),
        planes_(pooling.window.batch * pooling.window.channels),
        staged_(planes_ > 1 && (!pooling.window.channels_last || pooling.window.channels == 1)),
        transpose_(matrix_copy(size_of(pooling.dtype))) {
    const Window& window = pooling.window;
    while (split_ < 2 && window.axes[split_].input == 1 && window.axes[split_].output == 1) ++split_;
    for (std::size_t i = 0; i < window.axes.size(); ++i) {
      const WindowAxis& axis = window.axes[i];
      most_taps_ *= std::min(axis.kernel, ceil_divide(axis.input, axis.dilation));
      partitions_ = partitions_ && axis.stride == axis.kernel && axis.span() == axis.kernel &&
                    axis.position(axis.output) >= axis.input;
      if (i <= split_) continue;
      input_slice_ *= axis.input;
      output_slice_ *= axis.output;
    }
    const std::int64_t line = static_cast<std::int64_t>(kAlignment) / bytes_;
    const std::int64_t fitting = kBandBytes / std::max(window.input_positions() * bytes_, bytes_) / line * line;
    group_ = staged_ ? std::min(planes_, std::max(line, fitting)) : window.channels;

    const WindowAxis& axis = window.axes[split_];
    halo_ = backward_ ? std::min(axis.output, (axis.span() - 1) / axis.stride) : 0;
    const std::int64_t slices = kBandBytes / std::max(input_slice_ * group_ * bytes_, bytes_);
    // Neighbouring bands repeat the work where windows overlap, so that must be a small part of each.
    const std::int64_t overlap = backward_ || staged_ ? (axis.span() - 1) / axis.stride : 0;
    band_outputs_ =
        std::clamp<std::int64_t>(std::max(slices / axis.stride, 8 * std::min(overlap, axis.output)), 1, axis.output);
    bands_ = ceil_divide(axis.output, band_outputs_);
    band_outputs_ = ceil_divide(axis.output, bands_);

    offset_bytes_ = aligned(memory_for(most_taps_, sizeof(std::int64_t)));
    if (staged_) {
      const std::int64_t outputs = std::min(axis.output, band_outputs_ + halo_);
      const std::int64_t inputs = std::min(axis.input, outputs * axis.stride + axis.span());
      input_bytes_ = aligned(memory_for(inputs * input_slice_ * group_ * bytes_));
      output_bytes_ = aligned(memory_for(outputs * output_slice_ * group_ * bytes_));
    }
    const double touched = operations() + static_cast<double>(planes_ * window.input_positions());
    const double passes = pooling.type == PoolType::pnorm ? 8 : 1;
    blocks_ = Blocks(ceil_divide(planes_, group_) * bands_,
                     streaming_nanoseconds(touched * static_cast<double>(bytes_) * passes));
  }

  Kernel kernel() const {
    return {
        .run =
            [self = *this](const KernelCall& call) {
              self.blocks_.for_each_item(call, [&](std::int64_t task, std::byte* scratch) {
                self.run(call, task / self.bands_ * self.group_, task % self.bands_, scratch);
              });
            },
        .scratch_bytes = sum_of_bytes({offset_bytes_, output_bytes_, input_bytes_ * (backward_ || selects_ ? 2 : 1)}),
        .parallel = blocks_.parallel(),
        .flops = operations()};
  }

 private:
  // Where some slices of a group of planes lie in a tensor, in elements.
  struct Region {
    std::int64_t first;
    std::int64_t positions;
    std::int64_t plane_positions;
  };

  double operations() const {
    return static_cast<double>(planes_ * pooling_.window.output_positions()) * static_cast<double>(most_taps_);
  }

  Band bounds(std::int64_t index) const {
    const WindowAxis& axis = pooling_.window.axes[split_];
    const auto inside = [&](std::int64_t position) { return std::clamp<std::int64_t>(position, 0, axis.input); };
    const std::int64_t first = index * band_outputs_;
    const Interval outputs{std::max<std::int64_t>(0, first - halo_), std::min(axis.output, first + band_outputs_)};
    const Interval inputs{inside(axis.position(outputs.begin)), inside(axis.position(outputs.end - 1) + axis.span())};
    const Interval owned{inside(axis.position(first)),
                         index + 1 == bands_ ? axis.input : inside(axis.position(outputs.end))};
    return {.outputs = outputs, .inputs = inputs, .owned = backward_ ? owned : Interval{0, axis.input}};
  }

  Region region(std::int64_t plane, const Interval& slices, bool of_input) const {
    const std::int64_t slice = of_input ? input_slice_ : output_slice_;
    const std::int64_t positions = of_input ? pooling_.window.input_positions() : pooling_.window.output_positions();
    return {plane * positions + slices.begin * slice * (staged_ ? 1 : group_), slices.size() * slice, positions};
  }

  // The region with its channels last: in the tensor, or else copied to `buffer`.
  const std::byte* read(const void* tensor, const Region& part, std::int64_t channels, std::byte* buffer) const {
    const std::byte* source = static_cast<const std::byte*>(tensor) + part.first * bytes_;
    if (!staged_) return source;
    transpose_(source, buffer, {part.positions, 1, channels}, {channels, part.plane_positions, 1});
    return buffer;
  }

  // Hands over a finished region of the result, which is in `buffer` if it was staged.
  void deliver(const KernelCall& call, const Region& part, std::int64_t channels, const std::byte* buffer) const {
    const Window& window = pooling_.window;
    const std::int64_t width = backward_ ? window.width().input : window.width().output;
    const std::int64_t columns = window.channels_last ? window.channels : width;
    if (staged_) {
      transpose_(buffer, call.output<std::byte>() + part.first * bytes_, {channels, 1, part.plane_positions},
                 {part.positions, channels, 1});
    }
    if (!staged_ || part.positions == part.plane_positions) {
      finish_elements(call, columns, part.first, part.first + part.positions * channels);
      return;
    }
    for (std::int64_t plane = 0; plane < channels; ++plane) {
      const std::int64_t first = part.first + plane * part.plane_positions;
      finish_elements(call, columns, first, first + part.positions);
    }
  }

  void run(const KernelCall& call, std::int64_t plane, std::int64_t index, std::byte* scratch) const {
    Band band = bounds(index);
    band.channels = std::min(group_, planes_ - plane);
    std::byte* const y_buffer = scratch + offset_bytes_;
    std::byte* const x_buffer = y_buffer + output_bytes_;
    const Region inputs = region(plane, band.inputs, true);
    const Region outputs = region(plane, band.outputs, false);
    auto* const offsets = reinterpret_cast<std::int64_t*>(scratch);
    if (!backward_ || pooling_.type != PoolType::avg) band.x = read(call.inputs[0], inputs, band.channels, x_buffer);
    if (selects_) band.values = read(call.inputs[1], inputs, band.channels, x_buffer + input_bytes_);
    if (!backward_) {
      band.y = staged_ ? y_buffer : call.output<std::byte>() + outputs.first * bytes_;
      run_patches(band, offsets);
      deliver(call, outputs, band.channels, band.y);
      return;
    }
    band.y_gradient = read(call.inputs[1], outputs, band.channels, y_buffer);
    band.x_gradient = staged_ ? x_buffer + input_bytes_ : call.output<std::byte>() + inputs.first * bytes_;
    const std::int64_t slice_bytes = input_slice_ * band.channels * bytes_;
    std::byte* const owned = band.x_gradient + (band.owned.begin - band.inputs.begin) * slice_bytes;
    if (!partitions_) std::memset(owned, 0, static_cast<std::size_t>(band.owned.size() * slice_bytes));
    run_patches(band, offsets);
    deliver(call, region(plane, band.owned, true), band.channels, owned);
  }

  // Outputs whose windows lie wholly inside make one run, and each other output a run of its own.
  template <class Visit>
  void for_each_run(const Band& band, std::size_t index, const Visit& visit) const {
    const WindowAxis& axis = pooling_.window.axes[index];
    const WindowAxis owned = index == split_ ? restricted(axis, band.owned) : axis;
    const WindowAxis padded = restricted(axis, {-axis.pad_before, axis.input + axis.pad_after});
    const Interval outputs = index == split_ ? band.outputs : Interval{0, axis.output};
    const Interval interior = owned.interior();
    for (std::int64_t first = outputs.begin; first < outputs.end;) {
      const bool inside = first >= interior.begin && first < interior.end;
      const std::int64_t end = inside ? std::min(interior.end, outputs.end) : first + 1;
      const Interval taps = axis.taps_of(first);
      visit(Run{{first, end}, taps, owned.taps_of(first), (pooling_.count_pads ? padded.taps_of(first) : taps).size()});
      first = end;
    }
  }

  void run_patches(const Band& band, std::int64_t* offsets) const {
    for_each_run(band, 0, [&](const Run& depth) {
      for_each_run(band, 1, [&](const Run& height) {
        for_each_run(band, 2, [&](const Run& width) { run_patch(band, {depth, height, width}, offsets); });
      });
    });
  }

  void run_patch(const Band& band, const std::array<Run, 3>& runs, std::int64_t* offsets) const {
    PoolPatch patch{.channels = band.channels, .offsets = offsets, .overwrites = partitions_, .p = pooling_.p};
    patch.taps = runs[0].taps.size() * runs[1].taps.size() * runs[2].taps.size();
    std::int64_t x_first = 0;
    std::int64_t y_first = 0;
    std::int64_t x_step = band.channels;
    std::int64_t y_step = band.channels;
    std::int64_t listed = 1;
    for (std::size_t i = runs.size(); i-- > 0;) {
      const WindowAxis& axis = pooling_.window.axes[i];
      const Run& run = runs[i];
      patch.counts[i] = run.outputs.size();
      patch.y_steps[i] = y_step;
      patch.divisor *= static_cast<double>(run.counted);
      y_first += (run.outputs.begin - (i == split_ ? band.outputs.begin : 0)) * y_step;
      if (patch.taps > 0) {
        patch.x_steps[i] = std::min(axis.stride, axis.input) * x_step;
        x_first += (axis.position(run.outputs.begin, run.taps.begin) - (i == split_ ? band.inputs.begin : 0)) * x_step;
        if (i == split_) {
          patch.written = {(run.written.begin - run.taps.begin) * listed, (run.written.end - run.taps.begin) * listed};
        }
        offsets[0] = 0;
        const std::int64_t inner = listed;
        for (; listed < inner * run.taps.size(); ++listed) {
          offsets[listed] = offsets[listed - inner] + axis.dilation * x_step;
        }
      }
      x_step *= axis.input;
      y_step *= axis.output;
    }
    if (band.x != nullptr) patch.x = band.x + x_first * bytes_;
    if (selects_) patch.values = band.values + x_first * bytes_;
    if (backward_) {
      if (patch.written.size() == 0) return;
      patch.x_gradient = band.x_gradient + x_first * bytes_;
      patch.y_gradient = band.y_gradient + y_first * bytes_;
    } else {
      patch.y = band.y + y_first * bytes_;
    }
    loop_(patch);
  }

  Pooling pooling_;
  bool backward_;
  bool selects_;
  PoolLoop loop_;
  std::int64_t bytes_;
  std::int64_t planes_;
  // Images of one channel are planes in either layout.
  bool staged_;
  StridedCopy::MatrixCopy transpose_;
  // The axis that is cut into bands, and the positions in one slice of it.
  std::size_t split_ = 0;
  std::int64_t input_slice_ = 1;
  std::int64_t output_slice_ = 1;
  std::int64_t most_taps_ = 1;
  // Whether each input is in exactly one window.
  bool partitions_ = true;
  // The planes that make a band's channels.
  std::int64_t group_ = 1;
  // How many earlier outputs have windows that reach into a band.
  std::int64_t halo_ = 0;
  std::int64_t band_outputs_ = 1;
  std::int64_t bands_ = 1;
  std::size_t offset_bytes_ = 0;
  std::size_t input_bytes_ = 0;
  std::size_t output_bytes_ = 0;
  Blocks blocks_{0, 0};
};

}  // namespace

Kernel pool_in_bands(const Pooling& pooling, PoolPass pass, PoolLoop loop) {
  return BandedPool(pooling, pass, loop).kernel();
}

}  // namespace dodiff::kernels
