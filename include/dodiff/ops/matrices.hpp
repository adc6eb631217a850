#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Diagonals and triangles of the matrices in the last two axes, in any type. Diagonal `offset` holds the elements
// (i, i + offset), so a positive one lies above the main diagonal.
namespace dodiff {

/// Ones on a diagonal. `shape` is [..., rows, columns], or one size for a square.
Variable eye(const Graph& graph, DType dtype, const Integers& shape, Integer offset = 0);
/// Ones on and below a diagonal.
Variable tri(const Graph& graph, DType dtype, const Integers& shape, Integer offset = 0);

/// x on and below, or on and above, a diagonal, and zeros elsewhere. The offset may be an integer variable.
Variable tril(const Input& x, const Integers& offset = 0);
Variable triu(const Input& x, const Integers& offset = 0);
/// x within that many diagonals below and above the main one. A negative count keeps the whole triangle.
Variable band_part(const Input& x, const Integers& below, const Integers& above);

/// A diagonal's elements, as the last axis.
Variable diagonal(const Input& x, Integer offset = 0);
/// The least square matrices that have x's last axis as a diagonal.
Variable diag_embed(const Input& x, Integer offset = 0);
/// x with a diagonal replaced by `values`, which are broadcast to it.
Variable set_diagonal(const Input& x, const Input& values, Integer offset = 0);
/// The sum of a diagonal.
Variable trace(const Input& x, Integer offset = 0);

/// A tensor with x's axes twice, which has x[i...] at [i..., i...]. Of a vector, it is the diagonal matrix.
Variable diag(const Input& x);
/// The inverse of diag.
Variable diag_part(const Input& x);

/// The cross product of the vectors of size 3 along `axis`, which is counted in the broadcast shape.
Variable cross(const Input& a, const Input& b, Integer axis = -1);

}  // namespace dodiff
