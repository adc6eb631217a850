#include "kernels/conv/winograd_loops.hpp"

#include <cmath>
#include <limits>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/winograd_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

using V = Vector<float>;

// Along one axis the points are 0, a, -a, b, -b and infinity. These a and b amplify rounding errors less than half as
// much as the usual 1 and 2, and their powers are exact in float32.
constexpr double kA = 0.6875;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;

HWY_INLINE V times(double factor, V x) { return hn::Mul(splat(static_cast<float>(factor)), x); }
HWY_INLINE V plus_times(V sum, double factor, V x) { return hn::MulAdd(splat(static_cast<float>(factor)), x, sum); }
HWY_INLINE V minus_times(V sum, double factor, V x) { return hn::NegMulAdd(splat(static_cast<float>(factor)), x, sum); }

// Six sources, or the three or four coefficients of a polynomial, to the points.
template <int kSide>
HWY_INLINE void to_points(const V (&x)[kSide], V (&points)[6]) {
  const auto pair = [&](int first, double point, V even, V odd) HWY_ATTR {
    points[first] = plus_times(even, point, odd);
    points[first + 1] = minus_times(even, point, odd);
  };
  if constexpr (kSide == 6) {
    points[0] = plus_times(minus_times(x[4], kA2 + kB2, x[2]), kA2 * kB2, x[0]);
    pair(1, kA, minus_times(x[4], kB2, x[2]), minus_times(x[3], kB2, x[1]));
    pair(3, kB, minus_times(x[4], kA2, x[2]), minus_times(x[3], kA2, x[1]));
    points[5] = plus_times(minus_times(x[5], kA2 + kB2, x[3]), kA2 * kB2, x[1]);
  } else {
    points[0] = x[0];
    pair(1, kA, plus_times(x[0], kA2, x[2]), kSide == 4 ? plus_times(x[1], kA2, x[kSide - 1]) : x[1]);
    pair(3, kB, plus_times(x[0], kB2, x[2]), kSide == 4 ? plus_times(x[1], kB2, x[kSide - 1]) : x[1]);
    points[5] = x[kSide - 1];
  }
}

// The denominators of Lagrange's interpolation are applied here, where there are the fewest values.
template <int kSide>
HWY_INLINE void from_points(const V (&points)[6], V (&y)[kSide]) {
  constexpr double kAtA = 1 / (2 * kA2 * (kA2 - kB2));
  constexpr double kAtB = 1 / (2 * kB2 * (kB2 - kA2));
  const V even_a = hn::Add(points[1], points[2]);
  const V odd_a = hn::Sub(points[1], points[2]);
  const V even_b = hn::Add(points[3], points[4]);
  const V odd_b = hn::Sub(points[3], points[4]);
  y[0] = plus_times(plus_times(times(kAtB, even_b), kAtA, even_a), 1 / (kA2 * kB2), points[0]);
  y[1] = plus_times(times(kB * kAtB, odd_b), kA * kAtA, odd_a);
  if constexpr (kSide == 4) {
    y[2] = plus_times(times(kB2 * kAtB, even_b), kA2 * kAtA, even_a);
    y[3] = plus_times(plus_times(points[5], kB * kB2 * kAtB, odd_b), kA * kA2 * kAtA, odd_a);
  } else {
    y[2] = plus_times(plus_times(points[5], kB2 * kAtB, even_b), kA2 * kAtA, even_a);
  }
}

// The scalar fallback stays small.
#undef DODIFF_UNROLL_LINES
#if HWY_TARGET == HWY_SCALAR
#define DODIFF_UNROLL_LINES DODIFF_UNROLL(1)
#else
#define DODIFF_UNROLL_LINES DODIFF_UNROLL(6)
#endif

template <int kSide>
HWY_FLATTEN void forward(const float* const* square, float* points, std::int64_t stride, std::int64_t count) {
  for (std::int64_t channel = 0; channel < count; channel += kLanes<float>) {
    V rows[kSide][6];
    DODIFF_UNROLL_LINES
    for (int i = 0; i < kSide; ++i) {
      V row[kSide];
      DODIFF_UNROLL(6)
      for (int j = 0; j < kSide; ++j) row[j] = load(square[i * kSide + j] + channel);
      to_points<kSide>(row, rows[i]);
    }
    float* target = points + channel;
    DODIFF_UNROLL_LINES
    for (int j = 0; j < 6; ++j) {
      V column[kSide];
      V transformed[6];
      DODIFF_UNROLL(6)
      for (int i = 0; i < kSide; ++i) column[i] = rows[i][j];
      to_points<kSide>(column, transformed);
      DODIFF_UNROLL(6)
      for (int i = 0; i < 6; ++i, target += stride) store(transformed[i], target);
    }
  }
}

template <int kSide>
HWY_FLATTEN void backward(const float* points, std::int64_t stride, float* const* square, std::int64_t count) {
  for (std::int64_t channel = 0; channel < count; channel += kLanes<float>) {
    V columns[6][kSide];
    const float* source = points + channel;
    DODIFF_UNROLL_LINES
    for (int j = 0; j < 6; ++j) {
      V column[6];
      DODIFF_UNROLL(6)
      for (int i = 0; i < 6; ++i, source += stride) column[i] = load(source);
      from_points<kSide>(column, columns[j]);
    }
    DODIFF_UNROLL_LINES
    for (int i = 0; i < kSide; ++i) {
      V row[6];
      V results[kSide];
      DODIFF_UNROLL(6)
      for (int j = 0; j < 6; ++j) row[j] = columns[j][i];
      from_points<kSide>(row, results);
      DODIFF_UNROLL(6)
      for (int j = 0; j < kSide; ++j) store(results[j], square[i * kSide + j] + channel);
    }
  }
}

Magnitudes measure(const float* elements, std::int64_t count) {
  V largest = hn::Zero(Tag<float>());
  V sums = largest;
  std::int64_t i = 0;
  for (; i + 2 * kLanes<float> <= count; i += 2 * kLanes<float>) {
    const V first = hn::Abs(load(elements + i));
    const V second = hn::Abs(load(elements + i + kLanes<float>));
    largest = hn::Max(largest, hn::Max(first, second));
    sums = hn::Add(sums, hn::Add(first, second));
  }
  if (i < count) {
    largest = hn::Max(largest, hn::Abs(load(elements + i)));
    sums = hn::Add(sums, hn::Abs(load(elements + i)));
  }
  const auto sum = sum_of_lanes<float>(sums);
  return {
      std::isfinite(sum) ? hn::GetLane(hn::MaxOfLanes(Tag<float>(), largest)) : std::numeric_limits<float>::infinity(),
      sum};
}

constexpr WinogradLoops kLoops{forward<6>, forward<3>, backward<4>, forward<4>, backward<3>, measure};

const WinogradLoops* loops_in_use() { return &kLoops; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(loops_in_use);

const WinogradLoops& winograd_loops() { return *HWY_DYNAMIC_DISPATCH(loops_in_use)(); }

}  // namespace dodiff::kernels
#endif
