#include <utility>

#include "ops/nn/lrn_reference.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

OpCase window_sum_case(const Sizes& shape, std::int64_t axis, std::int64_t below, std::int64_t above) {
  return {.op = "window_sum",
          .inputs = {reals(shape)},
          .attributes = {{"axis", axis}, {"below", below}, {"above", above}},
          .reference = [=](const Tensors& in) {
            const std::vector<double> x = in[0].to_vector<double>();
            std::vector<double> sums(x.size());
            for_each_neighbour(in[0], axis, below, above, [&](std::size_t i, std::size_t j) { sums[i] += x[j]; });
            return Tensors{Tensor(shape, sums)};
          }};
}

OpCase lrn_case(const Sizes& shape, const LrnOptions& options) {
  return {.op = "lrn",
          .inputs = {reals(shape)},
          .attributes = lrn_attributes(options),
          .reference = [options](const Tensors& in) { return Tensors{reference_lrn(in[0], in[0], options).y}; }};
}

OpCases lrn_cases() {
  const std::vector<std::pair<Sizes, LrnOptions>> settings{
      {{3, 13}, {}},
      {{2, 4, 5, 7}, {.radius = 2, .bias = 1.5, .alpha = 0.3, .beta = 0.75, .axis = 1}},
      {{2, 5, 3}, {.radius = 1, .bias = 2, .alpha = 0.5, .beta = 1, .axis = -2, .even = true}},
      {{4, 3}, {.radius = 9, .alpha = 0.2, .beta = 1.3, .axis = 0}},
      {{9}, {.radius = 0, .bias = -2, .alpha = -0.1, .beta = 2, .even = true}},
  };
  OpCases cases{window_sum_case({2, 11}, -1, 1, 3), window_sum_case({4, 33}, 0, 7, 0)};
  for (const auto& [shape, setting] : settings) {
    const LrnOptions& options = setting;
    cases.push_back(lrn_case(shape, options));
    cases.push_back({.op = "lrn_bp",
                     .inputs = {reals(shape), reals(shape)},
                     .attributes = lrn_attributes(options),
                     .reference = [options](const Tensors& in) {
                       return Tensors{reference_lrn(in[0], in[1], options).x_gradient};
                     }});
  }
  // Large enough to be shared among threads.
  cases.push_back(lrn_case({4, 5, 16, 15}, {.radius = 2, .bias = 1.5, .alpha = 0.3, .beta = 0.75, .axis = 1}));
  return cases;
}

const OpRows kRows("lrn", lrn_cases);

}  // namespace
}  // namespace dodiff::testing
