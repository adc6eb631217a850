// The code of docs/tutorial.md. It fails unless each step gives what the page says.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>

namespace dd = dodiff;

namespace {

bool is_near(const dd::Tensor& actual, double expected, double tolerance = 1e-12) {
  std::cout << actual << '\n';
  return std::abs(actual.item<double>() - expected) <= tolerance;
}

bool differentiate() {
  dd::Graph g;
  auto x = g.placeholder("x", dd::float64, {});
  auto y = x * x * x + 2 * x;
  dd::Tensor value = dd::eval(y, {{x, dd::Tensor::scalar(2.0)}});

  auto slope = dd::grad(y, x);
  auto curvature = dd::grad(slope, x);
  auto both = dd::eval({slope, curvature}, {{x, dd::Tensor::scalar(2.0)}});
  dd::GradientCheck check = dd::check_gradients(y, {x}, {{x, dd::Tensor::scalar(2.0)}}, {.order = 2});
  return is_near(value, 12) && is_near(both[0], 14) && is_near(both[1], 12) && check.passed;
}

dd::Variable dense(const std::string& name, const dd::Variable& x, std::int64_t width) {
  const dd::Graph g = x.graph();
  const dd::NameScope scope = g.scope(name);
  const std::int64_t inputs = x.shape()[1].size();
  const std::uint64_t seed = g.parameters().size();
  auto w = g.parameter("w", dd::Tensor::normal(dd::float32, {inputs, width}, seed, 0, 1 / std::sqrt(inputs)));
  auto b = g.parameter("b", dd::Tensor::zeros(dd::float32, {width}));
  return matmul(x, w) + b;
}

bool train() {
  dd::Graph g;
  auto x = g.placeholder("x", dd::float32, {"batch", 1});
  auto y = g.placeholder("y", dd::float32, {"batch", 1});
  auto prediction = dense("output", tanh(dense("hidden", x, 32)), 1).named("prediction");
  auto loss = mean_squared_error(prediction, y);

  const dd::Tensor xs = dd::Tensor::uniform(dd::float32, {256, 1}, 1, -3, 3);
  const dd::Tensor ys = dd::run_op("sin", {xs})[0];
  auto step = dd::compile({x, y}, {loss}, dd::Adam{.lr = 0.01}.minimize(loss));
  for (int i = 0; i < 2000; ++i) step(xs, ys);

  g.set_outputs({prediction});
  dd::save(g, "sine.json");

  const dd::Graph loaded = dd::load("sine.json");
  auto predict = dd::compile({loaded["x"]}, {loaded["prediction"]});
  float input = 1;
  dd::Tensor output = predict(dd::Tensor::borrow({1, 1}, &input))[0];

  try {
    matmul(x, g["output/w"]);
  } catch (const dd::Error& error) {
    std::cout << error.what() << '\n';
    return is_near(output, std::sin(1), 0.05);
  }
  return false;
}

}  // namespace

int main() { return differentiate() && train() ? 0 : 1; }
