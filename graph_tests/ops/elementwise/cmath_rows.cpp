#include <cmath>

#include "ops/table/op_table.hpp"

// The ops that run functions of the C library. Their references are the definitions.
namespace dodiff::testing {
namespace {

OpCases cmath_cases() {
  OpCases cases;
  const Sizes shape{3, 7};
  const auto add = [&](const char* op, const Tensors& inputs, double (*function)(double, double, double)) {
    cases.push_back({op, inputs, {}, [=](const Tensors& in) {
                       const auto element = [&](const Sizes& i) {
                         return function(at(in.front(), i), at(in[in.size() / 2], i), at(in.back(), i));
                       };
                       return Tensors{tabulate(in[0].shape(), element, in[0].dtype())};
                     }});
  };
  add("fma", {reals(shape), reals({7}), reals({3, 1})}, [](double a, double b, double c) { return (a * b) + c; });
  add("remainder", {reals(shape, -9, 9), reals({7}, 1, 4)},
      [](double a, double b, double) { return a - (std::round(a / b) * b); });
  add("copysign", {reals(shape), reals({7})}, [](double a, double b, double) { return a * b < 0 ? -a : a; });
  add("ldexp", {reals(shape), doubles({7}, {-3.5, -1.5, -0.5, 0.5, 1.5, 2.5, 4.5})},
      [](double x, double n, double) { return x * std::pow(2, std::trunc(n)); });
  add("logb", {doubles({4}, {0.3, -0.7, 5, -100})},
      [](double x, double, double) { return std::floor(std::log2(std::abs(x))); });
  for (const Tensor& x : {reals({5}, 0.3, 5), reals({3}, -2.8, -2.2), reals({3}, -1.8, -1.2)}) {
    add("cbrt", {x}, [](double a, double, double) { return std::copysign(std::pow(std::abs(a), 1.0 / 3), a); });
    add("tgamma", {x}, [](double a, double, double) { return static_cast<double>(std::tgamma(a + 0.0L)); });
  }
  return cases;
}

const OpRows kCmathRows("cmath", cmath_cases);

}  // namespace
}  // namespace dodiff::testing
