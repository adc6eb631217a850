#include "solvers/minimize/quasi_newton.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "solvers/minimize/line_search.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff {
namespace solvers {

QuasiNewton::QuasiNewton(const LBFGS& settings, FlatFunction function, std::vector<double> point)
    : settings_(settings), function_(std::move(function)), point_(std::move(point)) {
  check_count("history", settings.history);
  check_setting("tolerance", settings.tolerance);
}

double QuasiNewton::evaluate(const Vector& point, Vector& gradient) {
  ++evaluations_;
  gradient.resize(point.size());
  return value_or_nan([&] { return function_(point, gradient); });
}

bool QuasiNewton::iterate() {
  if (gradient_.empty()) {
    Vector gradient(point_.size());
    ++evaluations_;
    loss_ = function_(point_, gradient);
    if (!std::isfinite(loss_)) fail(ErrorKind::numerical, "the loss is not finite at the start: it is {}", loss_);
    if (!std::isfinite(dot(gradient, gradient))) fail(ErrorKind::numerical, "the gradient is not finite at the start");
    gradient_ = std::move(gradient);
  }
  if (has_converged()) return false;
  if (search()) return true;
  if (!pairs_.empty()) {
    pairs_.clear();
    if (search()) return true;
  }
  const auto counted = [this](std::span<const double> point, std::span<double> gradient) {
    ++evaluations_;
    return function_(point, gradient);
  };
  rests_at_minimum_ = is_at_minimum(counted, point_, loss_, gradient_);
  return false;
}

bool QuasiNewton::has_converged() const {
  const auto is_flat = [&](double slope) { return std::abs(slope) <= settings_.tolerance; };
  return rests_at_minimum_ || (gradient_.size() == point_.size() && std::ranges::all_of(gradient_, is_flat));
}

// The two-loop recursion.
Vector QuasiNewton::direction() const {
  Vector result(gradient_.size());
  add_scaled(result, -1, gradient_);
  if (pairs_.empty()) return result;
  Vector weights(pairs_.size());
  for (std::size_t index = pairs_.size(); index-- > 0;) {
    weights[index] = dot(pairs_[index].step, result) / pairs_[index].curvature;
    add_scaled(result, -weights[index], pairs_[index].change);
  }
  const double scale = pairs_.back().curvature / dot(pairs_.back().change, pairs_.back().change);
  for (double& element : result) element *= scale;
  for (std::size_t index = 0; index < pairs_.size(); ++index) {
    const Pair& pair = pairs_[index];
    add_scaled(result, weights[index] - dot(pair.change, result) / pair.curvature, pair.step);
  }
  return result;
}

bool QuasiNewton::search() {
  Vector way = direction();
  const LinePoint start{.value = loss_, .slope = dot(gradient_, way)};
  if (!(start.slope < 0)) return false;
  Vector point;
  Vector gradient;
  const auto along = [&](double step) -> LinePoint {
    point = point_;
    add_scaled(point, step, way);
    const double value = evaluate(point, gradient);
    return {.step = step, .value = value, .slope = dot(gradient, way)};
  };
  const std::optional<LinePoint> found =
      search_line(along, start, pairs_.empty() ? std::min(1.0, 1 / std::sqrt(-start.slope)) : 1);
  if (!found || !(found->value < loss_)) return false;

  for (double& element : way) element *= found->step;
  Vector change = gradient;
  add_scaled(change, -1, gradient_);
  remember(std::move(way), std::move(change));
  point_ = std::move(point);
  gradient_ = std::move(gradient);
  loss_ = found->value;
  return true;
}

void QuasiNewton::remember(Vector step, Vector change) {
  const double curvature = dot(step, change);
  // Only a positive curvature keeps later directions going downhill.
  if (!(curvature > 0)) return;
  pairs_.push_back({.step = std::move(step), .change = std::move(change), .curvature = curvature});
  if (std::ssize(pairs_) > settings_.history) pairs_.pop_front();
}

// The rows are the point, the gradient, and each pair's step and change.
NamedTensors QuasiNewton::state() const {
  Vector rows = point_;
  rows.insert(rows.end(), gradient_.begin(), gradient_.end());
  for (const Pair& pair : pairs_) {
    rows.insert(rows.end(), pair.step.begin(), pair.step.end());
    rows.insert(rows.end(), pair.change.begin(), pair.change.end());
  }
  const std::int64_t count = gradient_.empty() ? 1 : 2 + 2 * std::ssize(pairs_);
  return {{"lbfgs/vectors", Tensor({count, std::ssize(point_)}, rows)}, {"lbfgs/loss", Tensor::scalar(loss_)}};
}

void QuasiNewton::restore(const NamedTensors& state) {
  if (!state.contains("lbfgs/vectors") || !state.contains("lbfgs/loss")) fail("it has no L-BFGS state");
  const Tensor& rows = state.at("lbfgs/vectors");
  if (rows.rank() != 2 || rows.shape()[0] < 1 || rows.shape()[1] != std::ssize(point_)) {
    fail("its L-BFGS state is {}, but the parameters have {} elements", rows.type(), point_.size());
  }
  const auto row = [&](std::int64_t index) { return rows.rows(index, index + 1).to_vector<double>(); };
  point_ = row(0);
  gradient_ = rows.shape()[0] > 1 ? row(1) : Vector();
  loss_ = state.at("lbfgs/loss").item<double>();
  rests_at_minimum_ = false;
  pairs_.clear();
  for (std::int64_t index = 2; index + 1 < rows.shape()[0]; index += 2) remember(row(index), row(index + 1));
}

}  // namespace solvers

LBFGSResult LBFGS::minimize(const FlatFunction& function, std::vector<double>& point) const {
  check_count("iterations", iterations);
  solvers::QuasiNewton solver(*this, function, point);
  std::int64_t done = 0;
  for (; done < iterations && solver.iterate(); ++done) point = solver.point();
  return {.loss = solver.loss(),
          .iterations = done,
          .evaluations = solver.evaluations(),
          .converged = solver.has_converged()};
}

LBFGSResult LBFGS::minimize(const Objective& objective) const {
  LBFGSResult result;
  const auto search = [&](std::vector<double>& point) { result = minimize(FlatFunction(objective), point); };
  const auto loss = [&](const std::vector<double>& point) {
    std::vector<double> gradient(point.size());
    return objective(point, gradient);
  };
  if (const auto rounded = solvers::search_and_store(objective.parameters(), search, loss)) {
    result.loss = rounded->loss;
    result.evaluations += 2;
    result.converged = result.converged && rounded->is_kept;
  }
  return result;
}

LBFGSResult LBFGS::minimize(const Variable& loss, const Feeds& feeds, const Variables& parameters) const {
  return minimize(Objective(loss, feeds, parameters));
}

}  // namespace dodiff
