// The code of docs/guides/narrow-weights.md.
#include <dodiff/dodiff.hpp>
#include <iostream>

namespace dd = dodiff;

int main() try {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float32, {"batch", 512});
  const auto w = g.parameter("w", dd::Tensor::normal(dd::float32, {512, 256}, 1, 0, 0.05));
  const auto y = tanh(matmul(x, w));

  dd::narrow_weights({w}, {.format = dd::WeightFormat::int4});  // g["w"] is now computed from g["w/codes"]
  const auto slope = dd::compile({x}, {dd::grad(sum(y), x)});   // both products read the codes

  std::cout << g["w/codes"].value().byte_count() << " bytes of codes\n"
            << slope(dd::Tensor::zeros(dd::float32, {1, 512}))[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
