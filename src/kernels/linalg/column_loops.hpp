#pragma once

#include <cstdint>

#include "kernels/linalg/view.hpp"

// The matrix-vector loops of the reductions. Every column is a whole number of groups long, so none needs a masked
// tail.
namespace dodiff::kernels {

// As many rows as fill a cache line, and the widest vector.
inline constexpr std::int64_t kRowGroup = 8;

constexpr std::int64_t group_start(std::int64_t row) { return row / kRowGroup * kRowGroup; }
constexpr std::int64_t padded(std::int64_t rows) { return group_start(rows + kRowGroup - 1); }

// A reflection 1 - scale u u^T from the left, and the row that it finishes.
struct LeftReflection {
  const double* u;
  double scale;
  std::int64_t row;
  // One element for each column j: y[j] becomes -scale (y[j] + a_j . u), and then r[j] += a(row, j) + y[j].
  double* y;
  double* r;
};

struct ColumnLoops {
  // The greatest magnitude, or NaN if an element is not finite.
  double (*largest)(const View& a);
  void (*scale)(const View& a, double factor);
  double (*dot)(const double* x, const double* y, std::int64_t rows);
  // y = a^T x.
  void (*dots)(const View& a, const double* x, double* y);
  // y += a x.
  void (*add_product)(const View& a, const double* x, double* y);
  // a -= scale v v^T a.
  void (*reflect)(const View& a, const double* v, double scale);
  // Adds to y the terms of a x that the columns [begin, end) of a symmetric matrix hold. It reads the lower triangle,
  // and the whole of each group's square on the diagonal. `begin` is a multiple of 4.
  void (*add_symmetric_product)(const View& a, std::int64_t begin, std::int64_t end, const double* x, double* y);
  // Computes the reflection's y and r, and x += a r, in one pass over a.
  void (*reflect_and_multiply)(const View& a, const LeftReflection& reflection, double* x);
};

// Those of the instruction set in use.
ColumnLoops column_loops();

}  // namespace dodiff::kernels
