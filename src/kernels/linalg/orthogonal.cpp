#include "kernels/linalg/orthogonal.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linalg/orthogonal.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

// Squares of smaller numbers may underflow.
constexpr double kTiny = 1e-140;
// Two or three are usual.
constexpr std::int64_t kMostStepsAValue = 60;

// The rotation that takes (x, y) to (length, 0).
struct Rotation {
  HWY_INLINE Rotation(double x, double y) : length(std::sqrt(x * x + y * y)) {
    if (HWY_UNLIKELY(length < kTiny)) length = std::hypot(x, y);
    if (length == 0) return;
    c = x / length;
    s = y / length;
  }

  HWY_INLINE void turn(double& x, double& y) const {
    const double before = x;
    x = c * before + s * y;
    y = c * y - s * before;
  }

  // The loop is inline, since a call would put memory into the steps' chain of latency.
  HWY_INLINE void turn(const View& basis, std::int64_t i, std::int64_t j) const {
    double* x = basis.column(i);
    double* y = basis.column(j);
    const Vector<double> cosine = splat(c);
    const Vector<double> sine = splat(s);
    for (std::int64_t row = 0, rows = basis.rows; row < rows; row += kLanes<double>) {
      const Vector<double> first = load(x + row);
      const Vector<double> second = load(y + row);
      store(hn::MulAdd(cosine, first, sine * second), x + row);
      store(hn::MulSub(cosine, second, sine * first), y + row);
    }
  }

  double length;
  double c = 1;
  double s = 0;
};

// Wilkinson's shift: the eigenvalue of [[a, b], [b, d]] that is nearer to d, for a b that is not negligible, so that
// its square does not underflow.
double shift_of(double a, double b, double d) {
  const double half = (a - d) / 2;
  return d - b * (b / (half + std::copysign(std::sqrt(half * half + b * b), half)));
}

// Calls `step(low, high)` on the last stretch of the band with nothing negligible beside its diagonal, until none is
// left.
template <class Step>
bool iterate(const Band& band, double negligible, const Step& step) {
  const auto joins = [&](std::int64_t i) {
    if (splits_after(band, i, negligible)) band.beside[i] = 0;
    return band.beside[i] != 0;
  };
  std::int64_t high = band.size - 1;
  for (std::int64_t steps = 0; steps < kMostStepsAValue * band.size; ++steps) {
    while (high > 0 && !joins(high - 1)) --high;
    if (high == 0) return true;
    std::int64_t low = high - 1;
    while (low > 0 && joins(low - 1)) --low;
    step(low, high);
  }
  return false;
}

bool diagonalize_symmetric(const Band& band, const View& basis) {
  double* d = band.diagonal;
  double* e = band.beside;
  return iterate(band, kNegligibleIfSymmetric, [&](std::int64_t low, std::int64_t high) HWY_ATTR {
    double x = d[low] - shift_of(d[high - 1], e[high - 1], d[high]);
    double bulge = e[low];
    for (std::int64_t k = low; k < high; ++k) {
      const Rotation rotation(x, bulge);
      if (k > low) e[k - 1] = rotation.length;
      const double mixed = rotation.s * (d[k + 1] - d[k]) + 2 * rotation.c * e[k];
      d[k] += rotation.s * mixed;
      d[k + 1] -= rotation.s * mixed;
      x = e[k] = rotation.c * mixed - e[k];
      if (k + 1 < high) {
        bulge = rotation.s * e[k + 1];
        e[k + 1] *= rotation.c;
      }
      rotation.turn(basis, k, k + 1);
    }
  });
}

// Clears what lies beside a zero on the diagonal, at `zero`, by chasing it along its row or, from the last, its column.
void split_at_zero(const Band& band, std::int64_t low, std::int64_t zero, std::int64_t high, const View& basis) {
  const std::int64_t step = zero < high ? 1 : -1;
  const std::int64_t end = zero < high ? high : low;
  const auto onward = [&](std::int64_t i) -> double& { return band.beside[std::min(i, i + step)]; };
  double bulge = onward(zero);
  band.diagonal[zero] = onward(zero) = 0;
  for (std::int64_t j = zero + step; j != end + step; j += step) {
    const Rotation rotation(band.diagonal[j], bulge);
    band.diagonal[j] = rotation.length;
    bulge = 0;
    if (j != end) rotation.turn(onward(j), bulge);
    rotation.turn(basis, j, zero);
  }
}

// Golub and Kahan's step, which is a QR step on the band's transpose times itself.
bool diagonalize_upper(const Band& band, const View& left, const View& right) {
  if (band.wide) split_at_zero(band, 0, band.size, band.size, right);
  double* d = band.diagonal;
  double* e = band.beside;
  return iterate(band, kNegligibleIfUpper, [&](std::int64_t low, std::int64_t high) HWY_ATTR {
    for (std::int64_t i = low; i <= high; ++i) {
      if (std::abs(d[i]) <= kNegligibleIfUpper) {
        split_at_zero(band, low, i, high, i < high ? left : right);
        return;
      }
    }
    const auto column_square = [&](std::int64_t i) { return d[i] * d[i] + (i > low ? e[i - 1] * e[i - 1] : 0); };
    double x = column_square(low) - shift_of(column_square(high - 1), d[high - 1] * e[high - 1], column_square(high));
    double bulge = d[low] * e[low];
    for (std::int64_t k = low; k < high; ++k) {
      const Rotation of_columns(x, bulge);
      if (k > low) e[k - 1] = of_columns.length;
      bulge = 0;
      of_columns.turn(d[k], e[k]);
      of_columns.turn(bulge, d[k + 1]);
      of_columns.turn(right, k, k + 1);
      const Rotation of_rows(d[k], bulge);
      d[k] = of_rows.length;
      bulge = 0;
      of_rows.turn(e[k], d[k + 1]);
      if (k + 1 < high) of_rows.turn(bulge, e[k + 1]);
      of_rows.turn(left, k, k + 1);
      x = e[k];
    }
  });
}

OrthogonalLoops loops() { return {diagonalize_symmetric, diagonalize_upper}; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(loops);

OrthogonalLoops orthogonal_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace dodiff::kernels
#endif
