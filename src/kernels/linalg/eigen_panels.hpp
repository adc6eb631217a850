#pragma once

#include "dodiff/compiler.h"
#include "kernels/linalg/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <algorithm>

// Eigen is built for the oldest instruction set, on which its matrix products take several times as long as ours. So it
// factorises one narrow panel at a time, and our products bring the rest of the matrix up to date.
namespace dodiff::kernels {

inline constexpr Eigen::Index kPanelWidth = 16;

// c = a b or c += a b, for blocks of matrices and their transposes. Gemm is row-major, so it is given c^T = b^T a^T.
template <class A, class B>
void multiply_blocks(const MatrixSlot& slot, const A& a, const B& b, Eigen::Ref<Dense> c, bool accumulate) {
  if (c.size() == 0) return;
  slot.multiply({.rows = c.cols(), .depth = a.cols(), .columns = c.rows()}, {b.data(), b.colStride(), b.rowStride()},
                {a.data(), a.colStride(), a.rowStride()}, {c.data(), c.colStride()}, accumulate);
}

template <class A, class B>
Dense block_product(const MatrixSlot& slot, const A& a, const B& b) {
  Dense c(a.rows(), b.cols());
  multiply_blocks(slot, a, b, c, false);
  return c;
}

// c -= panel b.
template <class B>
void subtract_product(const MatrixSlot& slot, Dense panel, const B& b, const Eigen::Ref<Dense>& c) {
  panel = -panel;
  multiply_blocks(slot, panel, b, c, true);
}

// Replaces a few rows with t^-1 times them, where t is the triangle `kMode` of `corner`. Padded to a whole panel, each
// column is solved in registers.
template <int kMode>
void solve_panel(const Eigen::Ref<const Dense>& corner, Eigen::Ref<Dense> rows) {
  constexpr bool kLower = (kMode & Eigen::Lower) != 0;
  Eigen::Matrix<double, kPanelWidth, kPanelWidth> t;
  t.setIdentity().topLeftCorner(corner.rows(), corner.cols()) = corner;
  for (Eigen::Index column = 0; column < rows.cols(); ++column) {
    Eigen::Matrix<double, kPanelWidth, 1> x;
    x.setZero().head(rows.rows()) = rows.col(column);
    DODIFF_UNROLL(16)
    for (Eigen::Index step = 0; step < kPanelWidth; ++step) {
      const Eigen::Index j = kLower ? step : kPanelWidth - 1 - step;
      if constexpr ((kMode & Eigen::UnitDiag) == 0) x[j] /= t(j, j);
      DODIFF_UNROLL(16)
      for (Eigen::Index i = 0; i < kPanelWidth; ++i) {
        if (kLower ? i > j : i < j) x[i] -= t(i, j) * x[j];
      }
    }
    rows.col(column) = x.head(rows.rows());
  }
}

// Replaces b with t^-1 b, where t is the triangle `kMode` of a's leading square.
template <int kMode>
void solve_in_panels(const MatrixSlot& slot, const Dense& a, Dense& b) {
  constexpr bool kLower = (kMode & Eigen::Lower) != 0;
  for (Eigen::Index done = 0; done < b.rows(); done += kPanelWidth) {
    const Eigen::Index width = std::min(kPanelWidth, b.rows() - done);
    const Eigen::Index rest = b.rows() - done - width;
    const Eigen::Index first = kLower ? done : rest;
    const Eigen::Index others = kLower ? done + width : 0;
    auto solved = b.block(first, 0, width, b.cols());
    solve_panel<kMode>(a.block(first, first, width, width), solved);
    subtract_product(slot, a.block(others, first, rest, width), solved, b.middleRows(others, rest));
  }
}

}  // namespace dodiff::kernels
