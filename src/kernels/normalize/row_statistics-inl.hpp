// The means and deviations of rows, which layer norm and group norm share.
#if defined(DODIFF_KERNELS_ROW_STATISTICS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_ROW_STATISTICS_INL
#undef DODIFF_KERNELS_ROW_STATISTICS_INL
#else
#define DODIFF_KERNELS_ROW_STATISTICS_INL
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/common/lines-inl.hpp"
#include "kernels/normalize/normalized_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// A row's mean is kept as its first element and the rest, so that a large common part cancels exactly. With `kZoomed`,
// all but `inverse_deviation` describe the row times `zoom`, a power of two that keeps the squares in range.
template <class T, bool kZoomed>
struct Statistics {
  Vector<T> zoom;
  Vector<T> first;
  Vector<T> rest;
  Vector<T> inverse_zoomed_deviation;
  Vector<T> inverse_deviation;

  HWY_INLINE Vector<T> shifted(Vector<T> x) const { return kZoomed ? hn::MulSub(x, zoom, first) : x - first; }
  HWY_INLINE Vector<T> centered(Vector<T> x) const { return shifted(x) - rest; }
  HWY_INLINE Vector<T> normalized(Vector<T> x) const { return centered(x) * inverse_zoomed_deviation; }

  HWY_INLINE void measure_mean(const Row<T>& row, const T* x, T factor, bool is_centered) {
    zoom = splat(factor);
    first = rest = splat<T>(0);
    if (!is_centered) return;
    first = splat(x[0] * factor);
    rest = row.sum([&](auto at) HWY_ATTR { return shifted(at.read(x)); }) * splat(1 / static_cast<T>(row.length));
  }

  // Returns whether the squares stayed in range.
  HWY_INLINE bool measure_deviation(const Row<T>& row, const T* x, T epsilon) {
    using Limits = std::numeric_limits<T>;
    const Vector<T> squares = row.sum([&](auto at) HWY_ATTR {
      const Vector<T> distance = centered(at.read(x));
      return distance * distance;
    });
    const Vector<T> padded = hn::MulAdd(squares, splat(1 / static_cast<T>(row.length)), splat(epsilon));
    inverse_zoomed_deviation = splat<T>(1) / hn::Sqrt(padded);
    inverse_deviation = kZoomed ? inverse_zoomed_deviation * zoom : inverse_zoomed_deviation;
    return hn::GetLane(padded) >= Limits::min() / Limits::epsilon() && hn::GetLane(padded) <= Limits::max();
  }
};

// Measures a row again, zoomed so that its spread is about 1. One that is not finite keeps its NaN statistics.
template <class T>
HWY_NOINLINE void measure_zoomed(const LayerNorm& problem, const T* x, Statistics<T, true>* statistics) {
  using Limits = std::numeric_limits<T>;
  const Row<T> row{problem.columns};
  T spread = 0;
  for (std::int64_t i = 0; i < row.length; ++i) {
    if (!std::isfinite(x[i])) return;
    spread = std::max(spread, std::abs(problem.is_centered ? x[i] - x[0] : x[i]));
  }
  const double root = std::sqrt(problem.epsilon);
  if (spread == 0) {
    statistics->inverse_deviation = statistics->inverse_zoomed_deviation = splat(static_cast<T>(1 / root));
    return;
  }
  const int exponent = std::ilogb(std::max<double>(spread, root));
  const T zoom = std::ldexp(T{1}, -std::clamp(exponent, Limits::min_exponent, -Limits::min_exponent));
  statistics->measure_mean(row, x, zoom, problem.is_centered);
  statistics->measure_deviation(row, x, static_cast<T>((root * zoom) * (root * zoom)));
}

// Returns false if a row needs a zoom and may not have one. The caller then does its work again with `kZoomed`.
template <class T, bool kZoomed>
HWY_INLINE bool measure(const LayerNorm& problem, const T* x, std::int64_t rows, Statistics<T, kZoomed>* statistics) {
  const Row<T> row{problem.columns};
  for (std::int64_t r = 0; r < rows; ++r) statistics[r].measure_mean(row, x + r * row.length, 1, problem.is_centered);
  bool all_in_range = true;
  for (std::int64_t r = 0; r < rows; ++r) {
    const T* values = x + r * row.length;
    const bool in_range = statistics[r].measure_deviation(row, values, static_cast<T>(problem.epsilon));
    if constexpr (kZoomed) {
      if (!in_range) measure_zoomed(problem, values, statistics + r);
    }
    all_in_range = all_in_range && in_range;
  }
  return kZoomed || all_in_range;
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
