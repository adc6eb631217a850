#include "kernels/eigen_matrices.hpp"
// After the header that configures Eigen.
#include <Eigen/SVD>
#include <algorithm>

#include "base/message.hpp"

namespace dodiff::kernels {
namespace {

struct Factors {
  Dense u;
  Dense s;
  Dense v;
};

Factors factorize(const MatrixSlot& slot, Vectors vectors) {
  const Dense a = read_matrix(slot);
  const Eigen::Index rank = std::min(a.rows(), a.cols());
  const Eigen::Index left = vectors == Vectors::full ? a.rows() : rank;
  const Eigen::Index right = vectors == Vectors::full ? a.cols() : rank;
  if (rank == 0) return {.u = Dense::Identity(a.rows(), left), .s = {}, .v = Dense::Identity(a.cols(), right)};
  if (!a.allFinite())
    return {.u = not_numbers(a.rows(), left), .s = not_numbers(rank, 1), .v = not_numbers(a.cols(), right)};

  unsigned options = 0;
  if (vectors == Vectors::thin) options = Eigen::ComputeThinU | Eigen::ComputeThinV;
  if (vectors == Vectors::full) options = Eigen::ComputeFullU | Eigen::ComputeFullV;
  const Eigen::BDCSVD<Dense> solver(a, options);
  if (solver.info() != Eigen::Success) fail("the singular values of {} do not converge", slot.describe());
  if (vectors == Vectors::none) return {.u = {}, .s = solver.singularValues(), .v = {}};
  return {.u = solver.matrixU(), .s = solver.singularValues(), .v = solver.matrixV()};
}

}  // namespace

Kernel svd(const Matrices& matrices, Vectors vectors) {
  return for_each_matrix(matrices, vectors == Vectors::none ? 4 : 20, [vectors](const MatrixSlot& slot) {
    auto [u, s, v] = factorize(slot, vectors);
    if (vectors == Vectors::none) {
      write_matrix(slot, 0, s);
      return;
    }
    for (Eigen::Index column = 0; column < u.cols(); ++column) {
      if (make_positive(u, column) && column < s.size()) v.col(column) *= -1;
    }
    for (Eigen::Index column = s.size(); column < v.cols(); ++column) make_positive(v, column);
    write_matrix(slot, 0, u);
    write_matrix(slot, 1, s);
    write_matrix(slot, 2, v.transpose());
  });
}

}  // namespace dodiff::kernels
