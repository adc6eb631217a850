#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that write at indices, and ops that index several axes at once. gather() and scatter_add() are in indexing.hpp.
///
/// An op that writes returns a modified copy of `x`. A negative index counts from the end. An index that is out of
/// range is an error at run time.

namespace dodiff {

/// Selects how an update is combined with the existing value. Updates at a repeated index are applied in order. With
/// `replace`, the last update is kept and gets the gradient. With `min` and `max`, tied values share the gradient.
enum class ScatterMode : std::uint8_t { replace, add, multiply, min, max };

/// Applies `updates` to the slices of `x` that gather() would read.
DODIFF_API Variable scatter(const Input& x, const Input& indices, const Input& updates, Integer axis = 0,
                            ScatterMode mode = ScatterMode::replace);
/// Subtracts `updates` from the slices at `indices`.
DODIFF_API Variable scatter_subtract(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
/// Multiplies the slices at `indices` by `updates`.
DODIFF_API Variable scatter_multiply(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
/// Divides each slice at `indices` by the product of its updates.
DODIFF_API Variable scatter_divide(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
/// Replaces the slices at `indices` with the elementwise minimum of the slice and its updates.
DODIFF_API Variable scatter_min(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
/// Replaces the slices at `indices` with the elementwise maximum of the slice and its updates.
DODIFF_API Variable scatter_max(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// Applies `updates` to the elements of `x` that gather_elements() would read.
DODIFF_API Variable scatter_elements(const Input& x, const Input& indices, const Input& updates, Integer axis = 0,
                                     ScatterMode mode = ScatterMode::replace);

/// Takes slices of `x` at the coordinates that the last axis of `indices` holds. The first `batch_axes` axes of `x` and
/// `indices` are shared batch axes, and the coordinates refer to the axes after them.
DODIFF_API Variable gather_nd(const Input& x, const Input& indices, Integer batch_axes = 0);
/// Applies `updates` to the slices of `x` that gather_nd() would read.
DODIFF_API Variable scatter_nd(const Input& x, const Input& indices, const Input& updates,
                               ScatterMode mode = ScatterMode::replace);
/// Converts the coordinates in the last axis of `indices` to flat, row-major int64 indices into `shape`.
DODIFF_API Variable ravel_index(const Input& indices, const Integers& shape);

/// Writes `update` into `x` along `axis`, beginning at the scalar `start`. A different `start` needs no recompilation.
DODIFF_API Variable dynamic_update_slice(const Input& x, const Input& start, const Input& update, Integer axis = 0);

/// Returns the inverse of the permutation along the last axis. A repeated entry is an error.
DODIFF_API Variable invert_permutation(const Input& permutation);

}  // namespace dodiff
