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

// From (x, scale, bias, gradient), for x [4, channels].
Tensors batch_norm_bp_reference(const Tensors& in) {
  const auto over_rows = [&](const Sizes& index, const auto& term) {
    double total = 0;
    for (std::int64_t row = 0; row < 4; ++row) total += term(Sizes{row, index.back()});
    return total;
  };
  const auto distance = [&](const Sizes& index) {
    return at(in[0], index) - over_rows(index, [&](const Sizes& i) { return at(in[0], i); }) / 4;
  };
  const auto deviation = [&](const Sizes& index) {
    return std::sqrt(over_rows(index, [&](const Sizes& i) { return std::pow(distance(i), 2); }) / 4 + 1e-5);
  };
  const auto at_scale = [&](const Sizes& index) {
    return over_rows(index, [&](const Sizes& i) { return at(in[3], i) * distance(i) / deviation(i); });
  };
  const auto at_bias = [&](const Sizes& index) {
    return over_rows(index, [&](const Sizes& i) { return at(in[3], i); });
  };
  const auto at_x = [&](const Sizes& i) {
    return (at(in[3], i) - (at_bias(i) + at_scale(i) * distance(i) / deviation(i)) / 4) * at(in[1], i) / deviation(i);
  };
  return {tabulate(in[0].shape(), at_x), tabulate(in[1].shape(), at_scale), tabulate(in[1].shape(), at_bias)};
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
  // Plans have kernels for the wider one.
  for (const std::int64_t channels : {3, 9}) {
    cases.push_back({.op = "batch_norm_training_bp",
                     .inputs = {reals({4, channels}), reals({channels}), reals({channels}), reals({4, channels})},
                     .reference = batch_norm_bp_reference});
  }
  return cases;
}

const OpRows kRows("layers", layer_cases);

}  // namespace
}  // namespace dodiff::testing
