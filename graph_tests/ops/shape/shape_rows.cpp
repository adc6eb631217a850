#include <algorithm>
#include <limits>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

// A row whose result, of `shape`, has at each index the input's element at `source(index)`.
OpCase reads(const char* op, const Tensor& x, const Attributes& attributes, const Sizes& shape,
             const std::function<Sizes(const Sizes&)>& source) {
  return {.op = op, .inputs = {x}, .attributes = attributes, .reference = [=](const Tensors& in) -> Tensors {
            return {tabulate(shape, [&](const Sizes& index) { return at(in[0], source(index)); }, in[0].dtype())};
          }};
}

OpCase keeps_order(const char* op, const Tensor& x, const Attributes& attributes, const Sizes& shape) {
  return {.op = op, .inputs = {x}, .attributes = attributes, .reference = [=](const Tensors& in) -> Tensors {
            return {in[0].reshaped(shape)};
          }};
}

OpCase transposes(const Tensor& x, const Sizes& given, const Sizes& axes) {
  Sizes shape;
  for (const std::int64_t axis : axes) shape.push_back(x.shape()[axis]);
  return reads("transpose", x, {{"axes", given}}, shape, [=](const Sizes& index) {
    Sizes source(index.size());
    for (std::size_t axis = 0; axis < axes.size(); ++axis) source[axes[axis]] = index[axis];
    return source;
  });
}

OpCase broadcasts(const Tensor& x, const Sizes& shape) {
  return reads("broadcast_to", x, {{"shape", shape}}, shape, [](const Sizes& index) { return index; });
}

// The place of an element in `shape`, to which the index may have been broadcast.
std::int64_t offset_in(const Sizes& shape, const Sizes& index) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    offset = (offset * shape[axis]) + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return offset;
}

// A row whose result, of `shape`, starts as zeros and has each input element added at `target(index)`.
OpCase writes(const char* op, const Tensor& x, const Attributes& attributes, const Sizes& shape,
              const std::function<Sizes(const Sizes&)>& target) {
  return {.op = op, .inputs = {x}, .attributes = attributes, .reference = [=](const Tensors& in) -> Tensors {
            const Tensor result = Tensor::zeros(float64, shape);
            for_each_index(in[0].shape(), [&](const Sizes& index) {
              result.data<double>()[offset_in(shape, target(index))] += at(in[0], index);
            });
            return {result.cast(in[0].dtype())};
          }};
}

OpCase sums(const Tensor& x, const Sizes& shape) {
  return writes("sum_to", x, {{"shape", shape}}, shape, [](const Sizes& index) { return index; });
}

// Where a slice lies, worked out for each axis.
struct Box {
  Sizes first;
  Sizes counts;
  Sizes steps;
  Sizes operator()(Sizes index) const {
    for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] = first[axis] + (index[axis] * steps[axis]);
    return index;
  }
};

void add_slices(OpCases& cases, const Tensor& x, Attributes attributes, const Box& box) {
  cases.push_back(reads("slice", x, attributes, box.counts, box));
  attributes.emplace("shape", x.shape());
  const Tensor part = x.dtype() == float64 ? reals(box.counts) : integers(box.counts, 1, 100, x.dtype());
  cases.push_back(writes("slice_bp", part, attributes, x.shape(), box));
}

OpCase pads(const Tensor& x, const Sizes& counts, const Sizes& shape) {
  return writes("pad", x, {{"pads", counts}}, shape,
                Box{.first = counts, .counts = x.shape(), .steps = Sizes(shape.size(), 1)});
}

OpCase concatenates(const Tensors& parts, std::int64_t given) {
  const auto axis = static_cast<std::size_t>(given < 0 ? given + parts[0].rank() : given);
  const auto reference = [axis](const Tensors& in) -> Tensors {
    Sizes shape = in[0].shape();
    shape[axis] = 0;
    for (const Tensor& part : in) shape[axis] += part.shape()[axis];
    const auto element = [&](Sizes index) {
      auto part = in.begin();
      for (; index[axis] >= part->shape()[axis]; ++part) index[axis] -= part->shape()[axis];
      return at(*part, index);
    };
    return {tabulate(shape, element, in[0].dtype())};
  };
  return {.op = "concatenate", .inputs = parts, .attributes = {{"axis", given}}, .reference = reference};
}

Tensor list(const Sizes& values) { return {{std::ssize(values)}, values}; }

