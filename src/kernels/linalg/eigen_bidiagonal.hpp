#pragma once

#include "kernels/linalg/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/Householder>
#include <utility>

// Golub and Kahan's reduction of a matrix to two diagonals, by reflections from the left and the right in turn.
namespace dodiff::kernels {

// The matrix is U B V^T. Each reflection is 1 - scale w w^T, where the first element of w is 1 and is not stored.
struct Bidiagonal {
  // The matrix may be neither wide nor empty.
  explicit Bidiagonal(Dense matrix)
      : packed(std::move(matrix)),
        diagonal(packed.cols()),
        beside(packed.cols() - 1),
        left_scales(packed.cols()),
        right_scales(packed.cols() - 1) {
    Eigen::Index done = 0;
    for (; packed.cols() - done >= kLeastColumnsForBlock; done += kBlockWidth) reduce_block(done);
    reduce_rest(done);
  }

  // U's reflections lie in the columns, below the diagonal. V's lie in the rows, past the element beside the diagonal.
  Dense packed;
  // The two diagonals of B.
  Eigen::VectorXd diagonal;
  Eigen::VectorXd beside;
  Eigen::VectorXd left_scales;
  Eigen::VectorXd right_scales;

 private:
  static constexpr Eigen::Index kBlockWidth = 32;
  static constexpr Eigen::Index kLeastColumnsForBlock = 48;

  // Applies each reflection as soon as it is known.
  void reduce_rest(Eigen::Index first) {
    Eigen::VectorXd scratch(packed.rows());
    for (Eigen::Index k = first; k < packed.cols(); ++k) {
      const Eigen::Index height = packed.rows() - k;
      const Eigen::Index width = packed.cols() - k - 1;
      auto column = packed.col(k).tail(height);
      column.makeHouseholderInPlace(left_scales[k], diagonal[k]);
      if (width == 0) return;
      packed.bottomRightCorner(height, width)
          .applyHouseholderOnTheLeft(column.tail(height - 1), left_scales[k], scratch.data());
      auto row = packed.row(k).tail(width);
      row.makeHouseholderInPlace(right_scales[k], beside[k]);
      packed.bottomRightCorner(height - 1, width)
          .applyHouseholderOnTheRight(row.tail(width - 1).transpose(), right_scales[k], scratch.data());
    }
  }

  // Reduces a block of rows and columns, and updates the rest of the matrix once. Until then, the true matrix is
  // a - L y^T - x R, where the columns of L are the block's left reflections and the rows of R its right ones.
  void reduce_block(Eigen::Index first) {
    auto a = packed.bottomRightCorner(packed.rows() - first, packed.cols() - first);
    Dense x(a.rows(), kBlockWidth);
    Dense y(a.cols(), kBlockWidth);
    Eigen::VectorXd overlaps(kBlockWidth);
    for (Eigen::Index k = 0; k < kBlockWidth; ++k) {
      const Eigen::Index height = a.rows() - k;
      const Eigen::Index width = a.cols() - k - 1;
      const auto lefts = a.block(k, 0, height, k);
      const auto rights = a.block(0, k + 1, k, width);
      const auto earlier_x = x.block(k, 0, height, k);
      const auto all_y = y.block(k + 1, 0, width, k + 1);
      auto earlier = overlaps.head(k);

      auto column = a.col(k).tail(height);
      column -= lefts * y.row(k).head(k).transpose();
      column -= earlier_x * a.col(k).head(k);
      column.makeHouseholderInPlace(left_scales[first + k], diagonal[first + k]);
      column[0] = 1;

      auto new_y = y.col(k).tail(width);
      new_y.noalias() = a.bottomRightCorner(height, width).transpose() * column;
      earlier.noalias() = lefts.transpose() * column;
      new_y.noalias() -= all_y.leftCols(k) * earlier;
      earlier.noalias() = earlier_x.transpose() * column;
      new_y.noalias() -= rights.transpose() * earlier;
      new_y *= left_scales[first + k];

      auto row = a.row(k).tail(width).transpose();
      row -= all_y * a.row(k).head(k + 1).transpose();
      row -= rights.transpose() * x.row(k).head(k).transpose();
      row.makeHouseholderInPlace(right_scales[first + k], beside[first + k]);
      row[0] = 1;

      auto new_x = x.col(k).tail(height - 1);
      new_x.noalias() = a.bottomRightCorner(height - 1, width) * row;
      earlier.noalias() = rights * row;
      new_x.noalias() -= earlier_x.bottomRows(height - 1) * earlier;
      overlaps.head(k + 1).noalias() = all_y.transpose() * row;
      new_x.noalias() -= a.block(k + 1, 0, height - 1, k + 1) * overlaps.head(k + 1);
      new_x *= right_scales[first + k];
    }
    auto rest = a.bottomRightCorner(a.rows() - kBlockWidth, a.cols() - kBlockWidth);
    rest.noalias() -= a.bottomLeftCorner(rest.rows(), kBlockWidth) * y.bottomRows(rest.cols()).transpose();
    rest.noalias() -= x.bottomRows(rest.rows()) * a.topRightCorner(kBlockWidth, rest.cols());
  }
};

}  // namespace dodiff::kernels
