#include "train/optimizers/quasi_newton.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "train/checks.hpp"
#include "train/optimizers/line_search.hpp"

namespace dodiff {
namespace train {
namespace {

// Independent partial sums let the loop be vectorised, in an order that does not depend on the machine.
double dot(std::span<const double> a, std::span<const double> b) {
  std::array<double, 8> sums{};
  std::size_t at = 0;
  for (; at + sums.size() <= a.size(); at += sums.size()) {
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  double total = 0;
  for (; at < a.size(); ++at) total += a[at] * b[at];
  for (const double sum : sums) total += sum;
  return total;
}

void add_scaled(std::span<double> target, double factor, std::span<const double> x) {
#pragma omp simd
  for (std::size_t at = 0; at < target.size(); ++at) target[at] += factor * x[at];
}

// NaN where the loss has no value, as where a factorisation fails.
double loss_or_nan(const FlatFunction& function, const std::vector<double>& point, std::vector<double>& gradient) {
  gradient.resize(point.size());
  try {
    return function(point, gradient);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::numerical) throw;
    return std::numeric_limits<double>::quiet_NaN();
  }
}

}  // namespace

QuasiNewton::QuasiNewton(const LBFGS& settings, FlatFunction function, std::vector<double> point)
    : settings_(settings), function_(std::move(function)), point_(std::move(point)) {
  check_count("history", settings.history);
  check_setting("tolerance", settings.tolerance);
}

double QuasiNewton::evaluate(const Vector& point, Vector& gradient) {
  ++evaluations_;
  return loss_or_nan(function_, point, gradient);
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
  rests_at_minimum_ = is_at_minimum();
  return false;
}

bool QuasiNewton::has_converged() const {
  const auto is_flat = [&](double slope) { return std::abs(slope) <= settings_.tolerance; };
  return rests_at_minimum_ || (gradient_.size() == point_.size() && std::ranges::all_of(gradient_, is_flat));
}

// No step lowers the loss. That also happens at the edge of its domain, at a kink, under a wrong gradient, and where a
// large constant rounds its changes away. At a minimum the gradient is small, and turns round within a short distance.
bool QuasiNewton::is_at_minimum() {
  constexpr double kSmall = 5e-3;  // the cube root of float32's epsilon
  double reach = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < point_.size(); ++i) {
    const double size = std::max(1.0, std::abs(point_[i]));
    if (std::abs(gradient_[i]) * size > kSmall * std::max(1.0, std::abs(loss_))) return false;
    if (gradient_[i] != 0) reach = std::min(reach, size / std::abs(gradient_[i]));
  }
  Vector gradient;
  // The shorter steps are for a minimum near the edge of the domain.
  for (const double fraction : {kSmall, 1e-6, 1e-10}) {
    Vector point = point_;
    add_scaled(point, -fraction * reach, gradient_);
    if (std::isfinite(evaluate(point, gradient))) return dot(gradient, gradient_) <= 0;
  }
  return false;
}

// The two-loop recursion.
QuasiNewton::Vector QuasiNewton::direction() const {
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

}  // namespace train

LBFGSResult LBFGS::minimize(const FlatFunction& function, std::vector<double>& point) const {
  train::check_count("iterations", iterations);
  train::QuasiNewton solver(*this, function, point);
  std::int64_t done = 0;
  for (; done < iterations && solver.iterate(); ++done) point = solver.point();
  return {.loss = solver.loss(),
          .iterations = done,
          .evaluations = solver.evaluations(),
          .converged = solver.has_converged()};
}

LBFGSResult LBFGS::minimize(const Objective& objective) const {
  const std::vector<double> start = objective.point();
  std::vector<double> point = start;
  LBFGSResult result;
  try {
    result = minimize(FlatFunction(objective), point);
  } catch (...) {
    objective.set_point(point);
    throw;
  }
  objective.set_point(point);
  if (std::ranges::none_of(objective.parameters(), is_half, &Variable::dtype)) return result;

  // The search ran in float32, and the parameters have rounded its answer.
  std::vector<double> gradient;
  const double at_start = train::loss_or_nan(objective, start, gradient);
  result.loss = train::loss_or_nan(objective, objective.point(), gradient);
  result.evaluations += 2;
  if (!std::isfinite(result.loss) || result.loss > at_start) {
    objective.set_point(start);
    result.loss = at_start;
    result.converged = false;
  }
  return result;
}

LBFGSResult LBFGS::minimize(const Variable& loss, const Feeds& feeds, const Variables& parameters) const {
  return minimize(Objective(loss, feeds, parameters));
}

}  // namespace dodiff
