#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "dodiff/least_squares.hpp"
#include "solvers/minimize/residuals.hpp"
#include "solvers/support/checks.hpp"

// Moré's form of the method, in which the damping is whatever keeps the scaled step inside a trust region. One singular
// value decomposition of the scaled Jacobian gives the step for any damping, without squaring the condition number.
namespace dodiff {
namespace solvers {
namespace {

// A step along the right singular vectors, in units of the residuals' norm.
struct DampedStep {
  Vector coordinates;
  double length = 0;
  // The fraction of the loss that the linear model expects it to remove.
  double expected_gain = 0;
};

DampedStep damped_step(const ScaledSvd& svd, double damping) {
  DampedStep step{.coordinates = svd.components};
  for (std::size_t i = 0; i < svd.values.size(); ++i) {
    const double share = svd.values[i] * svd.values[i] / ((svd.values[i] * svd.values[i]) + damping);
    step.coordinates[i] *= -share / svd.values[i];
    step.expected_gain += svd.components[i] * svd.components[i] * share * (2 - share);
  }
  step.length = std::sqrt(dot(step.coordinates, step.coordinates));
  return step;
}

// The Gauss-Newton step, or the damped one whose length is about `radius`. The reciprocal of the length is concave and
// nearly linear in the damping, so Newton's method on it converges from below in a few rounds.
DampedStep step_within(const ScaledSvd& svd, double radius) {
  double damping = 0;
  DampedStep step = damped_step(svd, damping);
  for (int round = 0; round < 100 && step.length > 1.1 * radius; ++round) {
    double rate = 0;
    for (std::size_t i = 0; i < svd.values.size(); ++i) {
      const double part = step.coordinates[i] / step.length;
      rate += part * part / ((svd.values[i] * svd.values[i]) + damping);
    }
    damping += ((step.length / radius) - 1) / rate;
    step = damped_step(svd, damping);
  }
  return step;
}

bool is_finite_model(const LinearModel& model) {
  return std::isfinite(model.norm) &&
         std::ranges::all_of(model.column_norms, [](double x) { return std::isfinite(x); });
}

class TrustRegion {
 public:
  // `point` always holds the best point so far.
  TrustRegion(const Residuals& residuals, Vector& point)
      : residuals_(residuals), point_(point), model_(residuals.model_at(point)), scales_(point.size()) {
    if (!std::isfinite(model_.norm)) fail(ErrorKind::numerical, "the residuals are not finite at the start");
    if (model_.norm == 0 && !is_finite_model(model_)) return;
    if (!is_finite_model(model_)) fail(ErrorKind::numerical, "the Jacobian is not finite at the start");
    decompose();
    radius_ = std::max(model_.norm, weighted_size(scales_));
  }

  LeastSquaresResult run(const LevenbergMarquardt& settings) {
    LeastSquaresResult result;
    for (;; ++result.iterations) {
      if (model_.norm == 0 || removable() <= settings.tolerance) {
        result.ending = LeastSquaresEnding::tolerance;
        break;
      }
      if (result.iterations == settings.iterations) break;
      if (!advance()) {
        result.ending = rests_at_minimum() ? LeastSquaresEnding::rounding : LeastSquaresEnding::stalled;
        break;
      }
    }
    result.loss = model_.norm * model_.norm;
    result.evaluations = evaluations_;
    result.rank = std::ssize(svd_.values);
    return result;
  }

 private:
  // An unknown's scale is the largest norm that its column has had, which keeps it from running away when its effect
  // fades. The scale does follow a column that fades a long way, which would otherwise look like a loss of rank.
  void decompose() {
    const double epsilon = residuals_.epsilon();
    for (std::size_t j = 0; j < scales_.size(); ++j) {
      const double norm = model_.column_norms[j];
      if (norm > 0) scales_[j] = std::clamp(scales_[j], norm, norm / std::cbrt(epsilon));
    }
    divisors_ = scales_;
    std::ranges::replace(divisors_, 0.0, 1.0);
    svd_ = residuals_.decompose(model_, divisors_);
    const auto rows = static_cast<double>(model_.direction.element_count());
    const double noise = svd_.values.front() * 8 * std::max(epsilon, epsilon_of(float64) * std::sqrt(rows));
    std::erase_if(svd_.values, [&](double value) { return value <= noise; });
    svd_.components.resize(svd_.values.size());
  }

  double weighted_size(const Vector& weights) const {
    double size = 0;
    for (std::size_t j = 0; j < point_.size(); ++j) size = std::hypot(size, weights[j] * point_[j]);
    return size;
  }

  // The fraction of the residuals' norm that lies in the range of the Jacobian.
  double removable() const { return std::sqrt(dot(svd_.components, svd_.components)); }

  // Whether rounding would hide the gain from removing this fraction of the residuals.
  bool is_lost_in_rounding(double fraction) const {
    const double noise = residuals_.epsilon() * (1 + (weighted_size(model_.column_norms) / model_.norm));
    return fraction * fraction <= 16 * noise;
  }

