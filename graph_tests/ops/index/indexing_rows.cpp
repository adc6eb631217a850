#include "ops/index/indexing_reference.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

Locator elements(std::int64_t axis) {
  return [=](const Tensors& in, const Sizes& picked) {
    Sizes source = picked;
    for (std::size_t i = 0; i < source.size(); ++i) source[i] %= in[0].shape()[i];
    source[static_cast<std::size_t>(axis)] = wrapped(at(in[1], picked), in[0].shape()[axis]);
    return source;
  };
}

// A row for the gather and one for its scatter.
void add_pair(OpCases& cases, const std::string& suffix, const Tensor& x, const Tensor& indices,
              const Attributes& attributes, const Sizes& picked, const Locator& source) {
  const bool real = is_floating(x.dtype());
  cases.push_back(
      {.op = "gather" + suffix, .inputs = {x, indices}, .attributes = attributes, .reference = [=](const Tensors& in) {
         return Tensors{tabulate(picked, [&](const Sizes& i) { return at(in[0], source(in, i)); }, x.dtype())};
       }});
  cases.push_back({.op = "scatter_add" + suffix,
                   .inputs = {x, indices, real ? reals(picked) : integers(picked, -9, 9, x.dtype())},
                   .attributes = attributes,
                   .reference = [=](const Tensors& in) {
                     const auto element = [&](const Sizes& target) {
                       double sum = at(in[0], target);
                       for_each_index(picked,
                                      [&](const Sizes& i) { sum += source(in, i) == target ? at(in[2], i) : 0; });
                       return sum;
                     };
                     return Tensors{tabulate(x.shape(), element, x.dtype())};
                   }});
}

OpCases indexing_cases() {
  OpCases cases;
  add_pair(cases, "", reals({4, 5}), integers({2, 3}, -4, 4), {}, {2, 3, 5}, slices(0));
  add_pair(cases, "", reals({2, 3, 4}), integers({5}, -3, 3, int32), {{"axis", -2}}, {2, 5, 4}, slices(1));
  add_pair(cases, "", reals({3, 4}), integers({}, 0, 4, uint8), {{"axis", 1}}, {3}, slices(1));
  add_pair(cases, "", reals({2, 3, 4}), integers({2, 5}, 0, 4), {{"axis", 2}, {"batch_axes", 1}}, {2, 3, 5},
           slices(2, 1));
  add_pair(cases, "", integers({3, 3}, -9, 9, int16), integers({4}, 0, 3), {}, {4, 3}, slices(0));
  add_pair(cases, "_elements", reals({3, 4}), integers({3, 6}, -4, 4), {{"axis", -1}}, {3, 6}, elements(1));
  add_pair(cases, "_elements", reals({3, 1, 4}), integers({5, 2, 1}, 0, 3), {}, {5, 2, 4}, elements(0));

  cases.push_back({.op = "one_hot",
                   .inputs = {longs({2, 2}, {0, 2, -2, 0})},
                   .attributes = {{"depth", 3}, {"dtype", int32}},
                   .reference = gives({longs({2, 2, 3}, {1, 0, 0, 0, 0, 1, 0, 1, 0, 1, 0, 0}).cast(int32)})});
  for (const std::int64_t start : {1, -4}) {
    cases.push_back({.op = "dynamic_slice",
                     .inputs = {reals({2, 5}), Tensor::scalar(start)},
                     .attributes = {{"size", 3}, {"axis", 1}},
                     .reference = [](const Tensors& in) {
                       return Tensors{tabulate({2, 3}, [&](const Sizes& i) { return at(in[0], {i[0], i[1] + 1}); })};
                     }});
  }

  const Tensor sparse = longs({2, 3}, {0, 7, 0, -1, 0, 2});
  cases.push_back({.op = "count_nonzero", .inputs = {sparse}, .reference = gives({longs({}, {3})})});
  cases.push_back({.op = "nonzero",
                   .inputs = {sparse},
                   .attributes = {{"count", 3}},
                   .reference = gives({longs({3, 2}, {0, 1, 1, 0, 1, 2})})});
  cases.push_back({.op = "boolean_mask",
                   .inputs = {doubles({2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}), sparse.cast(boolean)},
                   .attributes = {{"count", 3}, {"axis", 1}},
                   .reference = gives({doubles({2, 3}, {2, 4, 6, 8, 10, 12})})});
  const Tensor repeats = doubles({2, 3}, {0.5, -2, 0.5, 3, -2, 0.5});
  const Tensor places = longs({2, 3}, {1, 0, 1, 2, 0, 1});
  cases.push_back(
      {.op = "unique_inverse", .inputs = {repeats}, .reference = gives({places, longs({}, {3})}), .order = 0});
  cases.push_back({.op = "unique",
                   .inputs = {repeats, places},
                   .attributes = {{"count", 3}},
                   .reference = gives({doubles({3}, {-2, 0.5, 3}), longs({3}, {1, 0, 3}), longs({3}, {2, 3, 1})})});
  return cases;
}

const OpRows kRows("indexing", indexing_cases);

}  // namespace
}  // namespace dodiff::testing
