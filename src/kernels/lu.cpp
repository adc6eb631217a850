#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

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

  // L^-1 times the rows of b in that order, for a matrix that is not tall.
  void eliminate(Dense& b) const {
    for (Eigen::Index i = 0; i < swaps.size(); ++i) b.row(i).swap(b.row(swaps[i]));
    packed.leftCols(swaps.size()).triangularView<Eigen::UnitLower>().solveInPlace(b);
  }
};

Factors factorize(Dense a) {
  const Eigen::Index rank = std::min(a.rows(), a.cols());
  Factors factors{.packed = std::move(a), .swaps = Eigen::VectorXi(rank)};
  if (rank == 0) return factors;
  // PartialPivLU takes only squares, but the routine behind it takes tall matrices too.
  auto left = factors.packed.leftCols(rank);
  Eigen::Transpositions<Eigen::Dynamic> swaps(rank);
  Eigen::internal::partial_lu_inplace(left, swaps, factors.swap_count);
  factors.swaps = swaps.indices();
  if (const Eigen::Index extra = factors.packed.cols() - rank; extra > 0) {
    Dense right = factors.packed.rightCols(extra);
    factors.eliminate(right);
    factors.packed.rightCols(extra) = right;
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
    const Factors factors = factorize(read_matrix(slot));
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
    const double value = determinant_of(factorize(read_matrix(slot))).value();
    slot.write(0, &value, 1, 1);
  });
}

Kernel slogdet(const Matrices& matrices) {
  return for_each_matrix(matrices, kCost, [](const MatrixSlot& slot) {
    const auto [fraction, exponent] = determinant_of(factorize(read_matrix(slot)));
    const double sign = fraction == 0 || std::isnan(fraction) ? fraction : std::copysign(1.0, fraction);
    const double logarithm = std::log(2 * std::abs(fraction)) + (exponent - 1) * std::numbers::ln2;
    slot.write(0, &sign, 1, 1);
    slot.write(1, &logarithm, 1, 1);
  });
}

Dense regular_cofactors(Dense a) {
  const Factors factors = factorize(std::move(a));
  const double determinant = determinant_of(factors).value();
  if (!std::isnormal(determinant)) return {};
  Dense adjugate = Dense::Identity(factors.packed.rows(), factors.packed.cols());
  factors.eliminate(adjugate);
  factors.packed.triangularView<Eigen::Upper>().solveInPlace(adjugate);
  adjugate *= determinant;
  if (!adjugate.allFinite()) return {};
  return adjugate.transpose();
}

}  // namespace dodiff::kernels
