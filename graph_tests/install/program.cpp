// The README's program. It fits two weights, saves them, and fails unless the loaded copy has them.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>

namespace dd = dodiff;

int main() {
  const dd::Tensor xs({3, 2}, std::vector<float>{1, 0, 0, 1, 1, 1});
  const dd::Tensor ys({3, 1}, std::vector<float>{2, 1, 3});

  dd::Graph g;
  auto x = g.placeholder("x", dd::float32, {"batch", 2});
  auto y = g.placeholder("y", dd::float32, {"batch", 1});
  auto w = g.parameter("w", dd::Tensor({2, 1}, std::vector<float>{0.5f, 0.5f}));
  auto loss = mean(squared_difference(relu6(matmul(x, w)), y)) + 1e-4 * norm2(w);

  auto dw = dd::grad(loss, w);
  auto step = dd::compile({x, y}, {loss}, dd::Adam{.lr = 0.02}.minimize(loss));
  float value = step(xs, ys)[0].item<float>();  // NOLINT(modernize-use-auto)
  for (int i = 0; i < 500; ++i) value = step(xs, ys)[0].item<float>();
  dd::save(g, "model.json");

  const dd::Graph loaded = dd::load("model.json");
  const auto fitted = loaded["w"].value().to_vector<double>();
  std::cout << "loss " << value << ", weights " << loaded["w"].value() << '\n';
  return loaded.contains(dw.name()) && std::abs(fitted[0] - 2) < 0.01 && std::abs(fitted[1] - 1) < 0.01 ? 0 : 1;
}
