#include "kernels/linalg/eigen_panels.hpp"
// After the header that configures Eigen.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace dodiff::kernels {
namespace {

constexpr double kCost = 2.0 / 3;

// The rows of a matrix in another order are L U.
struct Factors {
  // L below the diagonal, and U from it on.
  Dense packed;
  // Row i was swapped with this row, for each i in turn.
  Eigen::VectorXi swaps;
  int swap_count = 0;

  // Makes `count` of those swaps, from the `first` on, in other columns.
  void swap_rows(Eigen::Index first, Eigen::Index count, Eigen::Ref<Dense> columns) const {
    for (Eigen::Index j = 0; j < columns.cols(); ++j) {
      for (Eigen::Index i = first; i < first + count; ++i) std::swap(columns(i, j), columns(swaps[i], j));
    }
  }
};

// Factorises `width` columns from column `first` on, one at a time. It swaps rows within those columns only.
void factorize_panel(Factors& factors, Eigen::Index first, Eigen::Index width) {
  auto panel = factors.packed.block(first, first, factors.packed.rows() - first, width);
  for (Eigen::Index j = 0; j < width; ++j) {
    const Eigen::Index below = panel.rows() - j - 1;
    Eigen::Index distance = 0;
    const double greatest = panel.col(j).tail(below + 1).cwiseAbs().maxCoeff(&distance);
    factors.swaps[first + j] = static_cast<int>(first + j + distance);
    auto multipliers = panel.col(j).tail(below);
    if (greatest != 0) {
      if (distance != 0) {
        panel.row(j).swap(panel.row(j + distance));
        ++factors.swap_count;
      }
      multipliers /= panel(j, j);
    }
    for (Eigen::Index later = j + 1; later < width; ++later)
      panel.col(later).tail(below) -= panel(j, later) * multipliers;
  }
}

Factors factorize(const MatrixSlot& slot, Dense matrix) {
  const Eigen::Index rank = std::min(matrix.rows(), matrix.cols());
  Factors factors{.packed = std::move(matrix), .swaps = Eigen::VectorXi(rank)};
  Dense& a = factors.packed;
  for (Eigen::Index k = 0; k < rank; k += kPanelWidth) {
    const Eigen::Index width = std::min(kPanelWidth, rank - k);
    const Eigen::Index below = a.rows() - k - width;
    const Eigen::Index beside = a.cols() - k - width;
    factorize_panel(factors, k, width);
    const auto panel = a.block(k, k, width + below, width);
    factors.swap_rows(k, width, a.leftCols(k));
    if (beside == 0) break;
    factors.swap_rows(k, width, a.rightCols(beside));
    auto upper = a.block(k, k + width, width, beside);
    solve_panel<Eigen::UnitLower>(panel.topRows(width), upper);
    subtract_product(slot, panel.bottomRows(below), upper, a.bottomRightCorner(below, beside));
  }
  return factors;
}

// fraction * 2^exponent, so that no partial product overflows.
struct Determinant {
  double fraction;
  int exponent;
  double value() const { return std::ldexp(fraction, exponent); }
};

Determinant determinant_of(const Factors& factors) {
  Determinant result{.fraction = factors.swap_count % 2 == 0 ? 1.0 : -1.0, .exponent = 0};
  for (Eigen::Index i = 0; i < factors.packed.rows(); ++i) {
    int exponent = 0;
    result.fraction = std::frexp(result.fraction * factors.packed(i, i), &exponent);
    if (std::isfinite(result.fraction)) result.exponent += exponent;
  }
  // Pivoting may pass over a NaN beside a column of zeros.
  if (result.fraction == 0) result.fraction = factors.packed.hasNaN() ? std::numeric_limits<double>::quiet_NaN() : 0;
  return result;
}

}  // namespace

Kernel lu(const Matrices& matrices) {
  return for_each_matrix(matrices, kCost, [](const MatrixSlot& slot) {
    const Factors factors = factorize(slot, read_matrix(slot));
    const Eigen::Index rank = factors.swaps.size();
    write_matrix(slot, 0, factors.packed.leftCols(rank).triangularView<Eigen::UnitLower>());
    write_matrix(slot, 1, factors.packed.topRows(rank).triangularView<Eigen::Upper>());
    std::int64_t* order = slot.integers(2, slot.rows());
    std::iota(order, order + slot.rows(), std::int64_t{0});
    for (Eigen::Index i = 0; i < rank; ++i) std::swap(order[i], order[factors.swaps[i]]);
  });
}

Kernel det(const Matrices& matrices) {
  return for_each_matrix(matrices, kCost, [](const MatrixSlot& slot) {
    const double value = determinant_of(factorize(slot, read_matrix(slot))).value();
    slot.write(0, &value, 1, 1);
  });
}

Kernel slogdet(const Matrices& matrices) {
  return for_each_matrix(matrices, kCost, [](const MatrixSlot& slot) {
    const auto [fraction, exponent] = determinant_of(factorize(slot, read_matrix(slot)));
    const double sign = fraction == 0 || std::isnan(fraction) ? fraction : std::copysign(1.0, fraction);
    const double logarithm = std::log(2 * std::abs(fraction)) + (exponent - 1) * std::numbers::ln2;
    slot.write(0, &sign, 1, 1);
    slot.write(1, &logarithm, 1, 1);
  });
}

Dense regular_cofactors(const MatrixSlot& slot, Dense a) {
  const Factors factors = factorize(slot, std::move(a));
  const double determinant = determinant_of(factors).value();
  if (!std::isnormal(determinant)) return {};
  Dense adjugate = Dense::Identity(factors.packed.rows(), factors.packed.cols());
  factors.swap_rows(0, adjugate.rows(), adjugate);
  solve_in_panels<Eigen::UnitLower>(slot, factors.packed, adjugate);
  solve_in_panels<Eigen::Upper>(slot, factors.packed, adjugate);
  adjugate *= determinant;
  if (!std::isfinite(adjugate.sum())) return {};
  return adjugate.transpose();
}

}  // namespace dodiff::kernels
