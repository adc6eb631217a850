#include <cmath>
#include <complex>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

using Complex = std::complex<double>;

// A 2 x 2 matrix is m I + B, where B has the eigenvalues r and -r, which may be imaginary. So f of it is a I + b B.
Tensor function_of_general_pairs(const Tensor& a, Complex (*f)(const Complex&)) {
  return tabulate(a.shape(), [&](const Sizes& index) {
    const auto element = [&](std::int64_t row, std::int64_t column) { return at(a, {index[0], row, column}); };
    const double middle = (element(0, 0) + element(1, 1)) / 2;
    const Complex radius = std::sqrt(Complex(std::pow(element(0, 0) - middle, 2) + (element(0, 1) * element(1, 0))));
    const double slope = ((f(middle + radius) - f(middle - radius)) / (2.0 * radius)).real();
    if (index[1] != index[2]) return slope * at(a, index);
    return ((f(middle + radius) + f(middle - radius)).real() / 2) + (slope * (at(a, index) - middle));
  });
}

OpCases matrix_function_cases() {
  const auto exponential = [](const Tensors& in) {
    return Tensors{function_of_general_pairs(in[0], [](const Complex& z) { return std::exp(z); })};
  };
  const auto root = [](const Tensors& in) {
    return Tensors{function_of_general_pairs(in[0], [](const Complex& z) { return std::sqrt(z); })};
  };
  const Tensor nilpotent = doubles({3, 3}, {0, 1, 2, 0, 0, 3, 0, 0, 0});
  const Tensor direction = doubles({2, 2}, {2, 1, 0, -1});
  return {
      {.op = "expm", .inputs = {reals({3, 2, 2}, -1, 1)}, .reference = exponential},
      {.op = "expm",
       .inputs = {nilpotent},
       .reference = gives({doubles({3, 3}, {1, 1, 3.5, 0, 1, 3, 0, 0, 1})}),
       .order = 1},
      {.op = "expm",
       .inputs = {Tensor::zeros(float64, {2, 2}), direction},
       .reference = gives({direction}),
       .order = 1},
      {.op = "sqrtm",
       .inputs = {doubles({3, 2, 2}, {4, 1, 2, 3, 1, -2, 3, 1.5, -1, 3, -2, -0.5})},
       .reference = root,
       .order = 3},
      {.op = "sqrtm_bp",
       .inputs = {doubles({2, 2}, {1, 1, 0, 3}), doubles({2, 2}, {5, 14, 12, 27})},
       .reference = gives({doubles({2, 2}, {1, 2.25, 3, 4})})},
      // Its derivative is by design not that of its value.
      {.op = "with_derivative_of",
       .inputs = {reals({2, 3}), reals({2, 3})},
       .reference = [](const Tensors& in) { return Tensors{in[0]}; },
       .order = 0},
  };
}

const OpRows kRows("matrix_functions", matrix_function_cases);

}  // namespace
}  // namespace dodiff::testing
