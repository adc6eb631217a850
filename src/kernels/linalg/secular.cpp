#include "kernels/linalg/secular.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linalg/secular.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

using Reals = Vector<double>;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// The d of pole a less that of pole b, with no cancellation.
HWY_INLINE Reals distance(bool squared, Reals a, Reals b) { return squared ? (a - b) * (a + b) : a - b; }

// A root, or a guess at one.
struct Point {
  bool squared;
  double origin;
  double offset;

  // How far the poles lie above it. The lanes past the last pole have the numerator 0, and get 1.
  HWY_INLINE Reals divisor(Reals poles, Reals numerators) const {
    return hn::IfThenElse(numerators == splat(0.0), splat(1.0),
                          distance(squared, poles, splat(origin)) - splat(offset));
  }
};

HWY_INLINE Point root_of(const Secular& equation, std::int64_t root) {
  return {equation.squared, equation.origins[root], equation.offsets[root]};
}

struct Sums {
  double value;
  double slope;
};

// Of the terms [begin, end).
HWY_FLATTEN HWY_NOINLINE Sums sums_at(const Secular& equation, const Point& point, std::int64_t begin,
                                      std::int64_t end) {
  Reals value = splat(0.0);
  Reals slope = value;
  Row<double>{end - begin}.each([&](auto at) HWY_ATTR {
    const Reals weights = at.read(equation.weights + begin);
    const Reals inverse = splat(1.0) / point.divisor(at.read(equation.poles + begin), weights);
    const Reals term = weights * inverse;
    value = value + term;
    slope = hn::MulAdd(term, inverse, slope);
  });
  return {sum_of_lanes<double>(value), sum_of_lanes<double>(slope)};
}

// The positive root, below a positive gap, of c - own / x + other / (gap - x), where c gives it `value` at x = t.
double root_of_model(double value, double t, double gap, double own, double other) {
  const double rest = value + own / t;
  const double pull = other / (gap - t);
  const double b = gap * rest + own - pull * t;
  const double sum = b + std::copysign(std::sqrt((b - 2 * own) * (b - 2 * own) + 4 * own * other), b);
  return (sum > 0) == (gap > 0) ? 2 * own * gap / sum : sum / (2 * (rest - pull));
}

// Each step solves a model with two poles that matches the value and the slope. The slope of the poles behind the
// origin goes to the other pole (the fixed weight method) or to the origin (Li's middle way), and a slow step changes
// which. Bisection takes over any step that leaves the bracket, and every second one after the first few.
void find_root(const Secular& equation, std::int64_t root) {
  constexpr int kTrustedSteps = 12;
  constexpr int kMostSteps = 200;
  const std::int64_t size = equation.size;
  const double* poles = equation.poles;
  const double* weights = equation.weights;
  if (size == 1) {
    equation.origins[0] = poles[0];
    equation.offsets[0] = weights[0];
    return;
  }
  const bool last = root == size - 1;
  std::int64_t origin = root;
  std::int64_t other = last ? root - 1 : root + 1;
  const double gap = (poles[other] - poles[origin]) * (equation.squared ? poles[other] + poles[origin] : 1);

  // The root lies at a distance t from the origin, in the direction `sign`. The function times `sign` rises with t.
  double t = last ? 0 : gap / 2;
  for (std::int64_t j = 0; last && j < size; ++j) t += weights[j];
  double value = 1 + sums_at(equation, {equation.squared, poles[origin], t}, 0, size).value;
  const double sign = last || value >= 0 ? 1 : -1;
  if (sign < 0) std::swap(origin, other);
  double low = 0;
  double high = 1.5 * t;
  t = root_of_model(sign * value, t, gap, weights[origin], weights[other]);

  bool fixed_weight = true;
  for (int step = 0; step < kMostSteps; ++step) {
    const bool is_inside = t > low && t < high;
    if (!is_inside || (step >= kTrustedSteps && step % 2 == 0)) t = std::sqrt(std::max(low, kEpsilon * high) * high);
    const Point point{equation.squared, poles[origin], sign * t};
    const Sums below = sums_at(equation, point, 0, origin);
    const Sums above = sums_at(equation, point, origin + 1, size);
    const double own = weights[origin] / t;
    const double previous = std::exchange(value, sign * (1 + below.value + above.value) - own);
    if (std::abs(value) <= 2 * kEpsilon * (1 + above.value - below.value + own)) break;
    (value < 0 ? low : high) = t;
    if (step > 0 && value * previous > 0 && std::abs(value) > 0.1 * std::abs(previous)) fixed_weight = !fixed_weight;
    const auto [behind, ahead] =
        other > origin ? std::pair(below.slope, above.slope) : std::pair(above.slope, below.slope);
    const double next = root_of_model(value, t, gap, weights[origin] + (fixed_weight ? 0 : behind * t * t),
                                      (gap - t) * (gap - t) * (fixed_weight ? ahead + behind : ahead));
    if (std::abs(next - t) <= 2 * kEpsilon * t || high - low <= 2 * kEpsilon * t) break;
    t = next;
  }
  equation.origins[root] = poles[origin];
  equation.offsets[root] = sign * t;
}

