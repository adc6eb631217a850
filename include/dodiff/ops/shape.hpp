#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that query shapes, and that reshape, slice and join tensors. A negative axis counts from the end.

namespace dodiff {

/// Returns a new variable with the same value as `x`.
DODIFF_API Variable identity(const Input& x);
/// Returns the value of `x`, and blocks gradients from flowing back to `x`.
DODIFF_API Variable stop_gradient(const Input& x);

/// Returns the sizes of `x`, as `int64[rank]`. It does not keep the elements of `x` in memory.
DODIFF_API Variable shape_of(const Input& x);
/// Returns the size of one axis, as an int64 scalar.
DODIFF_API Variable size_at(const Input& x, Integer axis);
/// Returns the number of elements, as an int64 scalar.
DODIFF_API Variable element_count(const Input& x);

/// Gives the elements a new shape. One size may be -1, and is then inferred from the number of elements.
DODIFF_API Variable reshape(const Input& x, const Integers& shape);
/// Merges `axis` and all axes after it into one axis.
DODIFF_API Variable flatten(const Input& x, Integer axis = 1);
/// Inserts axes of size 1. `axes` are their positions in the result.
DODIFF_API Variable expand_dims(const Input& x, const Integers& axes);
/// Removes the given axes, which must have size 1.
DODIFF_API Variable squeeze(const Input& x, const Integers& axes);
/// Permutes the axes: axis i of the result is axis `axes[i]` of `x`. By default the axes are reversed.
DODIFF_API Variable transpose(const Input& x, const Integers& axes = {});
/// Moves one axis, and keeps the order of the others.
DODIFF_API Variable move_axis(const Input& x, Integer from, Integer to);

/// Broadcasts `x` to `shape`, as NumPy does.
DODIFF_API Variable broadcast_to(const Input& x, const Integers& shape);
/// Sums `x` down to `shape`, over the axes that broadcasting would expand.
DODIFF_API Variable sum_to(const Input& x, const Integers& shape);

/// Applies NumPy's `start:stop:step` to each of `axes`, which default to the first axes. A negative bound counts from
/// the end, and a bound that is out of range is clipped.
DODIFF_API Variable slice(const Input& x, const Integers& starts, const Integers& stops, const Integers& axes = {},
                          const Integers& steps = {});
/// Takes the slice at `index` along `axis`, and removes that axis.
DODIFF_API Variable select(const Input& x, Integer axis, Integer index);
/// Reverses the order of the elements along the given axes.
DODIFF_API Variable flip(const Input& x, const Integers& axes);
/// Pads `x` with zeros. `pads` lists the amount before each axis, and then the amount after each.
DODIFF_API Variable pad(const Input& x, const Integers& pads);

/// Joins tensors along `axis`. Their other sizes must match. A literal fills one position along `axis`.
DODIFF_API Variable concatenate(const Variables& parts, Integer axis = 0,
                                SourceLocation where = SourceLocation::current());
/// Joins tensors of the same shape along a new axis. A literal takes the shape of the others.
DODIFF_API Variable stack(const Variables& parts, Integer axis = 0, SourceLocation where = SourceLocation::current());
/// Splits `x` into `count` equal parts along `axis`.
DODIFF_API Variables split(const Input& x, Integer count, Integer axis = 0);

}  // namespace dodiff
