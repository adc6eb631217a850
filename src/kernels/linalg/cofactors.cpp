#include "kernels/linalg/eigen_panels.hpp"
// After the header that configures Eigen.
#include <Eigen/LU>
#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

// Derivatives of the determinant, of any order, that hold at singular matrices too. Full pivoting turns the matrix into
// a diagonal one, on which the formulas that go through the inverse need only its smallest elements to be moved.
namespace dodiff::kernels {
namespace {

using Diagonal = Eigen::VectorXd;

// The coefficient of t_1 ... t_j in the cofactors of diag(d) + sum(t_i directions_i), where no d is 0. A set of bits
// numbers the product of those t.
Dense at_regular_diagonal(const MatrixSlot& slot, const Diagonal& d, const std::vector<Dense>& directions) {
  const std::size_t all = (std::size_t{1} << directions.size()) - 1;
  const Diagonal reciprocals = d.cwiseInverse();
  std::vector<Dense> inverse{reciprocals.asDiagonal()};
  std::vector<double> determinant{d.prod()};
  for (std::size_t set = 1; set <= all; ++set) {
    Dense sum = Dense::Zero(d.size(), d.size());
    for (std::size_t i = 0; i < directions.size(); ++i) {
      const std::size_t bit = std::size_t{1} << i;
      if (set == bit) sum -= directions[i] * reciprocals.asDiagonal();
      if (set != bit && (set & bit) != 0) subtract_product(slot, directions[i], inverse[set ^ bit], sum);
    }
    inverse.emplace_back(reciprocals.asDiagonal() * sum);

    // The determinant's slope along a direction is itself times the trace of the inverse times that direction.
    const Dense& first = directions[static_cast<std::size_t>(std::countr_zero(set))];
    const std::size_t rest = set & (set - 1);
    determinant.push_back(0);
    for (std::size_t part = 0; part <= rest; ++part) {
      if ((part & rest) == part)
        determinant[set] += determinant[part] * inverse[rest ^ part].cwiseProduct(first.transpose()).sum();
    }
  }
  Dense adjugate = Dense::Zero(d.size(), d.size());
  for (std::size_t part = 0; part <= all; ++part) adjugate += determinant[part] * inverse[all ^ part];
  return adjugate.transpose();
}

// The same for any d. The result is affine in each element, so it is the mean of its values on either side of one.
// Each of its terms leaves out only `order` elements, so it is zero if there are more zeros than that.
Dense at_diagonal(const MatrixSlot& slot, const Diagonal& d, const std::vector<Dense>& directions) {
  const std::size_t order = directions.size() + 1;
  const auto size = static_cast<std::size_t>(d.size());
  if (size == order) return at_regular_diagonal(slot, Diagonal::Ones(d.size()), directions);
  Dense sum = Dense::Zero(d.size(), d.size());
  if (size < order) return sum;
  std::vector<Eigen::Index> rising(size);
  std::iota(rising.begin(), rising.end(), 0);
  std::ranges::sort(rising, {}, [&](Eigen::Index i) { return std::pair(std::abs(d[i]), i); });
  const double shift = 2 * std::abs(d[rising[order]]);
  if (shift == 0) return sum;
  const std::size_t corners = std::size_t{1} << order;
  for (std::size_t signs = 0; signs < corners; ++signs) {
    Diagonal moved = d;
    for (std::size_t i = 0; i < order; ++i) moved[rising[i]] += ((signs >> i) & 1U) != 0 ? shift : -shift;
    sum += at_regular_diagonal(slot, moved, directions);
  }
  return sum / static_cast<double>(corners);
}

Dense product(const MatrixSlot& slot, const Dense& a, const Dense& b, const Dense& c) {
  return block_product(slot, block_product(slot, a, b), c);
}

Dense at_any_matrix(const MatrixSlot& slot, const Dense& a, std::vector<Dense> directions) {
  const auto is_zero = [](const Dense& direction) { return (direction.array() == 0).all(); };
  if (std::ranges::any_of(directions, is_zero)) return Dense::Zero(a.rows(), a.cols());
  const Eigen::FullPivLU<Dense> factors(a);
  if (!factors.matrixLU().allFinite()) return not_numbers(a.rows(), a.cols());
  const Diagonal d = factors.matrixLU().diagonal();
  Dense triangles = factors.matrixLU();
  for (Eigen::Index i = 0; i < d.size(); ++i) {
    if (d[i] != 0) triangles.row(i).tail(d.size() - i) /= d[i];
    triangles(i, i) = 1;
  }
  // left a right = diag(d), and both have determinant 1 or -1.
  Dense left = factors.permutationP().toDenseMatrix().cast<double>();
  solve_in_panels<Eigen::UnitLower>(slot, triangles, left);
  Dense unpermuted = Dense::Identity(a.rows(), a.cols());
  solve_in_panels<Eigen::Upper>(slot, triangles, unpermuted);
  const Dense right = factors.permutationQ() * unpermuted;
  const auto sign = static_cast<double>(factors.permutationP().determinant() * factors.permutationQ().determinant());
  for (Dense& direction : directions) direction = product(slot, left, direction, right);
  return sign * product(slot, left.transpose(), at_diagonal(slot, d, directions), right.transpose());
}

}  // namespace

Kernel cofactors(const Matrices& matrices, std::size_t directions) {
  return for_each_matrix(matrices, directions == 0 ? 3 : 12, [directions](const MatrixSlot& slot) {
    const Dense a = read_matrix(slot);
    // Only the cofactors themselves stay accurate through the inverse of a nearly singular matrix.
    Dense result = directions == 0 ? regular_cofactors(slot, a) : Dense();
    if (result.size() == 0) {
      std::vector<Dense> along;
      for (std::size_t input = 1; input <= directions; ++input) along.push_back(read_matrix(slot, input));
      result = at_any_matrix(slot, a, std::move(along));
    }
    write_matrix(slot, 0, result);
  });
}

}  // namespace dodiff::kernels
