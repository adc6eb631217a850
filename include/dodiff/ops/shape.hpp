#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that rearrange elements. A negative axis counts from the end.
namespace dodiff {

/// A new variable with x's value.
Variable identity(const Input& x);
/// x, with no gradient flowing back through it.
Variable stop_gradient(const Input& x);

/// x's sizes, as int64[rank]. It does not keep x's elements alive.
Variable shape_of(const Input& x);
/// The size of one axis, as an int64 scalar.
Variable size_at(const Input& x, Integer axis);
/// The number of elements, as an int64 scalar.
Variable element_count(const Input& x);

/// One size may be -1, for whatever is left.
Variable reshape(const Input& x, const Integers& shape);
/// Joins the axes from `axis` on into one.
Variable flatten(const Input& x, Integer axis = 1);
/// Inserts axes of size 1, counted in the result.
Variable expand_dims(const Input& x, const Integers& axes);
/// Removes the given axes, which must have size 1.
Variable squeeze(const Input& x, const Integers& axes);
/// The result's axis i is x's axis axes[i]. By default the axes are reversed.
Variable transpose(const Input& x, const Integers& axes = {});
/// Moves one axis, and keeps the order of the others.
Variable move_axis(const Input& x, Integer from, Integer to);

/// Repeats x to `shape`, as NumPy broadcasts.
Variable broadcast_to(const Input& x, const Integers& shape);
/// Undoes broadcasting: sums x down to `shape`.
Variable sum_to(const Input& x, const Integers& shape);

/// NumPy's start:stop:step on each of `axes` (by default the first ones): negative bounds count from the end, and
/// bounds out of range are clipped.
Variable slice(const Input& x, const Integers& starts, const Integers& stops, const Integers& axes = {},
               const Integers& steps = {});
/// x at one position of `axis`, without that axis.
Variable select(const Input& x, Integer axis, Integer index);
/// Reverses the given axes.
Variable flip(const Input& x, const Integers& axes);
/// Adds zeros: `pads` has the counts before each axis, and then those after.
Variable pad(const Input& x, const Integers& pads);

/// Joins tensors along `axis`. Their other sizes agree.
Variable concatenate(const Variables& parts, Integer axis = 0, SourceLocation where = SourceLocation::current());
/// Joins equal shapes along a new axis.
Variable stack(const Variables& parts, Integer axis = 0, SourceLocation where = SourceLocation::current());
/// Cuts `axis` into `count` equal parts.
Variables split(const Input& x, Integer count, Integer axis = 0);

}  // namespace dodiff
