#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Diagonals and triangles of the matrices in the last two axes. The ops accept any element type.
///
/// `offset` selects the diagonal with the elements `(i, i + offset)`, so a positive offset is above the main diagonal.

namespace dodiff {

/// Creates matrices with ones on a diagonal. `shape` is `[..., rows, columns]`, or a single size for a square matrix.
DODIFF_API Variable eye(const Graph& graph, DType dtype, const Integers& shape, Integer offset = 0);
/// Creates matrices with ones on and below a diagonal.
DODIFF_API Variable tri(const Graph& graph, DType dtype, const Integers& shape, Integer offset = 0);

/// Keeps the elements on and below a diagonal, and zeroes the rest. `offset` may be an integer variable.
DODIFF_API Variable tril(const Input& x, const Integers& offset = 0);
/// Keeps the elements on and above a diagonal, and zeroes the rest. `offset` may be an integer variable.
DODIFF_API Variable triu(const Input& x, const Integers& offset = 0);
/// Keeps the main diagonal, `below` diagonals below it and `above` diagonals above it, and zeroes the rest. A negative
/// count keeps that whole triangle.
DODIFF_API Variable band_part(const Input& x, const Integers& below, const Integers& above);

/// Returns the elements of a diagonal, along the result's last axis.
DODIFF_API Variable diagonal(const Input& x, Integer offset = 0);
/// Creates the smallest square matrices that have the last axis of `x` on a diagonal.
DODIFF_API Variable diag_embed(const Input& x, Integer offset = 0);
/// Returns a copy of `x` with a diagonal replaced by `values`, which are broadcast to it.
DODIFF_API Variable set_diagonal(const Input& x, const Input& values, Integer offset = 0);
/// Returns the sum of a diagonal.
DODIFF_API Variable trace(const Input& x, Integer offset = 0);

/// Creates a diagonal tensor that has the axes of `x` twice, with `x[i...]` at `[i..., i...]`. For a vector, the result
/// is a diagonal matrix.
DODIFF_API Variable diag(const Input& x);
/// Extracts the diagonal of such a tensor. It is the inverse of diag().
DODIFF_API Variable diag_part(const Input& x);

/// Computes the cross product of vectors of size 3 along `axis`. The axis refers to the broadcast shape.
DODIFF_API Variable cross(const Input& a, const Input& b, Integer axis = -1);

}  // namespace dodiff
