#include "dodiff/graph.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

using Reference = std::function<Tensors(const Tensors&)>;

// A result whose element at each index is the first input's at source(index).
Reference moving(const Sizes& shape, const std::function<Sizes(const Sizes&)>& source) {
  return [=](const Tensors& in) {
    return Tensors{tabulate(shape, [&](const Sizes& i) { return at(in[0], source(i)); }, in[0].dtype())};
  };
}

// The same for a matrix, given the rows and columns to take.
Reference taking(const Sizes& rows, const Sizes& columns) {
  return moving({std::ssize(rows), std::ssize(columns)},
                [=](const Sizes& i) -> Sizes { return {rows[i[0]], columns[i[1]]}; });
}

void add_repeats(OpCases& cases) {
  const auto add = [&](const char* op, const Attributes& attributes, const Reference& reference) {
    cases.push_back({op, {reals({2, 3})}, attributes, reference});
  };
  add("tile", {{"repeats", Sizes{2, 2}}}, taking({0, 1, 0, 1}, {0, 1, 2, 0, 1, 2}));
  add("tile", {{"repeats", Sizes{0}}}, taking({0, 1}, {}));
  add("tile", {{"repeats", Sizes{2, 1, 3}}},
      moving({2, 2, 9}, [](const Sizes& i) -> Sizes { return {i[1], i[2] % 3}; }));
  cases.push_back({"tile", {reals({})}, {{"repeats", Sizes{}}}, [](const Tensors& in) { return in; }});
  add("repeat", {{"repeats", Sizes{2}}}, taking({0, 0, 1, 1}, {0, 1, 2}));
  add("repeat", {{"repeats", Sizes{2, 0, 3}}, {"axis", -1}}, taking({0, 1}, {0, 0, 2, 2, 2}));
  add("roll", {{"shifts", Sizes{-3, 4}}, {"axes", Sizes{0, -1}}}, taking({1, 0}, {2, 0, 1}));
  add("roll", {{"shifts", Sizes{1}}, {"axes", Sizes{1, 1}}}, taking({0, 1}, {1, 2, 0}));
  add("roll", {{"shifts", Sizes{2}}}, moving({2, 3}, [](const Sizes& i) -> Sizes {
        const std::int64_t flat = (i[0] * 3 + i[1] + 4) % 6;
        return {flat / 3, flat % 3};
      }));
  add("flip", {{"axes", Sizes{-1}}}, taking({0, 1}, {2, 1, 0}));

  const auto pad = [&](const char* border, const Sizes& rows, const Sizes& columns) {
    add("pad_border", {{"pads", Sizes{1, 2, 0, 4}}, {"border", border}}, taking(rows, columns));
  };
  pad("reflect", {1, 0, 1}, {2, 1, 0, 1, 2, 1, 0, 1, 2});
  pad("symmetric", {0, 0, 1}, {1, 0, 0, 1, 2, 2, 1, 0, 0});
  pad("edge", {0, 0, 1}, {0, 0, 0, 1, 2, 2, 2, 2, 2});
  pad("wrap", {1, 0, 1}, {1, 2, 0, 1, 2, 0, 1, 2, 0});
  cases.push_back({"pad_border", {booleans({1, 2})}, {{"pads", Sizes{2, 0, 1, 0}}}, taking({0, 0, 0, 0}, {0, 1})});
  cases.push_back({"pad_constant",
                   {doubles({1, 2}, {1, 2}), doubles({}, {7})},
                   {{"pads", Sizes{1, 0, 0, 1}}},
                   gives({doubles({2, 3}, {7, 7, 7, 1, 2, 7})})});

  cases.push_back({"pad_constant",
                   {longs({2, 1}, {1, 2}), longs({}, {7})},
                   {{"pads", Sizes{0, 1, 0, 0}}},
                   gives({longs({2, 2}, {7, 1, 7, 2})})});

  const Sizes lengths{3, 0, 4};
  cases.push_back({"reverse_sequence",
                   {reals({2, 4, 3}), longs({3}, lengths).cast(int32)},
                   {{"axis", 1}, {"batch_axis", -1}},
                   moving({2, 4, 3}, [=](const Sizes& i) -> Sizes {
                     return {i[0], i[1] < lengths[i[2]] ? lengths[i[2]] - 1 - i[1] : i[1], i[2]};
                   })});
}

