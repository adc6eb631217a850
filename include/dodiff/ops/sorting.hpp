#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Sorting and searching. Sorts are stable, and NaN is treated as greater than every other value.

namespace dodiff {

/// Options for sort() and argsort().
struct SortOptions {
  /// Sorts from the largest element to the smallest.
  bool descending = false;
};

/// Sorts the elements along `axis`, in ascending order by default.
DODIFF_API Variable sort(const Input& x, Integer axis = -1, const SortOptions& options = {});
/// Returns the int64 indices that would sort `x` along `axis`.
DODIFF_API Variable argsort(const Input& x, Integer axis = -1, const SortOptions& options = {});

/// Selected elements, with their positions in the input.
struct Picked {
  /// The selected elements.
  Variable values;
  /// Their indices, as int64.
  Variable indices;
};

/// Options for top_k().
struct TopKOptions {
  /// The axis to select along.
  Integer axis = -1;
  /// Selects the smallest elements instead, in ascending order.
  bool smallest = false;
};

/// Returns the `k` largest elements along an axis, in descending order.
DODIFF_API Picked top_k(const Input& x, const Integers& k, const TopKOptions& options = {});

/// Options for searchsorted().
struct SearchOptions {
  /// Returns the position after any equal elements. The default is the position before them.
  bool right = false;
};

/// For each of `values`, returns the int64 index at which inserting it would keep the last axis of `sorted` in order.
/// The leading axes of `values` must match the other axes of `sorted`.
DODIFF_API Variable searchsorted(const Input& sorted, const Input& values, const SearchOptions& options = {});

/// Returns true for each element of `x` that equals an element of `set`.
DODIFF_API Variable is_in(const Input& x, const Input& set);
/// Returns the elements of the vector `x` that are not in `set`, in their original order.
DODIFF_API Picked list_difference(const Input& x, const Input& set);

}  // namespace dodiff
