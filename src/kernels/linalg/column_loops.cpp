#include "kernels/linalg/column_loops.hpp"

#include <algorithm>
#include <array>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linalg/column_loops.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/reals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kStep = kLanes<double>;
static_assert(kRowGroup % kStep == 0);

// Columns are taken four at a time, which share each load of a vector and hide the latency of each other's sums.
constexpr std::int64_t kWidth = 4;

// One vector for each of the four columns.
struct Four {
  Vector<double> a;
  Vector<double> b;
  Vector<double> c;
  Vector<double> d;

  static HWY_INLINE Four zeros() { return {splat(0.0), splat(0.0), splat(0.0), splat(0.0)}; }
  HWY_INLINE void add(const Four& values, Vector<double> factor) {
    a = hn::MulAdd(values.a, factor, a);
    b = hn::MulAdd(values.b, factor, b);
    c = hn::MulAdd(values.c, factor, c);
    d = hn::MulAdd(values.d, factor, d);
  }
  // Adds the four, each times its factor, to the vector at `target`.
  HWY_INLINE void add_to(double* target, const Four& factors) const {
    const Vector<double> half = hn::MulAdd(b, factors.b, hn::MulAdd(a, factors.a, load(target)));
    store(hn::MulAdd(d, factors.d, hn::MulAdd(c, factors.c, half)), target);
  }
  HWY_INLINE std::array<double, kWidth> sums() const {
    return {sum_of_lanes<double>(a), sum_of_lanes<double>(b), sum_of_lanes<double>(c), sum_of_lanes<double>(d)};
  }
};

// Four columns from `first` on. Past the matrix's end, its last column is repeated, and has the factor 0.
struct Strip {
  HWY_INLINE Strip(const View& matrix, std::int64_t first)
      : count(std::min(kWidth, matrix.columns - first)),
        a(matrix.column(first)),
        b(count > 1 ? a + matrix.stride : a),
        c(count > 2 ? b + matrix.stride : b),
        d(count > 3 ? c + matrix.stride : c) {}

  HWY_INLINE Four read(std::int64_t row) const { return {load(a + row), load(b + row), load(c + row), load(d + row)}; }
  HWY_INLINE Four factors(const double* x) const {
    return {splat(x[0]), splat(count > 1 ? x[1] : 0), splat(count > 2 ? x[2] : 0), splat(count > 3 ? x[3] : 0)};
  }
  HWY_INLINE Four products(const double* x, std::int64_t begin, std::int64_t end) const {
    Four sums = Four::zeros();
    for (std::int64_t i = begin; i < end; i += kStep) sums.add(read(i), load(x + i));
    return sums;
  }
  // Calls `visit(j, sum)` with the sum of each real column's lanes.
  template <class Visit>
  HWY_INLINE void each_sum(const Four& vectors, const Visit& visit) const {
    const std::array<double, kWidth> sums = vectors.sums();
    DODIFF_UNROLL(4)
    for (std::int64_t j = 0; j < kWidth; ++j) {
      if (j < count) visit(j, sums[j]);
    }
  }

  std::int64_t count;
  double* a;
  double* b;
  double* c;
  double* d;
};

double largest(const View& a) {
  Vector<double> most = splat(0.0);
  Vector<double> zero_if_finite = most;
  for (std::int64_t j = 0; j < a.columns; ++j) {
    for (std::int64_t i = 0; i < a.rows; i += kStep) {
      const Vector<double> x = load(&a(i, j));
      most = hn::Max(most, magnitude<double>(x));
      zero_if_finite = zero_if_finite + x * splat(0.0);
    }
  }
  return hn::GetLane(hn::MaxOfLanes(Tag<double>(), most)) + sum_of_lanes<double>(zero_if_finite);
}

void scale(const View& matrix, double factor) {
  const View a = matrix;
  for (std::int64_t j = 0; j < a.columns; ++j) {
    for (std::int64_t i = 0; i < a.rows; i += kStep) store(load(&a(i, j)) * splat(factor), &a(i, j));
  }
}

