// A physics-informed network for Burgers' equation, u_t + u u_x = viscosity u_xx, with u(x, 0) = -sin(pi x) and
// u(-1, t) = u(1, t) = 0. It is trained on the equation alone, by Adam and then L-BFGS, and fails unless its relative
// L2 error against the exact solution is under 5e-3.
//   example_burgers [SEED]
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <numbers>
#include <string>

namespace dd = dodiff;

namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kViscosity = 0.01 / kPi;
// A shock forms at x = 0, so the network sees asinh(x / kStretch), which magnifies that place as a graded mesh would.
constexpr double kStretch = 0.05;

// The initial and boundary values hold by construction.
dd::Variable solution(const dd::Variable& x, const dd::Variable& t) {
  dd::Variable h = dd::concatenate({asinh(x / kStretch), 2 * t - 1}, 1);
  for (const char* name : {"first", "second", "third"}) h = tanh(dd::layers::dense(h, name, 16));
  return t * (1 - square(x)) * dd::layers::dense(h, "output", 1) - sin(kPi * x);
}

// By the Cole-Hopf transformation: a weighted mean of the initial values.
double exact(double x, double t) {
  double total = 0;
  double weights = 0;
  for (int i = -120; i <= 120; ++i) {
    const double z = i / 10.0;
    const double origin = x - z * std::sqrt(4 * kViscosity * t);
    const double weight = std::exp(-z * z - std::cos(kPi * origin) / (2 * kPi * kViscosity));
    total -= weight * std::sin(kPi * origin);
    weights += weight;
  }
  return total / weights;
}

// On a regular grid of 256 places by 100 times.
double relative_error(const dd::Variable& u, const dd::Variable& x, const dd::Variable& t) {
  std::vector<double> xs;
  std::vector<double> ts;
  for (int place = 0; place < 256; ++place) {
    for (int time = 0; time < 100; ++time) {
      xs.push_back(place / 127.5 - 1);
      ts.push_back(time / 100.0);
    }
  }
  const dd::Sizes shape{std::ssize(xs), 1};
  const std::vector<double> us = dd::eval(u, {{x, {shape, xs}}, {t, {shape, ts}}}).to_vector<double>();
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < us.size(); ++i) {
    const double truth = exact(xs[i], ts[i]);
    errors += std::pow(us[i] - truth, 2);
    squares += truth * truth;
  }
  return std::sqrt(errors / squares);
}

}  // namespace

int main(int argc, char** argv) {
  const dd::Graph g;
  g.set_seed(argc > 1 ? std::stoull(argv[1]) : 0);
  const auto x = g.placeholder("x", dd::float64, {"points", 1});
  const auto t = g.placeholder("t", dd::float64, {"points", 1});
  const auto u = solution(x, t);
  const dd::Variables slopes = dd::grad(u, {x, t});
  const auto residual = slopes[1] + u * slopes[0] - kViscosity * dd::grad(slopes[0], x);

  // The points are scattered evenly in the stretched coordinate, and each is weighted by the space around it.
  constexpr int kPoints = 1024;
  std::vector<double> xs;
  std::vector<double> ts;
  for (int i = 0; i < kPoints; ++i) {
    xs.push_back(kStretch * std::sinh((2 * std::fmod(i * std::numbers::phi, 1) - 1) * std::asinh(1 / kStretch)));
    ts.push_back((i + 0.5) / kPoints);
  }
  const dd::Feeds feeds{{x, {{kPoints, 1}, xs}}, {t, {{kPoints, 1}, ts}}};
  const auto loss = mean(square(residual) * sqrt(square(x) + kStretch * kStretch));

  constexpr int kSteps = 300;
  const dd::Adam adam{.lr = dd::CosineDecay{.start = 0.01, .steps = kSteps}};
  const dd::Function step = dd::compile({x, t}, {}, adam.minimize(loss));
  for (int i = 0; i < kSteps; ++i) step(feeds[0].value, feeds[1].value);
  std::cout << "after Adam: relative error " << relative_error(u, x, t) << '\n';

  const dd::LBFGSResult result = dd::LBFGS{.iterations = 5000, .history = 100}.minimize(loss, feeds);
  const double error = relative_error(u, x, t);
  std::cout << "after L-BFGS: loss " << result.loss << ", relative error " << error << '\n';
  return error < 5e-3 ? 0 : 1;
}
