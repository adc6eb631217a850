#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "dodiff/error.hpp"
#include "dodiff/tensor.hpp"

// Tensors as Eigen's matrices, and the reverse. A program that includes this header links Eigen3::Eigen itself.
namespace dodiff {

/// A matrix laid out as a tensor is.
template <Number T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// An Eigen::Map that keeps its tensor alive.
template <class Matrix>
class TensorMap : public Eigen::Map<Matrix> {
 public:
  TensorMap(const Tensor& tensor, Eigen::Index rows, Eigen::Index columns)
      : Eigen::Map<Matrix>(tensor.data<typename Matrix::Scalar>(), rows, columns), tensor_(tensor) {}
  TensorMap(const TensorMap&) = default;

  /// As for any Eigen::Map, assignment writes the elements.
  using Eigen::Map<Matrix>::operator=;
  TensorMap& operator=(const TensorMap& other) {
    if (this != &other) Eigen::Map<Matrix>::operator=(other);
    return *this;
  }

 private:
  Tensor tensor_;
};

/// The elements of a tensor of rank 2, not copied.
template <Number T>
TensorMap<RowMajorMatrix<T>> as_matrix(const Tensor& tensor) {
  if (tensor.rank() != 2) throw Error("as_matrix: " + to_string(tensor.type()) + " does not have rank 2");
  return {tensor, tensor.shape()[0], tensor.shape()[1]};
}

/// The elements of a tensor of any rank, in row-major order, not copied.
template <Number T>
TensorMap<Eigen::Matrix<T, Eigen::Dynamic, 1>> as_vector(const Tensor& tensor) {
  return {tensor, tensor.element_count(), 1};
}

/// Eigen's memory as a tensor of the transpose, not copied: [columns, rows] for a column-major matrix, which is
/// Eigen's default. The memory must outlive the tensor's use.
template <class Dense>
Tensor borrow_transposed(Dense& dense) {
  static_assert(!Dense::IsRowMajor, "borrow_transposed takes a column-major matrix; use borrow");
  if (dense.innerStride() != 1 || (dense.cols() > 1 && dense.outerStride() != dense.rows())) {
    throw Error("borrow_transposed: the matrix has gaps between its elements; to_tensor makes a copy");
  }
  return Tensor::borrow({dense.cols(), dense.rows()}, dense.data());
}

/// Eigen's memory as a tensor, not copied: rank 1 for a vector, and rank 2 for a row-major matrix. The memory must
/// outlive the tensor's use.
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

/// A copy of any matrix, array or expression: rank 1 for a vector, else rank 2.
template <class Dense>
Tensor to_tensor(const Eigen::DenseBase<Dense>& dense) {
  using T = std::remove_const_t<typename Dense::Scalar>;
  const Tensor result = Tensor::empty(dtype_of<T>, {dense.rows(), dense.cols()});
  as_matrix<T>(result) = dense.derived().matrix();
  return Dense::IsVectorAtCompileTime != 0 ? result.reshaped({dense.size()}) : result;
}

}  // namespace dodiff
