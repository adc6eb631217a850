#include <cmath>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

Tensors adam_reference(const Tensors& in) {
  const auto first = [&](const Sizes& index) { return (0.8 * at(in[1], index)) + (0.2 * at(in[3], index)); };
  const auto second = [&](const Sizes& index) {
    return (0.9 * at(in[2], index)) + (0.1 * std::pow(at(in[3], index), 2));
  };
  const auto parameter = [&](const Sizes& index) {
    return at(in[0], index) -
           (at(in[4], index) * first(index) / ((std::sqrt(second(index)) * at(in[5], index)) + 0.05));
  };
  return {tabulate(in[0].shape(), parameter), tabulate(in[0].shape(), first), tabulate(in[0].shape(), second)};
}

OpCases optimizer_cases() {
  OpCases cases;
  for (const Sizes& shape : {Sizes{2, 19}, Sizes{}}) {
    cases.push_back(
        {.op = "adam_update",
         .inputs = {reals(shape), reals(shape), reals(shape, 0.5, 2), reals(shape), reals({}, 0.1, 1), reals({}, 1, 2)},
         .attributes = {{"beta1", 0.8}, {"beta2", 0.9}, {"epsilon", 0.05}},
         .reference = adam_reference});
  }
  return cases;
}

const OpRows kRows("optimizers", optimizer_cases);

}  // namespace
}  // namespace dodiff::testing
