#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Tensor contractions: sums of products over chosen axes. They are computed with matmul.

namespace dodiff {

/// Computes an Einstein summation as NumPy does, such as `"bij,bjk->bik"`, `"...ii->...i"` or `"ij,jk,kl"`.
///
/// Without `->`, the result has the axes of the ellipsis, followed by the labels that occur once, in alphabetical
/// order. Axes of size 1 are broadcast. Operands are multiplied in pairs, starting with the cheapest pair.
DODIFF_API Variable einsum(std::string_view equation, const Variables& operands,
                           SourceLocation where = SourceLocation::current());

/// Contracts axis `axes_a[i]` of `a` with axis `axes_b[i]` of `b`, for each i. The result has the remaining axes of
/// `a`, followed by the remaining axes of `b`.
DODIFF_API Variable tensordot(const Input& a, const Input& b, const Integers& axes_a, const Integers& axes_b);
/// Contracts the last `count` axes of `a` with the first `count` axes of `b`. A count of 0 gives the outer product.
DODIFF_API Variable tensordot(const Input& a, const Input& b, Integer count = 2);

}  // namespace dodiff
