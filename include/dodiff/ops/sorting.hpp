#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that order elements. NaN counts as greater than everything, and equal elements keep their order.
namespace dodiff {

struct SortOptions {
  bool descending = false;
};

/// The elements along `axis`, in rising order by default.
Variable sort(const Input& x, Integer axis = -1, const SortOptions& options = {});
/// The positions, as int64, from which sort takes its elements.
Variable argsort(const Input& x, Integer axis = -1, const SortOptions& options = {});

/// Elements, and their positions as int64.
struct Picked {
  Variable values;
  Variable indices;
};

struct TopKOptions {
  std::int64_t axis = -1;
  /// Takes the least elements instead, in rising order.
  bool smallest = false;
};

/// The k greatest elements along an axis, in falling order.
Picked top_k(const Input& x, const Integers& k, const TopKOptions& options = {});

struct SearchOptions {
  /// Gives the place after equal elements, instead of that before them.
  bool right = false;
};

/// For each of `values`, the place along the last axis of `sorted`, as int64, at which it would keep the order.
/// `values` starts with the other axes of `sorted`.
Variable searchsorted(const Input& sorted, const Input& values, const SearchOptions& options = {});

/// Whether each element of x equals some element of `set`.
Variable is_in(const Input& x, const Input& set);
/// The elements of the vector x that are not in `set`, in their order.
Picked list_difference(const Input& x, const Input& set);

}  // namespace dodiff
