#include <algorithm>
#include <cmath>

#include "dodiff/ops/segments.hpp"
#include "ops/index/indexing_reference.hpp"
#include "ops/support/lines.hpp"
#include "ops/support/non_finite.hpp"

namespace dodiff::testing {
namespace {

using Combine = double (*)(double old, double update);

Locator coordinates(std::int64_t batch_axes = 0) {
  return [=](const Tensors& in, const Sizes& update) {
    const auto after = update.begin() + in[1].rank() - 1;
    Sizes target(update.begin(), update.begin() + batch_axes);
    for (std::int64_t coordinate = 0; coordinate < in[1].shape().back(); ++coordinate) {
      Sizes place(update.begin(), after);
      place.push_back(coordinate);
      target.push_back(wrapped(at(in[1], place), in[0].shape()[target.size()]));
    }
    target.insert(target.end(), after, update.end());
    return target;
  };
}

std::function<Tensors(const Tensors&)> scattering(const Locator& target, Combine combine) {
  return [=](const Tensors& in) {
    const auto element = [&](const Sizes& place) {
      double value = at(in[0], place);
      for_each_index(in[2].shape(), [&](const Sizes& i) {
        if (target(in, i) == place) value = combine(value, at(in[2], i));
      });
      return value;
    };
    return Tensors{tabulate(in[0].shape(), element, in[0].dtype())};
  };
}

void add_scatters(OpCases& cases) {
  const Combine replace = [](double, double update) { return update; };
  const std::vector<std::pair<std::string, Combine>> modes{
      {"replace", replace},
      {"add", [](double old, double update) { return old + update; }},
      {"multiply", [](double old, double update) { return old * update; }},
      {"min", [](double old, double update) { return std::min(old, update); }},
      {"max", [](double old, double update) { return std::max(old, update); }}};
  const Locator elements = [](const Tensors& in, const Sizes& update) -> Sizes {
    return {update[0], wrapped(at(in[1], update), 3)};
  };
  for (const auto& [name, combine] : modes) {
    const auto add = [&, &mode = name, &rule = combine](const char* op, Tensors inputs, Attributes attributes,
                                                        const Locator& target) {
      attributes.emplace("mode", mode);
      cases.push_back({op, std::move(inputs), std::move(attributes), scattering(target, rule)});
    };
    add("scatter", {reals({2, 4, 3}), integers({2, 3}, -4, 3), reals({2, 2, 3, 3})}, {{"axis", -2}}, slices(1));
    add("scatter", {reals({2, 3}), integers({2, 5}, 0, 3, int32), reals({2, 5})}, {{"axis", 1}, {"batch_axes", 1}},
        slices(1, 1));
    add("scatter", {reals({3}), integers({}, 0, 3), reals({})}, {}, slices(0));
    add("scatter", {reals({3, 2}), integers({0}, 0, 3), reals({0, 2})}, {}, slices(0));
    add("scatter", {integers({3, 2}, -3, 4, int8), integers({4}, 0, 3), integers({4, 2}, -2, 3, int8)}, {}, slices(0));
    add("scatter_elements", {reals({2, 3}), integers({2, 5}, -3, 3), reals({2, 5})}, {{"axis", 1}}, elements);
    add("scatter_nd", {reals({2, 3, 2}), integers({6, 2}, -2, 2), reals({6, 2})}, {}, coordinates());
    if (name == "replace" || name == "add") continue;
    cases.push_back({"scatter_" + name,
                     {reals({2, 3}), integers({5}, 0, 3), reals({2, 5})},
                     {{"axis", 1}},
                     scattering(slices(1), combine)});
  }
  cases.push_back({"scatter", {booleans({4}), integers({6}, 0, 4), booleans({6})}, {}, scattering(slices(0), replace)});
  cases.push_back({"scatter_subtract",
                   {reals({3, 2}), integers({5}, 0, 3), reals({5, 2})},
                   {},
                   scattering(slices(0), [](double old, double update) { return old - update; })});
  cases.push_back({"scatter_divide",
                   {reals({3, 2}), integers({5}, 0, 3), reals({5, 2}, 0.5, 2)},
                   {},
                   scattering(slices(0), [](double old, double update) { return old / update; })});
  const Locator from_one = [](const Tensors&, const Sizes& update) -> Sizes { return {update[0], update[1] + 1}; };
  cases.push_back({"dynamic_update_slice",
                   {reals({2, 5}), longs({}, {-4}), reals({2, 3})},
                   {{"axis", -1}},
                   scattering(from_one, replace)});
}

void add_coordinates(OpCases& cases) {
  const auto add = [&](const Sizes& x, const Sizes& indices, std::int64_t batch_axes, const Sizes& picked) {
    cases.push_back(
        {"gather_nd", {reals(x), integers(indices, -2, 2)}, {{"batch_axes", batch_axes}}, [=](const Tensors& in) {
           return Tensors{tabulate(picked, [&](const Sizes& i) { return at(in[0], coordinates(batch_axes)(in, i)); })};
         }});
  };
  add({2, 3, 4}, {2, 3, 2}, 0, {2, 3, 4});
  add({2, 3, 4}, {2, 5, 2}, 1, {2, 5});
  add({2, 3}, {2}, 0, {});
  add({2, 3}, {4, 0}, 0, {4, 2, 3});
  cases.push_back(
      {"ravel_index", {longs({2, 2}, {1, 2, -1, 0})}, {{"shape", Sizes{3, 4}}}, gives({longs({2}, {6, 8})})});
  cases.push_back({"invert_permutation",
                   {longs({2, 3}, {2, 0, 1, 0, 2, 1}).cast(int32)},
                   {},
                   gives({longs({2, 3}, {1, 2, 0, 0, 2, 1})})});
}

void add_segments(OpCases& cases) {
  const std::vector<std::pair<const char*, double (*)(const Line&)>> folds{
      {"segment_sum", total},
      {"segment_mean", average},
      {"segment_sqrt_n",
       [](const Line& x) { return x.empty() ? 0 : total(x) / std::sqrt(static_cast<double>(x.size())); }},
      {"segment_max", [](const Line& x) { return x.empty() ? -kInfinity : std::ranges::max(x); }},
      {"segment_min", [](const Line& x) { return x.empty() ? kInfinity : std::ranges::min(x); }},
      {"segment_prod", [](const Line& x) {
         double product = 1;
         for (const double factor : x) product *= factor;
         return product;
       }}};
  for (const auto& [op, fold] : folds) {
    const auto reference = [rule = fold](const Tensors& in) {
      const auto element = [&](const Sizes& place) {
        Line members;
        for_each_index(in[1].shape(), [&](Sizes i) {
          if (at(in[1], i) != static_cast<double>(place[0])) return;
          i.push_back(place[1]);
          members.push_back(at(in[0], i));
        });
        return rule(members);
      };
      return Tensors{tabulate({3, 2}, element)};
    };
    cases.push_back({op, {reals({2, 3, 2}), longs({2, 3}, {2, 0, 2, 1, 0, 2})}, {{"count", 3}}, reference});
    // Differences cannot be taken at the NaN of an empty segment's mean.
    cases.push_back({.op = op,
                     .inputs = {reals({3, 2}), longs({3}, {0, 0, 2}).cast(int32)},
                     .attributes = {{"count", 3}},
                     .reference = reference,
                     .order = fold == average ? 0 : 2});
  }
  const Tensor labels = longs({4}, {2, 0, 2, 2});
  const Tensor predictions = longs({4}, {1, 0, 2, 1}).cast(int32);
  cases.push_back({"segment_mean",
                   {longs({4}, {100, -7, 100, 101}).cast(int8), labels},
                   {{"count", 3}},
                   gives({longs({3}, {-7, 0, 100}).cast(int8)})});
  cases.push_back({"segment_max",
                   {longs({4}, {-5, -7, -3, -4}).cast(int8), labels},
                   {{"count", 3}},
                   gives({longs({3}, {-7, -128, -3}).cast(int8)})});
  cases.push_back({"bincount", {labels}, {{"count", 4}}, gives({longs({4}, {1, 0, 3, 0})})});
  cases.push_back({"confusion_matrix",
                   {labels, predictions},
                   {{"classes", 3}},
                   gives({longs({3, 3}, {1, 0, 0, 0, 0, 0, 0, 2, 1})})});
  const auto reals_of = [](const Sizes& shape, const Sizes& values) { return longs(shape, values).cast(float64); };
  const Tensor x = reals_of({4}, {1, 2, 4, 8});
  cases.push_back({"confusion_matrix",
                   {labels, predictions, x},
                   {{"classes", 3}},
                   gives({reals_of({3, 3}, {2, 0, 0, 0, 0, 0, 0, 9, 4})})});
  cases.push_back({.op = "dynamic_partition",
                   .inputs = {x, labels},
                   .reference = gives({reals_of({1}, {2}), reals_of({0}, {}), reals_of({3}, {1, 4, 8})}),
                   .build = [](const Variables& in) { return dynamic_partition(in[0], in[1], 3); }});
  cases.push_back({"dynamic_stitch",
                   {longs({2}, {3, 0}), longs({}, {3}), reals_of({2, 2}, {1, 2, 3, 4}), reals_of({2}, {5, 6})},
                   {},
                   gives({reals_of({4, 2}, {3, 4, 0, 0, 0, 0, 5, 6})})});
}

OpCases scatter_cases() {
  OpCases cases;
  add_scatters(cases);
  add_coordinates(cases);
  add_segments(cases);
  return cases;
}

const OpRows kRows("scatter", scatter_cases);

}  // namespace
}  // namespace dodiff::testing
