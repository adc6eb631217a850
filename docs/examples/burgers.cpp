// A physics-informed network for Burgers' equation, u_t + u u_x = viscosity u_xx, with u(x, 0) = -sin(pi x) and
// u(-1, t) = u(1, t) = 0. It is trained on the equation alone, and fails unless it comes near the exact solution.
//   example_burgers [STEPS]
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <numbers>
#include <string>

namespace dd = dodiff;

namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kViscosity = 0.1;

// The initial and boundary values hold by construction.
dd::Variable solution(const dd::Variable& x, const dd::Variable& t) {
  const dd::Graph g = x.graph();
  dd::Variable h = dd::concatenate({x, t}, 1);
  std::uint64_t seed = 0;
  for (const std::int64_t width : {24, 24, 1}) {
    const std::int64_t inputs = h.shape()[1].size();
    const auto weights =
        g.parameter("", dd::Tensor::normal(dd::float32, {inputs, width}, ++seed, 0, 1 / std::sqrt(inputs)));
    h = matmul(h, weights) + g.parameter("", dd::Tensor::zeros(dd::float32, {width}));
    if (width > 1) h = tanh(h);
  }
  return t * (1 - square(x)) * h - sin(kPi * x);
}

// By the Cole-Hopf transformation: a weighted mean of the initial values.
double exact(double x, double t) {
  double total = 0;
  double weights = 0;
  for (int i = -400; i <= 400; ++i) {
    const double z = i / 50.0;
    const double origin = x - z * std::sqrt(4 * kViscosity * t);
    const double weight = std::exp(-z * z - std::cos(kPi * origin) / (2 * kPi * kViscosity));
    total -= weight * std::sin(kPi * origin);
    weights += weight;
  }
  return total / weights;
}

}  // namespace

int main(int argc, char** argv) {
  const int steps = argc > 1 ? std::stoi(argv[1]) : 2000;
  const dd::Graph g;
  const auto x = random_uniform(g, dd::float32, {256, 1}, -1, 1);  // new points on every step
  const auto t = random_uniform(g, dd::float32, {256, 1}, 0, 1);
  const auto u = solution(x, t);
  const dd::Variables slopes = dd::grad(u, {x, t});
  const auto loss = mean(square(slopes[1] + u * slopes[0] - kViscosity * dd::grad(slopes[0], x)));

  const auto rate = g.placeholder("rate", dd::float32, {});
  const dd::Function step = dd::compile({rate}, {loss}, dd::Adam{.lr = rate}.minimize(loss));
  float residual = 0;
  for (int i = 0; i < steps; ++i) {
    residual = step(dd::Tensor::full(dd::float32, {}, 0.02 * (steps - i) / steps))[0].item<float>();
  }

  const dd::Tensor xs = dd::Tensor::uniform(dd::float32, {256, 1}, 1, -1, 1);
  const dd::Tensor ts = dd::Tensor::uniform(dd::float32, {256, 1}, 2, 0, 1);
  const std::vector<double> us = dd::eval(u, {{x, xs}, {t, ts}}).to_vector<double>();
  double squares = 0;
  for (std::size_t i = 0; i < us.size(); ++i)
    squares += std::pow(us[i] - exact(xs.data<float>()[i], ts.data<float>()[i]), 2);
  const double error = std::sqrt(squares / static_cast<double>(us.size()));
  std::cout << "mean square residual " << residual << ", root mean square error " << error << '\n';
  return error < 0.02 ? 0 : 1;
}
