// The code of docs/guides/solvers.md. It fails unless each result matches its closed form.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <vector>

namespace dd = dodiff;

namespace {

bool is_near(const dd::Variable& actual, const dd::Variable& expected, double tolerance) {
  const auto error = dd::compile({}, {max(abs(actual - expected))})()[0].item<double>();
  std::cout << actual.name() << " is off by " << error << '\n';
  return error <= tolerance;
}

// Finds the rate of a logistic growth from measurements of it.
bool fit_growth() {
  const dd::Graph g;
  const auto rate = g.parameter("rate", dd::Tensor::scalar(0.5));
  const auto start = g.constant(dd::Tensor::scalar(0.1));
  const auto times = g.constant(dd::Tensor({4}, std::vector{0.0, 1.0, 2.0, 4.0}));
  const auto growth = [&](const dd::Variable& /*t*/, const dd::Variable& y) { return rate * y * (1 - y); };
  const auto population = dd::solve_ode(growth, start, times);  // one row for each time

  const auto measured = g.placeholder("measured", dd::float64, {4});
  const dd::Tensor data = dd::eval(1 / (1 + 9 * exp(-1.3 * times)));
  const dd::LeastSquaresResult fit = dd::LevenbergMarquardt{}.minimize(population - measured, {{measured, data}});
  if (!fit.converged) std::cerr << "stopped at a loss of " << fit.loss << '\n';
  std::cout << "the rate is " << rate.value() << " after " << fit.iterations << " iterations\n";
  return fit.converged && std::abs(rate.value().item<double>() - 1.3) < 1e-6;
}

bool swing() {
  const dd::Graph g;
  const auto one = g.constant(dd::Tensor::scalar(1.0));
  const auto spring = [](const dd::Variable& /*t*/, const dd::Variables& y) { return dd::Variables{y[1], -y[0]}; };
  const dd::Variables path = dd::solve_ode(spring, {one, 0 * one}, {0, 10}, {.relative_tolerance = 1e-10});
  const auto last_position = select(path[0], 0, -1);
  return is_near(last_position.named("position"), cos(10 * one), 1e-8);
}

// Solves Kepler's equation.
bool orbit() {
  const dd::Graph g;
  const auto mean_anomaly = g.constant(dd::Tensor({3}, std::vector{0.5, 1.0, 3.0}));
  const auto eccentricity = g.parameter("eccentricity", dd::Tensor::scalar(0.6));
  const auto kepler = [&](const dd::Variable& e) { return e - eccentricity * sin(e) - mean_anomaly; };
  const auto by_newton = dd::find_root(kepler, mean_anomaly);
  const auto anomaly = dd::find_root_between(kepler, mean_anomaly - 1, mean_anomaly + 1);
  const auto slope = dd::grad(anomaly, eccentricity);
  return is_near(anomaly.named("anomaly"), by_newton, 1e-14) &&
         is_near(slope.named("slope"), sum(sin(anomaly) / (1 - eccentricity * cos(anomaly))), 1e-13);
}

bool skip_failures() {
  const dd::Graph g;
  const auto areas = g.constant(dd::Tensor({3}, std::vector{4.0, -1.0, 9.0}));
  const auto side = [](const dd::Variables& area) {
    const auto root = dd::try_find_root([&](const auto& x) { return x * x - area[0]; }, ones_like(area[0]));
    return dd::Variables{where(root.converged, root.value, 0), root.status};
  };
  const dd::Variables sides = dd::vmap(side, {areas});  // 2, 0 and 3, and the three statuses
  return is_near(sides[0].named("side"), sqrt(relu(areas)), 1e-14);
}

}  // namespace

int main() { return fit_growth() && swing() && orbit() && skip_failures() ? 0 : 1; }
