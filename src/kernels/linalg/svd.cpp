#include "base/message.hpp"
#include "kernels/linalg/eigen_bases.hpp"
#include "kernels/linalg/eigen_bidiagonal.hpp"

namespace dodiff::kernels {
namespace {

struct Factors {
  Dense u;
  Dense s;
  Dense v;
};

// Of a finite matrix that is not wide, nor empty.
Factors factorize_tall(const OrthogonalLoops& loops, const MatrixSlot& slot, Dense a, Vectors vectors) {
  const Eigen::Index size = a.cols();
  const double scale = rescale(a);
  Bidiagonal reduced(std::move(a));
  Eigen::VectorXd& values = reduced.diagonal;
  Factors factors;
  if (vectors != Vectors::none) {
    const Dense& packed = reduced.packed;
    factors.u = expanded(slot, packed, reduced.left_scales, 0, vectors == Vectors::full ? packed.rows() : size);
    factors.v = expanded(slot, packed.topRows(size).transpose(), reduced.right_scales, 1, size);
  }
  if (!loops.diagonalize_upper({values.data(), reduced.beside.data(), size}, basis_of(factors.u),
                               basis_of(factors.v))) {
    fail(ErrorKind::numerical, "the singular values of {} do not converge", slot.describe());
  }
  for (Eigen::Index i = 0; i < factors.v.cols(); ++i) {
    if (values[i] < 0) factors.v.col(i) *= -1;
  }
  values = values.cwiseAbs() * scale;
  sort_values(values, false, {&factors.u, &factors.v});
  factors.s = values;
  return factors;
}

Factors factorize(const OrthogonalLoops& loops, const MatrixSlot& slot, Vectors vectors) {
  const Dense a = read_matrix(slot);
  const Eigen::Index rank = std::min(a.rows(), a.cols());
  const Eigen::Index left = vectors == Vectors::full ? a.rows() : rank;
  const Eigen::Index right = vectors == Vectors::full ? a.cols() : rank;
  if (rank == 0) return {.u = Dense::Identity(a.rows(), left), .s = {}, .v = Dense::Identity(a.cols(), right)};
  if (!a.allFinite()) {
    return {.u = not_numbers(a.rows(), left), .s = not_numbers(rank, 1), .v = not_numbers(a.cols(), right)};
  }
  if (a.rows() >= a.cols()) return factorize_tall(loops, slot, a, vectors);
  Factors factors = factorize_tall(loops, slot, a.transpose(), vectors);
  factors.u.swap(factors.v);
  return factors;
}

}  // namespace

Kernel svd(const Matrices& matrices, Vectors vectors) {
  return for_each_matrix(matrices, vectors == Vectors::none ? 4 : 20,
                         [vectors, loops = orthogonal_loops()](const MatrixSlot& slot) {
                           auto [u, s, v] = factorize(loops, slot, vectors);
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

Kernel pinv(const Matrices& matrices, double cutoff) {
  return for_each_matrix(matrices, 6, [cutoff, loops = orthogonal_loops()](const MatrixSlot& slot) {
    const Dense a = read_matrix(slot);
    Dense result = a.rows() >= a.cols() ? full_rank_pinv(slot, a, cutoff)
                                        : Dense(full_rank_pinv(slot, a.transpose(), cutoff).transpose());
    if (result.size() == 0) {
      auto [u, s, v] = factorize(loops, slot, Vectors::thin);
      for (Eigen::Index i = 0; i < s.size(); ++i) v.col(i) *= s(i) <= cutoff * s(0) ? 0 : 1 / s(i);
      result = block_product(slot, v, u.transpose());
    }
    write_matrix(slot, 0, result);
  });
}

}  // namespace dodiff::kernels
