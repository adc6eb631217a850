#include "kernels/conv/depthwise_loops.hpp"

#include <algorithm>
#include <initializer_list>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/depthwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/reals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Where masks cost nothing, every loop takes any number of channels.
constexpr bool kFreeMasks = HWY_TARGET == HWY_AVX3;

// One vector of channels. With kGrouped, groups have several channels, and each lane can pick one of its group's.
template <class T, bool kMasked, bool kGrouped>
struct Channels {
  std::int64_t first;
  std::int64_t lanes;

  HWY_INLINE Vector<T> read(const T* position) const {
    return kMasked ? load_first(position + first, lanes) : load(position + first);
  }
  HWY_INLINE void write(Vector<T> value, T* position) const {
    kMasked ? store_first(value, position + first, lanes) : store(value, position + first);
  }

  // A function that gives each lane the channel `member` of its group.
  HWY_INLINE auto picker([[maybe_unused]] std::int64_t group_channels, [[maybe_unused]] std::int64_t member) const {
    if constexpr (kGrouped) {
      const Tag<std::int32_t> tag;
      const auto starts = hn::And(hn::Iota(tag, 0), hn::Set(tag, static_cast<std::int32_t>(-group_channels)));
      const auto indices =
          hn::IndicesFromVec(Tag<T>(), hn::Add(starts, hn::Set(tag, static_cast<std::int32_t>(member))));
      return [indices](Vector<T> value) HWY_ATTR { return hn::TableLookupLanes(value, indices); };
    } else {
      return [](Vector<T> value) HWY_ATTR { return value; };
    }
  }
};

HWY_INLINE void prefetch(std::array<Upcoming, 2>& upcoming) {
  constexpr std::uintptr_t kLineBytes = 64;
  DODIFF_UNROLL(2)
  for (Upcoming& memory : upcoming) {
    for (std::int64_t line = 0; line < memory.lines; ++line, memory.address += kLineBytes)
      DODIFF_PREFETCH_TO_L2(reinterpret_cast<const void*>(memory.address));  // NOLINT(performance-no-int-to-ptr)
  }
}

template <class T, int kTaps, int kStep, bool kMasked, bool kGrouped>
struct Strips {
  static constexpr int kSpan = (kStripResults - 1) * kStep + kTaps;
  using Part = Channels<T, kMasked, kGrouped>;

  // Each position is loaded once, and added to every result that reads it.
  template <class Pick>
  static HWY_INLINE void add_line(Vector<T> (&sums)[kStripResults], const Part& part, const Pick& pick,
                                  const T* const* sources, const T* weights, std::int64_t tap_stride) {
    Vector<T> factors[kTaps];
    DODIFF_UNROLL(8)
    for (int tap = 0; tap < kTaps; ++tap) factors[tap] = load(weights + tap * tap_stride);
    DODIFF_UNROLL(32)
    for (int position = 0; position < kSpan; ++position) {
      const Vector<T> value = pick(part.read(sources[position]));
      DODIFF_UNROLL(8)
      for (int i = 0; i < kStripResults; ++i) {
        if (const int tap = position - i * kStep; tap >= 0 && tap < kTaps)
          sums[i] = hn::MulAdd(value, factors[tap], sums[i]);
      }
    }
  }

  static HWY_INLINE void add_row(Vector<T> (&sums)[kStripResults], const DepthwiseStrip<T>& strip, const Part& part,
                                 const T* const* sources, const T* weights) {
    const std::int64_t members = kGrouped ? strip.group_channels : 1;
    const std::int64_t tap_stride = members * strip.width;
    for (std::int64_t member = 0; member < members; ++member) {
      const auto pick = part.picker(members, member);
      for (std::int64_t line = 0; line < strip.lines; ++line) {
        add_line(sums, part, pick, sources + line * kSpan,
                 weights + line * kTaps * tap_stride + member * strip.width + part.first, tap_stride);
      }
    }
  }

  static HWY_FLATTEN void convolve(const DepthwiseStrip<T>& given, const T* weights, const T* bias, Rectifier rectifier,
                                   T* results) {
    DepthwiseStrip<T> strip = given;
    const RectifierBounds<T> bounds(rectifier);
    for (std::int64_t first = 0; first < strip.channels; first += kLanes<T>) {
      const Part part{first, std::min(kLanes<T>, strip.channels - first)};
      const Vector<T> start = bias != nullptr ? part.read(bias) : hn::Zero(Tag<T>());
      for (std::int64_t row = 0; row < strip.rows; ++row) {
        prefetch(strip.upcoming);
        Vector<T> sums[kStripResults];
        DODIFF_UNROLL(8)
        for (Vector<T>& sum : sums) sum = start;
        add_row(sums, strip, part, strip.sources + row * strip.line_step * kSpan, weights);
        if (rectifier != Rectifier::none) {
          DODIFF_UNROLL(8)
          for (Vector<T>& sum : sums) sum = at_most<T>(at_least<T>(sum, splat(bounds.low)), splat(bounds.high));
        }
        T* result = results + row * strip.row_stride;
        DODIFF_UNROLL(8)
        for (int i = 0; i < kStripResults; ++i, result += strip.result_stride) {
          part.write(sums[i], result);
          if (i + 1 == strip.results) break;
        }
      }
    }
  }

