#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "dodiff/eigen_scalar.hpp"
#include "dodiff/error.hpp"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup tensors
/// Converts between tensors and Eigen matrices, and lets a matrix hold variables (see eigen_scalar.hpp). A program that
/// includes this header must link `Eigen3::Eigen` itself.

namespace dodiff {

/// An Eigen matrix with the same memory layout as a tensor.
template <Number T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An `Eigen::Map` that keeps its tensor alive.
template <class Matrix>
class TensorMap : public Eigen::Map<Matrix> {
 public:
  /// Views the tensor's elements as a matrix of the given size.
  TensorMap(const Tensor& tensor, Eigen::Index rows, Eigen::Index columns)
      : Eigen::Map<Matrix>(tensor.data<typename Matrix::Scalar>(), rows, columns), tensor_(tensor) {}
  /// Creates another view of the same elements.
  TensorMap(const TensorMap&) = default;

  /// Assignment overwrites the elements, as it does for any `Eigen::Map`.
  using Eigen::Map<Matrix>::operator=;
  /// Copies the elements of `other` into this view.
  TensorMap& operator=(const TensorMap& other) {
    if (this != &other) Eigen::Map<Matrix>::operator=(other);
    return *this;
  }

 private:
  Tensor tensor_;
};

/// Returns a matrix view of a tensor of rank 2. The elements are not copied.
template <Number T>
TensorMap<RowMajorMatrix<T>> as_matrix(const Tensor& tensor) {
  if (tensor.rank() != 2) throw Error("as_matrix: " + to_string(tensor.type()) + " does not have rank 2");
  return {tensor, static_cast<Eigen::Index>(tensor.shape()[0]), static_cast<Eigen::Index>(tensor.shape()[1])};
}

/// Returns a vector view of a tensor of any rank, in row-major order. The elements are not copied.
template <Number T>
TensorMap<Eigen::Matrix<T, Eigen::Dynamic, 1>> as_vector(const Tensor& tensor) {
  return {tensor, static_cast<Eigen::Index>(tensor.element_count()), 1};
}

/// Returns a tensor that shares the memory of a column-major matrix, which is Eigen's default layout. The tensor is the
/// transpose, with shape `[columns, rows]`. The memory must stay valid while the tensor is in use.
template <class Dense>
Tensor borrow_transposed(Dense& dense) {
  static_assert(!Dense::IsRowMajor, "borrow_transposed takes a column-major matrix; use borrow");
  if (dense.innerStride() != 1 || (dense.cols() > 1 && dense.outerStride() != dense.rows())) {
    throw Error("borrow_transposed: the matrix has gaps between its elements; to_tensor makes a copy");
  }
  return Tensor::borrow({dense.cols(), dense.rows()}, dense.data());
}

/// Returns a tensor that shares the memory of a vector (rank 1) or a row-major matrix (rank 2). The memory must stay
/// valid while the tensor is in use.
template <class Dense>
Tensor borrow(Dense& dense) {
  constexpr bool kVector = Dense::IsVectorAtCompileTime != 0;
  static_assert(kVector || Dense::IsRowMajor,
                "tensors are row-major: use a RowMajorMatrix, borrow_transposed, or to_tensor, which copies");
  if (dense.innerStride() != 1 || (!kVector && dense.rows() > 1 && dense.outerStride() != dense.cols())) {
    throw Error("borrow: the matrix has gaps between its elements; to_tensor makes a copy");
  }
  return Tensor::borrow(kVector ? Sizes{dense.size()} : Sizes{dense.rows(), dense.cols()}, dense.data());
}

/// Copies any Eigen matrix, array or expression into a new tensor. A vector gives rank 1, and anything else rank 2.
template <class Dense>
Tensor to_tensor(const Eigen::DenseBase<Dense>& dense) {
  using T = std::remove_const_t<typename Dense::Scalar>;
  const Tensor result = Tensor::empty(dtype_of<T>, {dense.rows(), dense.cols()});
  as_matrix<T>(result) = dense.derived().matrix();
  return Dense::IsVectorAtCompileTime != 0 ? result.reshaped({dense.size()}) : result;
}

}  // namespace dodiff
