#include <algorithm>

#include "ops/support/lines.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// The position along `axis` of the element that comes at `place`, by counting those that come before each.
double sorted_position(const Tensor& x, Sizes place, std::size_t axis, bool descending) {
  const std::int64_t rank = place[axis];
  Line line;
  for (place[axis] = 0; place[axis] < x.shape()[axis]; ++place[axis])
    line.push_back(at(x, place) * (descending ? -1 : 1));
  const auto has_rank = [&](std::int64_t i) {
    const auto smaller = std::ranges::count_if(line, [&](double other) { return other < line[i]; });
    return smaller + std::count(line.begin(), line.begin() + i, line[i]) == rank;
  };
  std::int64_t found = 0;
  while (!has_rank(found)) ++found;
  return static_cast<double>(found);
}

void add_ordering(OpCases& cases, const Tensor& x, std::int64_t axis, std::int64_t k, bool descending) {
  const auto picks = [=](std::int64_t count, bool values, bool positions) {
    return [=](const Tensors& in) {
      Sizes shape = in[0].shape();
      const auto front = static_cast<std::size_t>((axis + in[0].rank()) % in[0].rank());
      if (count >= 0) shape[front] = count;
      const Tensor order =
          tabulate(shape, [&](const Sizes& i) { return sorted_position(in[0], i, front, descending); }, int64);
      const auto element = [&](Sizes i) {
        i[front] = static_cast<std::int64_t>(at(order, i));
        return at(in[0], i);
      };
      Tensors results;
      if (values) results.push_back(tabulate(shape, element, in[0].dtype()));
      if (positions) results.push_back(order);
      return results;
    };
  };
  const Attributes whole{{"axis", axis}, {"descending", descending}};
  const Attributes top{{"axis", axis}, {"k", k}, {"smallest", !descending}};
  cases.push_back({"sort", {x}, whole, picks(-1, true, false)});
  cases.push_back({"argsort", {x}, whole, picks(-1, false, true)});
  cases.push_back({"top_k", {x}, top, picks(k, true, true)});
  cases.push_back({"top_k_indices", {x}, top, picks(k, false, true)});
}

OpCases sorting_cases() {
  OpCases cases;
  add_ordering(cases, reals({2, 5, 3}), 1, 2, true);
  add_ordering(cases, reals({2, 60}), -1, 2, false);
  add_ordering(cases, integers({70}, -9, 9, int16), 0, 2, true);
  add_ordering(cases, integers({2, 55}, 0, 200, uint8), -1, 30, false);
  add_ordering(cases, reals({2, 0}), -1, 0, false);
  const Tensor sorted = longs({2, 4}, {1, 3, 3, 7, -2, 0, 2, 4}).cast(float64);
  const Tensor values = longs({2, 3}, {3, 0, 8, 4, -1, 1}).cast(float64);
  cases.push_back({"searchsorted", {sorted, values}, {}, gives({longs({2, 3}, {1, 0, 4, 3, 1, 2})})});
  cases.push_back({"searchsorted", {sorted, values}, {{"right", true}}, gives({longs({2, 3}, {3, 0, 4, 4, 1, 2})})});
  cases.push_back({"searchsorted", {reals({0}), values}, {}, gives({longs({2, 3}, {0, 0, 0, 0, 0, 0})})});
  cases.push_back({"is_in", {values, sorted}, {}, gives({longs({2, 3}, {1, 1, 0, 1, 0, 1}).cast(boolean)})});
  cases.push_back({"list_difference",
                   {longs({5}, {5, 1, 4, 5, 2}), longs({3}, {2, 9, 1})},
                   {},
                   gives({longs({3}, {5, 4, 5}), longs({3}, {0, 2, 3})})});
  cases.push_back({"list_difference", {reals({4}), reals({2}, 3, 4)}, {}, [](const Tensors& in) {
                     return Tensors{in[0], longs({4}, {0, 1, 2, 3})};
                   }});
  return cases;
}

const OpRows kRows("sorting", sorting_cases);

}  // namespace
}  // namespace dodiff::testing