  // Results that are not there are skipped, since a zero gradient would turn an infinite source into NaN.
  template <class Pick>
  static HWY_INLINE void add_line_gradient(const Vector<T> (&gradients)[kStripResults], std::int64_t results,
                                           const Part& part, const Pick& pick, const T* const* sources, T* totals,
                                           std::int64_t tap_stride) {
    Vector<T> sums[kTaps];
    Vector<T> values[kSpan];
    DODIFF_UNROLL(8)
    for (Vector<T>& sum : sums) sum = hn::Zero(Tag<T>());
    DODIFF_UNROLL(8)
    for (int i = 0; i < kStripResults; ++i) {
      if (i >= results) break;
      DODIFF_UNROLL(8)
      for (int tap = 0; tap < kTaps; ++tap) {
        const int position = i * kStep + tap;
        if (i == 0 || tap + kStep >= kTaps) values[position] = pick(part.read(sources[position]));
        sums[tap] = hn::MulAdd(values[position], gradients[i], sums[tap]);
      }
    }
    DODIFF_UNROLL(8)
    for (int tap = 0; tap < kTaps; ++tap)
      store(hn::Add(sums[tap], load(totals + tap * tap_stride)), totals + tap * tap_stride);
  }

  static HWY_FLATTEN void add_gradient(const DepthwiseStrip<T>& given, const T* gradients, T* sums) {
    DepthwiseStrip<T> strip = given;
    const std::int64_t members = kGrouped ? strip.group_channels : 1;
    const std::int64_t tap_stride = members * strip.width;
    for (std::int64_t first = 0; first < strip.channels; first += kLanes<T>) {
      const Part part{first, std::min(kLanes<T>, strip.channels - first)};
      for (std::int64_t row = 0; row < strip.rows; ++row) {
        prefetch(strip.upcoming);
        Vector<T> own[kStripResults];
        DODIFF_UNROLL(8)
        for (int i = 0; i < kStripResults; ++i)
          own[i] = part.read(gradients + row * strip.row_stride + (i < strip.results ? i : 0) * strip.result_stride);
        for (std::int64_t member = 0; member < members; ++member) {
          const auto pick = part.picker(members, member);
          for (std::int64_t line = 0; line < strip.lines; ++line) {
            add_line_gradient(own, strip.results, part, pick, strip.sources + (row * strip.line_step + line) * kSpan,
                              sums + line * kTaps * tap_stride + member * strip.width + first, tap_stride);
          }
        }
      }
    }
  }
};

template <class T, int kTaps, int kStep, bool kGrouped = false, bool kMasked = kFreeMasks>
constexpr DepthwiseLoops<T> kLoops{kTaps, kStep, Strips<T, kTaps, kStep, kMasked, kGrouped>::convolve,
                                   Strips<T, kTaps, kStep, kMasked, kGrouped>::add_gradient};

// The first of the choices is for one tap.
[[maybe_unused]] DepthwiseLoops<float> best_of(std::initializer_list<DepthwiseLoops<float>> choices,
                                               const DepthwiseShape& shape) {
  for (const DepthwiseLoops<float>& loops : choices) {
    if (shape.dilation == 1 && loops.taps == shape.taps && loops.step == shape.step) return loops;
  }
  return *choices.begin();
}

DepthwiseLoops<float> float_loops([[maybe_unused]] const DepthwiseShape& shape) {
#if HWY_TARGET == HWY_SCALAR
  return kLoops<float, 1, 1>;
#else
  const bool fits = kFreeMasks || shape.channels % kLanes<float> == 0;
  if (shape.group_channels > 1) {
    return fits ? best_of({kLoops<float, 1, 1, true>, kLoops<float, 3, 1, true>, kLoops<float, 3, 2, true>}, shape)
                : kLoops<float, 1, 1, true, true>;
  }
  if (!fits) return kLoops<float, 1, 1, false, true>;
  return best_of({kLoops<float, 1, 1>, kLoops<float, 2, 1>, kLoops<float, 3, 1>, kLoops<float, 3, 2>,
                  kLoops<float, 5, 1>, kLoops<float, 5, 2>, kLoops<float, 7, 1>},
                 shape);
#endif
}

DepthwiseLoops<double> double_loops() { return kLoops<double, 1, 1, false, true>; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

DepthwiseLoops<float> depthwise_loops(float /*type*/, const DepthwiseShape& shape) {
  return HWY_DYNAMIC_DISPATCH(float_loops)(shape);
}

DepthwiseLoops<double> depthwise_loops(double /*type*/, const DepthwiseShape& /*shape*/) {
  return HWY_DYNAMIC_DISPATCH(double_loops)();
}

}  // namespace dodiff::kernels
#endif