double dot(const double* x, const double* y, std::int64_t rows) {
  Vector<double> even = splat(0.0);
  Vector<double> odd = even;
  std::int64_t i = 0;
  for (; i + kStep < rows; i += 2 * kStep) {
    even = hn::MulAdd(load(x + i), load(y + i), even);
    odd = hn::MulAdd(load(x + i + kStep), load(y + i + kStep), odd);
  }
  if (i < rows) even = hn::MulAdd(load(x + i), load(y + i), even);
  return sum_of_lanes<double>(even + odd);
}

void dots(const View& a, const double* x, double* y) {
  for (std::int64_t first = 0; first < a.columns; first += kWidth) {
    const Strip strip(a, first);
    strip.each_sum(strip.products(x, 0, a.rows), [&](std::int64_t j, double sum) { y[first + j] = sum; });
  }
}

void add_product(const View& a, const double* x, double* y) {
  const std::int64_t rows = a.rows;
  for (std::int64_t first = 0; first < a.columns; first += kWidth) {
    const Strip strip(a, first);
    const Four factors = strip.factors(x + first);
    for (std::int64_t i = 0; i < rows; i += kStep) strip.read(i).add_to(y + i, factors);
  }
}

void reflect(const View& a, const double* v, double scale) {
  const std::int64_t rows = a.rows;
  for (std::int64_t first = 0; first < a.columns; first += kWidth) {
    const Strip strip(a, first);
    const std::array<double, kWidth> sums = strip.products(v, 0, rows).sums();
    const Four factors{splat(-scale * sums[0]), splat(-scale * sums[1]), splat(-scale * sums[2]),
                       splat(-scale * sums[3])};
    for (std::int64_t i = 0; i < rows; i += kStep) {
      // All four are read before any is written, since a column may be repeated.
      Four values = strip.read(i);
      values.add(factors, load(v + i));
      store(values.a, strip.a + i);
      store(values.b, strip.b + i);
      store(values.c, strip.c + i);
      store(values.d, strip.d + i);
    }
  }
}

void add_symmetric_product(const View& a, std::int64_t begin, std::int64_t end, const double* x, double* y) {
  const std::int64_t rows = a.rows;
  for (std::int64_t first = begin; first < end; first += kWidth) {
    const Strip strip(a, first);
    const Four factors = strip.factors(x + first);
    const std::int64_t below = group_start(first) + kRowGroup;
    Four sums = strip.products(x, below - kRowGroup, below);
    for (std::int64_t i = below; i < rows; i += kStep) {
      const Four values = strip.read(i);
      sums.add(values, load(x + i));
      values.add_to(y + i, factors);
    }
    strip.each_sum(sums, [&](std::int64_t j, double sum) { y[first + j] += sum; });
  }
}

// Each strip is added to x from the L1 cache while the next one arrives.
void reflect_and_multiply(const View& a, const LeftReflection& reflection, double* x) {
  if (a.columns == 0) return;
  const std::int64_t rows = a.rows;
  const LeftReflection left = reflection;
  Strip strip(a, 0);
  Four sums = strip.products(left.u, 0, rows);
  for (std::int64_t first = 0;; first += kWidth) {
    strip.each_sum(sums, [&](std::int64_t j, double sum) {
      left.y[first + j] = -left.scale * (left.y[first + j] + sum);
      left.r[first + j] = (left.r[first + j] + a(left.row, first + j)) + left.y[first + j];
    });
    const Four factors = strip.factors(left.r + first);
    if (first + kWidth >= a.columns) {
      for (std::int64_t i = 0; i < rows; i += kStep) strip.read(i).add_to(x + i, factors);
      return;
    }
    const Strip next(a, first + kWidth);
    sums = Four::zeros();
    for (std::int64_t i = 0; i < rows; i += kStep) {
      sums.add(next.read(i), load(left.u + i));
      strip.read(i).add_to(x + i, factors);
    }
    strip = next;
  }
}

ColumnLoops loops() {
  return {largest, scale, dot, dots, add_product, reflect, add_symmetric_product, reflect_and_multiply};
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(loops);

ColumnLoops column_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace dodiff::kernels
#endif
