#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Writing at indices, and reading at several at once; gather and scatter_add are in indexing.hpp. Each op returns a
// changed copy. A negative index counts from the end, and one that is out of range is an error when the graph runs.
namespace dodiff {

/// How an update meets what is there. Updates at a repeated index apply in order: the last of them wins `replace` and
/// takes its gradient, and ties in `min` and `max` share theirs.
enum class ScatterMode : std::uint8_t { replace, add, multiply, min, max };

/// x, with `updates` applied to the slices that gather would read.
Variable scatter(const Input& x, const Input& indices, const Input& updates, Integer axis = 0,
                 ScatterMode mode = ScatterMode::replace);
Variable scatter_subtract(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
Variable scatter_multiply(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
/// Divides each slice by the product of its updates.
Variable scatter_divide(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
Variable scatter_min(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);
Variable scatter_max(const Input& x, const Input& indices, const Input& updates, Integer axis = 0);

/// x, with `updates` applied to the elements that gather_elements would read.
Variable scatter_elements(const Input& x, const Input& indices, const Input& updates, Integer axis = 0,
                          ScatterMode mode = ScatterMode::replace);

/// The slices of x at coordinates, which lie along the last axis of `indices`. Both share their first `batch_axes`
/// axes, and the coordinates are for the axes after those.
Variable gather_nd(const Input& x, const Input& indices, Integer batch_axes = 0);
/// x, with `updates` applied to the slices that gather_nd would read.
Variable scatter_nd(const Input& x, const Input& indices, const Input& updates,
                    ScatterMode mode = ScatterMode::replace);
/// The row-major position in `shape`, as int64, of the coordinates along the last axis of `indices`.
Variable ravel_index(const Input& indices, const Integers& shape);

/// x, with `update` written along `axis` from the scalar `start` on. A new start needs no new plan.
Variable dynamic_update_slice(const Input& x, const Input& start, const Input& update, Integer axis = 0);

/// The permutation that undoes the one along the last axis. A repeated entry is an error.
Variable invert_permutation(const Input& permutation);

}  // namespace dodiff