  Vector point_after(const DampedStep& step) const {
    const std::size_t size = point_.size();
    Vector change(size);
    for (std::size_t i = 0; i < step.coordinates.size(); ++i) {
      add_scaled(change, step.coordinates[i] * model_.norm, std::span(svd_.axes).subspan(i * size, size));
    }
    Vector point = point_;
    for (std::size_t j = 0; j < size; ++j) {
      if (model_.column_norms[j] > 0) point[j] += change[j] / divisors_[j];
    }
    return point;
  }

  // Moves to a point with a lower loss, or returns false if there is none.
  bool advance() {
    while (true) {
      const DampedStep step = step_within(svd_, radius_ / model_.norm);
      const Vector point = point_after(step);
      if (point == point_ || !(step.expected_gain > epsilon_of(float64))) return false;
      ++evaluations_;
      const double kept = value_or_nan([&] { return residuals_.norm_at(point); }) / model_.norm;
      const double quality = (1 - kept) * (1 + kept) / step.expected_gain;
      const double length = step.length * model_.norm;
      if (quality > 1e-4 && move_to(point)) {
        if (quality < 0.25) radius_ = length / 2;
        if (quality > 0.75) radius_ = std::max(radius_, 2 * length);
        return true;
      }
      if (is_lost_in_rounding(removable())) return false;
      radius_ = length / (kept < 10 ? 3 : 10);
    }
  }

  // Returns false if the Jacobian there is needed and not finite.
  bool move_to(const Vector& point) {
    LinearModel model;
    const double norm = value_or_nan([&] { return (model = residuals_.model_at(point)).norm; });
    const bool is_usable = std::isfinite(norm) && is_finite_model(model);
    if (!is_usable && norm != 0) return false;
    point_ = point;
    model_ = std::move(model);
    if (is_usable) decompose();
    return true;
  }

  // Decides whether a point that no step improves is a minimum.
  bool rests_at_minimum() {
    bool is_flat = true;
    for (std::size_t j = 0; j < point_.size(); ++j) {
      is_flat = is_flat && (model_.slopes[j] == 0 || is_lost_in_rounding(model_.slopes[j] / model_.column_norms[j]));
    }
    if (is_flat) return true;
    // A column may vanish at a minimum, and keep its angle to the residuals. The loss is in units of its value here.
    const auto loss = [&](const LinearModel& model, std::span<double> gradient) {
      const double ratio = model.norm / model_.norm;
      for (std::size_t j = 0; j < gradient.size(); ++j) gradient[j] = 2 * ratio * model.slopes[j] / model_.norm;
      return ratio * ratio;
    };
    const auto nearby = [&](std::span<const double> point, std::span<double> gradient) {
      ++evaluations_;
      return loss(residuals_.model_at({point.begin(), point.end()}), gradient);
    };
    Vector gradient(point_.size());
    const double here = loss(model_, gradient);
    return is_at_minimum(nearby, point_, here, gradient);
  }

  const Residuals& residuals_;
  Vector& point_;
  LinearModel model_;
  Vector scales_;
  // The scales, with 1 for an unknown that has had no effect so far.
  Vector divisors_;
  // Without the singular values that are only rounding.
  ScaledSvd svd_;
  double radius_ = 0;
  std::int64_t evaluations_ = 1;
};

}  // namespace
}  // namespace solvers

LeastSquaresResult LevenbergMarquardt::minimize(const Variables& residuals, const Feeds& feeds,
                                                const Variables& parameters) const {
  check_count("iterations", iterations);
  check_setting("tolerance", tolerance);
  const solvers::Residuals problem(residuals, feeds, parameters, compile);
  LeastSquaresResult result;
  const std::optional<solvers::Rounded> rounded = solvers::search_and_store(
      problem.parameters(), [&](solvers::Vector& point) { result = solvers::TrustRegion(problem, point).run(*this); },
      [&](const solvers::Vector& point) { return std::pow(problem.norm_at(point), 2); });
  if (rounded) {
    result.loss = rounded->loss;
    result.evaluations += 2;
    if (!rounded->is_kept) result.ending = LeastSquaresEnding::stalled;
  }
  result.converged = result.ending == LeastSquaresEnding::tolerance || result.ending == LeastSquaresEnding::rounding;
  return result;
}

LeastSquaresResult LevenbergMarquardt::minimize(std::initializer_list<Variable> residuals, const Feeds& feeds,
                                                const Variables& parameters) const {
  return minimize(Variables(residuals), feeds, parameters);
}

LeastSquaresResult LevenbergMarquardt::minimize(const Variable& residuals, const Feeds& feeds,
                                                const Variables& parameters) const {
  return minimize(Variables{residuals}, feeds, parameters);
}

}  // namespace dodiff
