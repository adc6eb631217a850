// Longer and longer steps until a minimum is bracketed, and then cubic interpolation within the bracket.
#include "solvers/minimize/line_search.hpp"

#include <algorithm>
#include <cmath>

namespace dodiff::solvers {
namespace {

constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;
constexpr int kMaxEvaluations = 40;

// The minimum of the cubic through both points, kept between the bounds; their middle if it has none.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double one_bound, double other_bound) {
  const auto [low, high] = std::minmax(one_bound, other_bound);
  const double bend = a.slope + b.slope - 3 * (a.value - b.value) / (a.step - b.step);
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), b.step - a.step);
  const double step = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isfinite(step) ? std::clamp(step, low, high) : (low + high) / 2;
}

}  // namespace

std::optional<LinePoint> search_line(const std::function<LinePoint(double step)>& function, const LinePoint& start,
                                     double first_step) {
  // `best` is the lowest point so far. Once there is a `beyond`, a minimum lies between the two.
  LinePoint best = start;
  std::optional<LinePoint> beyond;
  double step = first_step;
  for (int evaluation = 0; evaluation < kMaxEvaluations; ++evaluation) {
    const LinePoint trial = function(step);
    const LinePoint earlier = best;
    const bool is_finite = std::isfinite(trial.value) && std::isfinite(trial.slope);
    if (!is_finite || trial.value > start.value + kDecrease * step * start.slope || trial.value >= best.value) {
      beyond = trial;
    } else if (std::abs(trial.slope) <= -kCurvature * start.slope) {
      return trial;
    } else {
      if (trial.slope * (trial.step - best.step) >= 0) beyond = best;
      best = trial;
    }
    if (!beyond) {
      step = cubic_minimum(earlier, best, 2 * step, 10 * step);
      continue;
    }
    const double width = beyond->step - best.step;
    // Within a bracket this narrow, the values differ only by their rounding.
    if (std::abs(width * start.slope) <= 1e-16 * std::abs(start.value)) break;
    step = is_finite ? cubic_minimum(best, *beyond, best.step + 0.1 * width, beyond->step - 0.1 * width)
                     : best.step + 0.1 * width;
  }
  return best.step > 0 ? std::optional(function(best.step)) : std::nullopt;
}

}  // namespace dodiff::solvers
