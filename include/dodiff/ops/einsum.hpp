#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/graph.hpp"

// Sums of products over named axes, computed by matmul.
namespace dodiff {

/// NumPy's einsum, such as "bij,bjk->bik", "...ii->...i" or "ij,jk,kl". Without "->", the result has the axes of the
/// ellipsis and then the labels that occur once, in alphabetical order. Axes of size 1 are broadcast. Operands are
/// multiplied in pairs, the cheapest first.
Variable einsum(std::string_view equation, const Variables& operands, SourceLocation where = SourceLocation::current());

/// Sums the products over axes_a[i] of a and axes_b[i] of b. The result has a's other axes, and then b's.
Variable tensordot(const Input& a, const Input& b, const Integers& axes_a, const Integers& axes_b);
/// The same over the last `count` axes of a and the first of b. With 0 it is the outer product.
Variable tensordot(const Input& a, const Input& b, Integer count = 2);

}  // namespace dodiff
