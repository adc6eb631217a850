#include "kernels/normalize/batch_norm_loops.hpp"

#include <algorithm>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize/batch_norm_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Calls `visit(place, first, end)` for each vector of channels of each strip of rows, whose elements are [first, end).
// A strip is tall enough to repay loading the factors, and short enough that memory is read nearly in order.
template <class T, class Visit>
HWY_INLINE void for_each_strip(const ChannelRows<T>& part, const Visit& visit) {
  constexpr std::int64_t kStripRows = 8;
  for (std::int64_t row = 0; row < part.rows; row += kStripRows) {
    const std::int64_t end = std::min(row + kStripRows, part.rows) * part.channels;
    Row<T>{part.channels}.each([&](auto at) HWY_ATTR { visit(at, row * part.channels, end); });
  }
}

// Asks for the elements that a loop will read a little later.
template <class T>
HWY_INLINE void look_ahead(const T* elements) {
  constexpr std::uintptr_t kBytesAhead = 4096;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the tensor
  DODIFF_PREFETCH(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(elements) + kBytesAhead));
}

// The forward map of one vector of channels.
template <class T>
struct Normalizer {
  template <class Place>
  HWY_INLINE Normalizer(const ChannelRows<T>& part, Place at)
      : zoom(at.read(part.factors + kZoom * part.channels)),
        center(at.read(part.factors + kCenter * part.channels)),
        slope(at.read(part.factors + kSlope * part.channels)),
        shift(at.read(part.factors + kShift * part.channels)),
        low(splat(RectifierBounds<T>(part.rectifier).low)),
        high(splat(RectifierBounds<T>(part.rectifier).high)),
        rectifies(part.rectifier != Rectifier::none) {}

  HWY_INLINE Vector<T> centered(Vector<T> x) const { return hn::MulSub(x, zoom, center); }
  HWY_INLINE Vector<T> result(Vector<T> t) const {
    return at_most<T>(at_least<T>(hn::MulAdd(t, slope, shift), low), high);
  }
  // The gradient before the rectifier.
  HWY_INLINE Vector<T> passed(Vector<T> t, Vector<T> gradient) const {
    if (!rectifies) return gradient;
    const Vector<T> y = hn::MulAdd(t, slope, shift);
    return hn::IfThenElseZero(hn::AndNot(y >= high, y > low), gradient);
  }

  Vector<T> zoom;
  Vector<T> center;
  Vector<T> slope;
  Vector<T> shift;
  Vector<T> low;
  Vector<T> high;
  bool rectifies;
};

// Distances are taken from the mean of the first rows, so that little cancels even if those are not typical.
template <class T>
HWY_FLATTEN void moments(const ChannelRows<T>& given, T* result) {
  constexpr std::int64_t kPivotRows = 16;
  const ChannelRows<T> part = given;
  const std::int64_t channels = part.channels;
  const std::int64_t first_rows = std::min(kPivotRows, part.rows);
  Row<T>{channels}.each([&](auto at) HWY_ATTR {
    const Vector<T> first = at.read(part.x);
    Vector<T> sum = splat<T>(0);
    for (std::int64_t row = 1; row < first_rows; ++row) sum = sum + (at.read(part.x + row * channels) - first);
    at.write(hn::MulAdd(sum, splat(1 / static_cast<T>(first_rows)), first), result);
  });
  std::fill_n(result + channels, 2 * channels, T{});
  for_each_strip(part, [&](auto at, std::int64_t first, std::int64_t end) HWY_ATTR {
    const Vector<T> pivot = at.read(result);
    Vector<T> sum = splat<T>(0);
    Vector<T> squares = sum;
    for (std::int64_t i = first; i < end; i += channels) {
      look_ahead(part.x + i + at.offset);
      const Vector<T> distance = at.read(part.x + i) - pivot;
      sum = sum + distance;
      squares = hn::MulAdd(distance, distance, squares);
    }
    at.write(at.read(result + channels) + sum, result + channels);
    at.write(at.read(result + 2 * channels) + squares, result + 2 * channels);
  });
}

template <class T>
HWY_FLATTEN void normalize(const ChannelRows<T>& given, T* result) {
  const ChannelRows<T> part = given;
  for_each_strip(part, [&](auto at, std::int64_t first, std::int64_t end) HWY_ATTR {
    const Normalizer<T> own(part, at);
    for (std::int64_t i = first; i < end; i += part.channels) {
      look_ahead(part.x + i + at.offset);
      look_ahead(result + i + at.offset);
      at.write(own.result(own.centered(at.read(part.x + i))), result + i);
    }
  });
}

// Products go through `chain`, so that a zero gradient gives zero even in a channel that holds a NaN.
template <class T>
HWY_FLATTEN void gradient_sums(const ChannelRows<T>& given, T* result) {
  const ChannelRows<T> part = given;
  std::fill_n(result, kGradientSumRows * part.channels, T{});
  for_each_strip(part, [&](auto at, std::int64_t first, std::int64_t end) HWY_ATTR {
    const Normalizer<T> own(part, at);
    Vector<T> sum = splat<T>(0);
    Vector<T> products = sum;
    for (std::int64_t i = first; i < end; i += part.channels) {
      look_ahead(part.x + i + at.offset);
      look_ahead(part.gradient + i + at.offset);
      const Vector<T> t = own.centered(at.read(part.x + i));
      const Vector<T> gradient = own.passed(t, at.read(part.gradient + i));
      sum = sum + gradient;
      products = products + vector_chain<T>(gradient, t);
    }
    at.write(at.read(result) + sum, result);
    at.write(at.read(result + part.channels) + products, result + part.channels);
  });
}

template <class T>
HWY_FLATTEN void normalize_bp(const ChannelRows<T>& given, T* result) {
  const ChannelRows<T> part = given;
  for_each_strip(part, [&](auto at, std::int64_t first, std::int64_t end) HWY_ATTR {
    const Normalizer<T> own(part, at);
    const Vector<T> trend = at.read(part.backward_factors + kTrend * part.channels);
    const Vector<T> level = at.read(part.backward_factors + kLevel * part.channels);
    const Vector<T> gain = at.read(part.backward_factors + kGain * part.channels);
    for (std::int64_t i = first; i < end; i += part.channels) {
      look_ahead(part.x + i + at.offset);
      look_ahead(part.gradient + i + at.offset);
      const Vector<T> t = own.centered(at.read(part.x + i));
      const Vector<T> rest = own.passed(t, at.read(part.gradient + i)) - (vector_chain<T>(t, trend) + level);
      at.write(vector_chain<T>(rest, gain), result + i);
    }
  });
}

template <class T>
constexpr BatchNormLoops<T> kLoops{moments<T>, normalize<T>, gradient_sums<T>, normalize_bp<T>};

const BatchNormLoops<float>* float_loops() { return &kLoops<float>; }
const BatchNormLoops<double>* double_loops() { return &kLoops<double>; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

const BatchNormLoops<float>& batch_norm_loops(float /*type*/) { return *HWY_DYNAMIC_DISPATCH(float_loops)(); }

const BatchNormLoops<double>& batch_norm_loops(double /*type*/) { return *HWY_DYNAMIC_DISPATCH(double_loops)(); }

}  // namespace dodiff::kernels
#endif