void add_cuts(OpCases& cases) {
  const Tensor x = doubles({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Tensors rows{doubles({4}, {1, 2, 3, 4}), doubles({4}, {5, 6, 7, 8})};
  cases.push_back({"split_sizes",
                   {x},
                   {{"sizes", Sizes{1, 0, 3}}, {"axis", -1}},
                   gives({doubles({2, 1}, {1, 5}), doubles({2, 0}, {}), doubles({2, 3}, {2, 3, 4, 6, 7, 8})})});
  cases.push_back({"stack", rows, {{"axis", -2}}, gives({x})});
  // The number of results cannot come from a variable, as the table would try with an attribute.
  const auto in_two = [&](const char* op, std::int64_t axis, const Tensors& parts) {
    cases.push_back({.op = op, .inputs = {x}, .reference = gives(parts), .build = [=](const Variables& in) {
                       return add_node(in[0].graph(), op, in, {{"count", 2}, {"axis", axis}});
                     }});
  };
  in_two("split", -1, {doubles({2, 2}, {1, 2, 5, 6}), doubles({2, 2}, {3, 4, 7, 8})});
  in_two("unstack", 0, rows);
}

void add_ranges(OpCases& cases) {
  const Tensors bounds{doubles({}, {1}), doubles({}, {-0.5})};
  cases.push_back({"range", bounds, {{"count", 3}}, gives({doubles({3}, {1, 0.5, 0})})});
  cases.push_back({"range", {longs({}, {7}), longs({}, {-3})}, {{"count", 4}}, gives({longs({4}, {7, 4, 1, -2})})});
  cases.push_back({"linspace", bounds, {{"count", 4}}, gives({doubles({4}, {1, 0.5, 0, -0.5})})});
  cases.push_back({"linspace", bounds, {{"count", 1}}, gives({doubles({1}, {1})})});
  const Tensors vectors{doubles({2}, {1, 2}), longs({3}, {3, 4, 5})};
  cases.push_back(
      {"meshgrid", vectors, {}, gives({doubles({2, 3}, {1, 1, 1, 2, 2, 2}), longs({2, 3}, {3, 4, 5, 3, 4, 5})})});
  cases.push_back({"meshgrid",
                   vectors,
                   {{"cartesian", true}},
                   gives({doubles({3, 2}, {1, 2, 1, 2, 1, 2}), longs({3, 2}, {3, 3, 4, 4, 5, 5})})});
  cases.push_back({"sequence_mask",
                   {longs({3}, {1, 0, 5}).cast(int32)},
                   {{"size", 2}, {"dtype", uint8}},
                   gives({longs({3, 2}, {1, 0, 0, 0, 1, 1}).cast(uint8)})});

  const auto query = [&](const char* op, const Attributes& attributes, const Tensor& result) {
    cases.push_back({op, {reals({3, 4})}, attributes, gives({result})});
  };
  query("rank_of", {}, longs({}, {2}));
  query("element_count", {}, longs({}, {12}));
  query("size_at", {{"axis", -1}}, longs({}, {4}));
  query("is_numeric", {}, Tensor::scalar(true));
  query("zeros_like", {}, Tensor::zeros(float64, {3, 4}));
  query("ones_like", {}, Tensor::full(float64, {3, 4}, 1));
  query("full_like", {{"value", 2.5}}, Tensor::full(float64, {3, 4}, 2.5));
  cases.push_back({"is_numeric", {booleans({2})}, {}, gives({Tensor::scalar(false)})});
}

OpCases tiling_cases() {
  OpCases cases;
  add_repeats(cases);
  add_cuts(cases);
  add_ranges(cases);
  return cases;
}

const OpRows kRows("tiling", tiling_cases);

}  // namespace
}  // namespace dodiff::testing
