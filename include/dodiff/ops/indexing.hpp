#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that pick elements by integer variables. A negative index counts from the end, and one that is out of range is
// an error when the graph runs. That holds for an empty result too.
namespace dodiff {

/// The slices of x at `indices` along `axis`, which the axes of `indices` replace.
Variable gather(const Input& x, const Input& indices, Integer axis = 0);
/// x, with `updates` added to the slices that gather would read. Repeated indices accumulate, in order.
Variable scatter_add(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// NumPy's take_along_axis: each element is x's at the same place, but at its index along `axis`. `indices` has
/// x's rank, and their other axes broadcast.
Variable gather_elements(const Input& x, const Input& indices, Integer axis = 0);
/// x, with `updates` added to the elements that gather_elements would read.
Variable scatter_add_elements(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// Adds a last axis of size `depth`, which is 1 at the index and 0 elsewhere.
Variable one_hot(const Input& indices, const Integers& depth, DType dtype = float32);

/// `size` positions of `axis` from the scalar `start` on, all of which must exist. A new start needs no new plan.
Variable dynamic_slice(const Input& x, const Input& start, const Integers& size, Integer axis = 0);

// The sizes of the results below depend on the data.

/// The places of the elements that are not zero, in row-major order, as int64[count, rank].
Variable nonzero(const Input& x);
/// The slices of x where `mask` is true. The mask has x's shape from `axis` on, for as many axes as it has, and one
/// axis replaces those.
Variable boolean_mask(const Input& x, const Input& mask, Integer axis = 0);

struct Unique {
  /// The distinct elements in rising order, with one NaN for all, last. The first of equals takes the gradient.
  Variable values;
  /// Where each value first occurs in the flattened input.
  Variable indices;
  /// For each element of the input, its place in `values`.
  Variable inverse;
  /// How often each value occurs.
  Variable counts;
};
/// The distinct elements of the flattened x.
Unique unique(const Input& x);

}  // namespace dodiff
