#pragma once

#include <cstdint>

#include "kernels/linalg/workspace.hpp"

// Householder reflections 1 - scale v v^T, where the first element of v that is not 0 is 1.
namespace dodiff::kernels {

struct Reflection {
  double scale;
  // The one element that it leaves of the column.
  double length;
  // v is the column, less `length` in its first element, times this.
  double factor;
};

// Finds the reflection that clears a column of a workspace's matrix below row `first`, and replaces the column with its
// v. Some of the rows above `first` become 0, and the others are not read again. The matrix's largest element is
// near 1.
Reflection make_reflection(const Workspace& space, const View& a, std::int64_t column, std::int64_t first);

// The orthogonal product of the reflections that make_reflection left in the columns of a matrix, each from its
// diagonal or from just below.
struct Reflections {
  View vectors;
  const double* scales = nullptr;
};

// Multiplies a workspace's matrix by the reflections from the left. If it is the identity, its zeros are skipped.
void apply(Workspace space, const Reflections& reflections, const View& target, bool is_identity = false);

// The QR factorisation. Q's vectors replace `a`, and R is written over the zeros of `r`.
Reflections triangularize(Workspace& space, const View& a, const View& r);

// Enough for triangularize() with so many reflections, and for apply() after it, on at most so many columns.
std::int64_t reflections_memory(std::int64_t count, std::int64_t columns);

}  // namespace dodiff::kernels
