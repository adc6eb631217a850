#pragma once

#include <cstdint>
#include <functional>

#include "ops/table/op_table.hpp"

// What the references of gathers and scatters share. Their inputs begin with x and the indices.
namespace dodiff::testing {

// The place in x that goes with an element of a gather's result, or of a scatter's updates.
using Locator = std::function<Sizes(const Tensors& inputs, const Sizes& element)>;

// A negative index counts from the end.
inline std::int64_t wrapped(double index, std::int64_t size) {
  return static_cast<std::int64_t>(index) + (index < 0 ? size : 0);
}

// Each index stands for a whole slice across `axis`.
inline Locator slices(std::int64_t axis, std::int64_t batch_axes = 0) {
  return [=](const Tensors& in, const Sizes& element) {
    const auto after = element.begin() + axis + in[1].rank() - batch_axes;
    Sizes in_indices(element.begin(), element.begin() + batch_axes);
    in_indices.insert(in_indices.end(), element.begin() + axis, after);
    Sizes place(element.begin(), element.begin() + axis);
    place.push_back(wrapped(at(in[1], in_indices), in[0].shape()[axis]));
    place.insert(place.end(), after, element.end());
    return place;
  };
}

}  // namespace dodiff::testing
