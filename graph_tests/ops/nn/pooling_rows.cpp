#include <algorithm>
#include <utility>

#include "ops/nn/pooling_reference.hpp"
#include "ops/table/op_table.hpp"
#include "train/seeds.hpp"

namespace dodiff::testing {
namespace {

// Elements that stay apart from each other and from zero, even in float16.
Tensor distinct(const Sizes& shape) {
  const std::int64_t count = product(shape);
  const std::int64_t half = count / 2;
  std::vector<double> values;
  for (const std::int64_t rank : train::shuffled_rows(count, static_cast<std::uint64_t>(count))) {
    const double centered = static_cast<double>(rank - half) + 0.5;
    values.push_back(centered / 64 + (centered < 0 ? -0.25 : 0.25));
  }
  return {shape, values};
}

OpCase pool_case(const Tensor& x, const PoolReference& pool) {
  return {.op = "pool", .inputs = {x}, .attributes = pool.attributes(), .reference = [pool](const Tensors& in) {
            return Tensors{pool.forward(in[0])};
          }};
}

OpCases pooling_cases() {
  const std::vector<std::pair<Sizes, PoolReference>> pools{
      {{2, 3, 7}, {.kernel = {3}, .strides = {2}, .pads = {1, 2}, .ceil = true}},
      {{2, 5, 4, 9}, {.kernel = {2, 3}, .strides = {2, 1}, .same = true, .channels_last = true}},
      {{1, 2, 4, 3, 5}, {.kernel = {2, 2, 2}, .strides = {2, 1, 1}, .dilations = {1, 1, 3}}},
      {{1, 2, 4, 2, 10}, {.kernel = {2, 2, 2}, .strides = {2, 2, 2}}},
      {{2, 1, 38}, {.kernel = {2}, .strides = {2}}},
      {{1, 2, 3, 36}, {.type = "avg", .kernel = {3, 2}, .strides = {3, 2}}},
      {{2, 3, 6, 5}, {.type = "avg", .kernel = {3, 2}, .strides = {2, 2}, .pads = {1, 0, 1, 0}, .ceil = true}},
      {{2, 6, 3},
       {.type = "avg", .kernel = {3}, .strides = {2}, .pads = {4, 1}, .count_pads = true, .channels_last = true}},
      {{2, 2, 4, 5}, {.type = "pnorm", .kernel = {2, 2}, .pads = {2, 1, 0, 1}}},
      {{1, 3, 4, 3, 2}, {.type = "pnorm", .kernel = {2, 3, 1}, .same = true, .p = 2.5, .channels_last = true}},
      {{2, 2, 6}, {.type = "pnorm", .kernel = {3}, .dilations = {2}, .pads = {1, 1}, .p = 1}},
  };
  OpCases cases;
  for (const auto& [image, reference] : pools) {
    const PoolReference& pool = reference;
    const Tensor x = distinct(image);
    cases.push_back(pool_case(x, pool));
    cases.push_back({.op = "pool_bp",
                     .inputs = {x, reals(pool.pooled_shape(image))},
                     .attributes = pool.attributes(),
                     .reference = [pool](const Tensors& in) { return Tensors{pool.backward(in[0], in[1])}; }});
    if (pool.type != "max") continue;
    cases.push_back({.op = "max_pool_select",
                     .inputs = {x, reals(image)},
                     .attributes = pool.geometry(),
                     .reference = [pool](const Tensors& in) { return Tensors{pool.select(in[0], in[1])}; }});
    cases.push_back(
        {.op = "extract_windows", .inputs = {x}, .attributes = pool.geometry(), .reference = [pool](const Tensors& in) {
           return Tensors{pool.extract(in[0])};
         }});
    cases.push_back({.op = "fold_windows",
                     .inputs = {reals(pool.extract(x).shape()), x},
                     .attributes = pool.geometry(),
                     .reference = [pool](const Tensors& in) { return Tensors{pool.fold(in[0], in[1].shape())}; }});
  }
  // Large enough to be shared among threads.
  cases.push_back(pool_case(distinct({2, 4, 32, 30}), {.kernel = {3, 3}, .strides = {1, 1}}));
  return cases;
}

const OpRows kRows("pooling", pooling_cases);

}  // namespace
}  // namespace dodiff::testing
