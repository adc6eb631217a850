#pragma once

#include <Eigen/SparseCore>
#include <cstdint>
#include <string>

#include "dodiff/error.hpp"
#include "dodiff/sparse.hpp"

/// @file
/// @ingroup derivatives
/// Views a sparse Jacobian or Hessian as an Eigen matrix. A program that includes this header must link `Eigen3::Eigen`
/// itself.

namespace dodiff {

/// A read-only `Eigen::Map` of a column-major sparse matrix, which keeps its arrays alive.
template <Number T>
class SparseMap : public Eigen::Map<const Eigen::SparseMatrix<T>> {
 public:
  /// Views `values` as the entries of `pattern`. Throws unless there is one value of type `T` for each entry.
  SparseMap(const SparsityPattern& pattern, const Tensor& values)
      : Eigen::Map<const Eigen::SparseMatrix<T>>(pattern.rows, pattern.columns, pattern.nonzeros(),
                                                 pattern.column_starts.data<std::int32_t>(),
                                                 pattern.row_indices.data<std::int32_t>(), values.data<T>()),
        pattern_(pattern),
        values_(values) {
    if (values.element_count() != pattern.nonzeros()) {
      throw Error("as_sparse_matrix: the pattern has " + std::to_string(pattern.nonzeros()) +
                  " entries, but the values are " + to_string(values.type()));
    }
  }

 private:
  SparsityPattern pattern_;
  Tensor values_;
};

/// Returns a sparse matrix view of a pattern and the computed values of its entries. Nothing is copied.
template <Number T>
SparseMap<T> as_sparse_matrix(const SparsityPattern& pattern, const Tensor& values) {
  return {pattern, values};
}

}  // namespace dodiff
