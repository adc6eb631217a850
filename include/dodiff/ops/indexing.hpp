#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that select elements by indices or masks.
///
/// A negative index counts from the end. An index that is out of range is an error at run time, even if the result is
/// empty.

namespace dodiff {

/// Takes the slices of `x` at `indices` along `axis`. In the result, the axes of `indices` replace that axis.
DODIFF_API Variable gather(const Input& x, const Input& indices, Integer axis = 0);
/// Returns a copy of `x` with `updates` added to the slices that gather() would read. Updates at a repeated index are
/// added in order.
DODIFF_API Variable scatter_add(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// Takes one element of `x` for each index, like NumPy's `take_along_axis`. The index gives the position along `axis`,
/// and the other coordinates stay the same. `indices` has the rank of `x`, and their other axes are broadcast.
DODIFF_API Variable gather_elements(const Input& x, const Input& indices, Integer axis = 0);
/// Returns a copy of `x` with `updates` added to the elements that gather_elements() would read.
DODIFF_API Variable scatter_add_elements(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// Encodes each index along a new last axis of size `depth`, with 1 at the index and 0 elsewhere.
DODIFF_API Variable one_hot(const Input& indices, const Integers& depth, DType dtype = float32);

/// Takes `size` positions along `axis`, beginning at the scalar `start`. The whole slice must be in range. A different
/// `start` needs no recompilation.
DODIFF_API Variable dynamic_slice(const Input& x, const Input& start, const Integers& size, Integer axis = 0);

/// Returns the coordinates of the nonzero elements in row-major order, as `int64[count, rank]`. The result's size
/// depends on the data.
DODIFF_API Variable nonzero(const Input& x);
/// Returns the slices of `x` where `mask` is true. The mask's shape must match the axes of `x` that begin at `axis`. In
/// the result, those axes become one axis, whose size depends on the data.
DODIFF_API Variable boolean_mask(const Input& x, const Input& mask, Integer axis = 0);

/// The result of unique().
struct Unique {
  /// The distinct elements in ascending order. All NaNs count as one value, which comes last. The gradient goes to the
  /// first occurrence of each value.
  Variable values;
  /// The index of each value's first occurrence in the flattened input.
  Variable indices;
  /// For each element of the input, its index in `values`.
  Variable inverse;
  /// The number of times that each value occurs.
  Variable counts;
};
/// Finds the distinct elements of the flattened `x`. Their number depends on the data.
DODIFF_API Unique unique(const Input& x);

}  // namespace dodiff
