#include "solvers/minimize/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "dodiff/compiler.h"
#include "dodiff/error.hpp"
#include "solvers/minimize/flat_problem.hpp"

namespace dodiff::solvers {

// Independent partial sums let the loop be vectorised, in an order that does not depend on the machine.
double dot(std::span<const double> a, std::span<const double> b) {
  std::array<double, 8> sums{};
  std::size_t at = 0;
  for (; at + sums.size() <= a.size(); at += sums.size()) {
    DODIFF_UNROLL(8)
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

double value_or_nan(const std::function<double()>& compute) {
  try {
    return compute();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::numerical) throw;
    return std::numeric_limits<double>::quiet_NaN();
  }
}

// At a minimum the gradient is small, and turns round within a short distance.
bool is_at_minimum(const FlatFunction& function, const Vector& point, double loss, const Vector& gradient) {
  constexpr double kSmall = 5e-3;  // the cube root of float32's epsilon
  double reach = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < point.size(); ++i) {
    const double size = std::max(1.0, std::abs(point[i]));
    if (std::abs(gradient[i]) * size > kSmall * std::max(1.0, std::abs(loss))) return false;
    if (gradient[i] != 0) reach = std::min(reach, size / std::abs(gradient[i]));
  }
  Vector further(point.size());
  // The shorter steps are for a minimum near the edge of the domain.
  for (const double fraction : {kSmall, 1e-6, 1e-10}) {
    Vector trial = point;
    add_scaled(trial, -fraction * reach, gradient);
    if (std::isfinite(value_or_nan([&] { return function(trial, further); }))) return dot(further, gradient) <= 0;
  }
  return false;
}

std::optional<Rounded> search_and_store(const Variables& parameters, const std::function<void(Vector& point)>& search,
                                        const std::function<double(const Vector& point)>& loss) {
  const Vector start = flat_values(parameters);
  Vector point = start;
  try {
    search(point);
  } catch (...) {
    set_flat_values(parameters, point);
    throw;
  }
  set_flat_values(parameters, point);
  if (std::ranges::none_of(parameters, is_half, &Variable::dtype)) return std::nullopt;

  const double before = value_or_nan([&] { return loss(start); });
  const double after = value_or_nan([&] { return loss(flat_values(parameters)); });
  if (std::isfinite(after) && !(after > before)) return Rounded{.loss = after, .is_kept = true};
  set_flat_values(parameters, start);
  return Rounded{.loss = before, .is_kept = false};
}

}  // namespace dodiff::solvers