// Loewner's formula. The roots and the poles interlace, so no partial product overflows.
HWY_FLATTEN void fit_terms(const Secular& equation, const SecularTerms& terms) {
  Row<double>{terms.count}.each([&](auto at) HWY_ATTR {
    const Reals poles = at.read(terms.poles);
    Reals product = splat(1.0);
    for (std::int64_t i = 0; i < equation.size; ++i) {
      const Reals to_root = splat(equation.offsets[i]) - distance(equation.squared, poles, splat(equation.origins[i]));
      const Reals to_pole = distance(equation.squared, splat(equation.poles[i]), poles);
      product = product * (to_root / hn::IfThenElse(to_pole == splat(0.0), splat(1.0), to_pole));
    }
    at.write(with_sign_of<double>(hn::Sqrt(magnitude<double>(product)), at.read(terms.z)), terms.z);
  });
}

HWY_FLATTEN void write_vector(const Secular& equation, std::int64_t root, const SecularTerms& terms, bool left,
                              double* vector) {
  const Point point = root_of(equation, root);
  const Row<double> row{terms.count};
  const Reals zero = splat(0.0);
  Reals squares = zero;
  row.each([&](auto at) HWY_ATTR {
    const Reals poles = at.read(terms.poles);
    const Reals z = at.read(terms.z);
    Reals x = z / point.divisor(poles, z);
    if (left) x = hn::IfThenZeroElse(z == zero, hn::IfThenElse(poles == zero, splat(-1.0), poles * x));
    squares = hn::MulAdd(x, x, squares);
    at.write(x, vector);
  });
  const Reals factor = splat(1 / std::sqrt(sum_of_lanes<double>(squares)));
  row.each([&](auto at) HWY_ATTR { at.write(at.read(vector) * factor, vector); });
}

HWY_FLATTEN void project(const Secular& equation, std::int64_t root, const SecularTerms& terms, const double* first_row,
                         const double* second_row, double& first, double& second) {
  const Point point = root_of(equation, root);
  Reals squares = splat(0.0);
  Reals firsts = squares;
  Reals seconds = squares;
  Row<double>{terms.count}.each([&](auto at) HWY_ATTR {
    const Reals z = at.read(terms.z);
    const Reals x = z / point.divisor(at.read(terms.poles), z);
    squares = hn::MulAdd(x, x, squares);
    firsts = hn::MulAdd(x, at.read(first_row), firsts);
    seconds = hn::MulAdd(x, at.read(second_row), seconds);
  });
  const double length = std::sqrt(sum_of_lanes<double>(squares));
  first = sum_of_lanes<double>(firsts) / length;
  second = sum_of_lanes<double>(seconds) / length;
}

SecularLoops loops() { return {find_root, fit_terms, write_vector, project}; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(loops);

SecularLoops secular_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace dodiff::kernels
#endif
