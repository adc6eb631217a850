#include <cmath>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// For x [4, 3], with momentum 0.25.
Tensors batch_norm_reference(const Tensors& in, bool training) {
  const auto over_rows = [&](const Sizes& index, const auto& term) {
    double total = 0;
    for (std::int64_t row = 0; row < 4; ++row) total += term(at(in[0], {row, index.back()}));
    return total / 4;
  };
  const auto mean = [&](const Sizes& index) {
    return training ? over_rows(index, [](double x) { return x; }) : at(in[3], index);
  };
  const auto variance = [&](const Sizes& index) {
    return training ? over_rows(index, [&](double x) { return std::pow(x - mean(index), 2); }) : at(in[4], index);
  };
  const auto output = [&](const Sizes& index) {
    return (at(in[0], index) - mean(index)) / std::sqrt(variance(index) + 1e-5) * at(in[1], index) + at(in[2], index);
  };
  return {tabulate({4, 3}, output),
          tabulate({3}, [&](const Sizes& index) { return 0.75 * at(in[3], index) + 0.25 * mean(index); }),
          tabulate({3}, [&](const Sizes& index) { return 0.75 * at(in[4], index) + 0.25 * variance(index); })};
}

OpCases layer_cases() {
  const Tensor key({2}, Sizes{7, 3});
  OpCases cases{{.op = "dropout_layer",
                 .inputs = {reals({2, 5}), key},
                 .reference = [](const Tensors& in) { return Tensors{in[0]}; }},
                {.op = "dropout_layer",
                 .inputs = {reals({2, 5}), key},
                 .attributes = {{"rate", 1.0}, {"training", true}, {"stream", 4}},
                 .reference = gives({Tensor::zeros(float64, {2, 5})})}};
  for (const bool training : {false, true}) {
    cases.push_back({.op = "batch_norm_mode",
                     .inputs = {reals({3}), reals({3}), reals({3}), reals({3}, 0.5, 2)},
                     .attributes = {{"training", training}},
                     .reference = [=](const Tensors& /*in*/) { return Tensors{Tensor::scalar(training)}; }});
    cases.push_back({.op = "batch_norm_layer",
                     .inputs = {reals({4, 3}), reals({3}), reals({3}), reals({3}), reals({3}, 0.5, 2)},
                     .attributes = {{"momentum", 0.25}, {"unbiased", false}, {"training", training}},
                     .reference = [=](const Tensors& in) { return batch_norm_reference(in, training); }});
  }
  return cases;
}

const OpRows kRows("layers", layer_cases);

}  // namespace
}  // namespace dodiff::testing
