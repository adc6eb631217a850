#include <cmath>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// A 2 x 2 symmetric matrix is m I + B, where B has the eigenvalues r and -r. So f of it is a I + b B.
Tensor function_of_pairs(const Tensor& a, const std::function<double(double)>& f) {
  return tabulate(a.shape(), [&](const Sizes& index) {
    const auto element = [&](std::int64_t row, std::int64_t column) {
      Sizes place = index;
      place[place.size() - 2] = row;
      place.back() = column;
      return at(a, place);
    };
    const double middle = (element(0, 0) + element(1, 1)) / 2;
    const double beside = (element(0, 1) + element(1, 0)) / 2;
    const double radius = std::hypot(element(0, 0) - middle, beside);
    const double slope = (f(middle + radius) - f(middle - radius)) / (2 * radius);
    if (index[index.size() - 2] != index.back()) return slope * beside;
    return ((f(middle + radius) + f(middle - radius)) / 2) + (slope * (at(a, index) - middle));
  });
}

Tensor definite_pairs() {
  const Tensor noise = reals({3, 2, 2}, -0.5, 0.5);
  return tabulate(noise.shape(), [&](const Sizes& index) { return at(noise, index) + (index[1] == index[2] ? 2 : 0); });
}

OpCases degeneracy_cases() {
  OpCases cases;
  const auto add = [&](const char* name, double exponent, const std::function<double(double)>& f) {
    cases.push_back({.op = "symmetric_function",
                     .inputs = {definite_pairs()},
                     .attributes = {{"function", name}, {"exponent", exponent}},
                     .reference = [f](const Tensors& in) { return Tensors{function_of_pairs(in[0], f)}; },
                     .order = 3});
  };
  add("exp", 1, [](double x) { return std::exp(x); });
  add("log", 1, [](double x) { return std::log(x); });
  for (const double exponent : {0.5, -0.5, 3.0})
    add("power", exponent, [=](double x) { return std::pow(x, exponent); });
  // At 4 I, the square root moves by a quarter of the direction's symmetric part.
  cases.push_back({.op = "symmetric_function",
                   .inputs = {doubles({2, 2}, {4, 0, 0, 4}), doubles({2, 2}, {2, 1, 0, 0})},
                   .attributes = {{"function", "power"}, {"exponent", 0.5}},
                   .reference = gives({doubles({2, 2}, {0.5, 0.125, 0.125, 0})})});

  const auto first = [](const Tensors& in) { return Tensors{in[0]}; };
  cases.push_back({.op = "only_outside",
                   .inputs = {reals({2, 3, 3}), Tensor::zeros(boolean, {3, 3})},
                   .attributes = {{"complaint", "it is not negligible"}},
                   .reference = first});
  cases.push_back({.op = "known_power", .inputs = {reals({2, 3}), reals({2, 3})}, .reference = first});
  return cases;
}

const OpRows kRows("degeneracy", degeneracy_cases);

}  // namespace
}  // namespace dodiff::testing