OpCases shape_cases() {
  OpCases cases{
      keeps_order("identity", reals({2, 3}), {}, {2, 3}),
      keeps_order("identity", booleans({5}), {}, {5}),
      keeps_order("stop_gradient", reals({2, 3}), {}, {2, 3}),
      keeps_order("reshape", reals({2, 3, 4}), {{"shape", Sizes{4, 6}}}, {4, 6}),
      keeps_order("reshape", reals({2, 3, 4}), {{"shape", Sizes{2, -1, 1, 2}}}, {2, 6, 1, 2}),
      keeps_order("reshape", reals({6, 4}), {{"shape", Sizes{2, 3, 2, 2}}}, {2, 3, 2, 2}),
      keeps_order("reshape", reals({1, 1}), {{"shape", Sizes{}}}, {}),
      keeps_order("reshape", reals({0, 4}), {{"shape", Sizes{-1, 2}}}, {0, 2}),
      keeps_order("reshape", integers({6}, -9, 9, int16), {{"shape", Sizes{3, 2}}}, {3, 2}),
      keeps_order("expand_dims", reals({2, 3}), {{"axes", Sizes{-1, 1}}}, {2, 1, 3, 1}),
      keeps_order("expand_dims", reals({}), {{"axes", 0}}, {1}),
      keeps_order("squeeze", reals({1, 3, 1, 2, 1}), {{"axes", Sizes{0, -1}}}, {3, 1, 2}),
      keeps_order("squeeze", reals({1, 3}), {{"axes", Sizes{}}}, {1, 3}),

      transposes(reals({2, 3, 4}), {}, {2, 1, 0}),
      transposes(reals({2, 3, 4, 5}), {0, -2, -1, 1}, {0, 2, 3, 1}),
      transposes(reals({67, 130}), {1, 0}, {1, 0}),
      transposes(reals({3, 0}), {1, 0}, {1, 0}),
      transposes(reals({}), {}, {}),
      transposes(integers({3, 4, 5}, 0, 200, uint8), {1, 2, 0}, {1, 2, 0}),

      broadcasts(reals({3, 1}), {2, 3, 19}),
      broadcasts(reals({}), {2, 3}),
      broadcasts(reals({1, 4}), {0, 4}),
      broadcasts(booleans({4}), {3, 4}),
      sums(reals({2, 3, 4}), {3, 1}),
      sums(reals({2, 3, 4}), {1, 3, 4}),
      sums(reals({2, 3}), {}),
      sums(reals({2, 3}), {2, 3}),
      sums(reals({1, 3}), {3}),
      sums(reals({0, 3}), {1, 3}),
      sums(integers({4, 3}, -9, 9, int32), {3}),

      pads(reals({2, 3}), {1, 0, 2, 3}, {5, 6}),
      pads(reals({0}), {1, 2}, {3}),
      pads(integers({2, 2}, 1, 9, int8), {0, 1, 0, 0}, {2, 3}),

      concatenates({reals({2, 3}), reals({1, 3}), reals({0, 3}), reals({4, 3})}, 0),
      concatenates({reals({2, 3, 2}), reals({2, 3, 5})}, -1),
      concatenates({reals({3, 40, 70}), reals({3, 33, 70})}, 1),
      concatenates({reals({4})}, 0),
      concatenates({integers({2}, 0, 9), integers({3}, 0, 9)}, 0),

      {.op = "shape_of", .inputs = {reals({2, 0, 3})}, .reference = gives({list({2, 0, 3})})},
      {.op = "shape_of", .inputs = {booleans({})}, .reference = gives({list({})})},
      {.op = "integers", .attributes = {{"values", Sizes{4, -1}}}, .reference = gives({list({4, -1})})},
      {.op = "arange", .attributes = {{"count", 4}}, .reference = gives({list({0, 1, 2, 3})})},
      {.op = "arange", .attributes = {{"count", 0}}, .reference = gives({list({})})},
      {.op = "full",
       .attributes = {{"dtype", float16}, {"shape", Sizes{2, 3}}, {"value", -1.5}},
       .reference = gives({Tensor::full(float16, {2, 3}, -1.5)})},
      {.op = "full", .attributes = {{"dtype", int32}, {"shape", Sizes{}}}, .reference = gives({Tensor::scalar(0)})},
  };
  add_slices(cases, reals({5, 4}), {{"starts", 1}, {"stops", -1}}, {{1, 0}, {3, 4}, {1, 1}});
  add_slices(
      cases, reals({4, 3, 7}),
      {{"starts", Sizes{-2, 1}}, {"stops", Sizes{kLeast, kMost}}, {"axes", Sizes{-1, 0}}, {"steps", Sizes{-2, 2}}},
      {{1, 0, 5}, {2, 3, 3}, {2, 1, -2}});
  add_slices(cases, reals({6}), {{"starts", 100}, {"stops", -100}, {"steps", -1}}, {{5}, {6}, {-1}});
  add_slices(cases, reals({3, 2}), {{"starts", 2}, {"stops", 1}}, {{0, 0}, {0, 2}, {1, 1}});
  add_slices(cases, reals({3, 2}), {{"starts", 1}, {"stops", kMost}, {"steps", kMost}}, {{1, 0}, {1, 2}, {1, 1}});
  add_slices(cases, reals({150, 140}), {{"starts", 3}, {"stops", 131}, {"axes", 1}}, {{0, 3}, {150, 128}, {1, 1}});
  add_slices(cases, integers({7}, 0, 99), {{"starts", 1}, {"stops", 6}, {"steps", 3}}, {{1}, {2}, {3}});
  return cases;
}

const OpRows kRows("shape", shape_cases);

}  // namespace
}  // namespace dodiff::testing
