#pragma once

#include <Eigen/Core>
#include <Eigen/Geometry>
#include <Eigen/LU>
#include <algorithm>
#include <concepts>
#include <span>
#include <type_traits>

#include "dodiff/error.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/cmath.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/special.hpp"

/// @file
/// @ingroup graphs
/// Makes Variable a scalar type of Eigen's matrices and quaternions. eigen.hpp includes this header.

namespace dodiff {

/// Returns a matrix that holds the elements of `x`, each as a variable of rank 0. `x` has the shape
/// `[kRows, kColumns]`. For a row or a column, it may have rank 1.
template <int kRows, int kColumns = 1>
  requires(kRows >= 0 && kColumns >= 0)
Eigen::Matrix<Variable, kRows, kColumns> to_matrix(const Input& x) {
  const bool is_vector = (kRows == 1 || kColumns == 1) && x.shape().has_rank() && x.rank() == 1;
  const Shape shape = is_vector ? Shape{kRows * kColumns} : Shape{kRows, kColumns};
  if (provably_different(x.shape(), shape)) {
    throw Error("to_matrix: " + to_string(x) + " does not have the shape " + to_string(Shape{kRows, kColumns}));
  }
  // The source line stays the caller's.
  const auto input = [](const Variable& variable) { return Input(variable, {}); };
  const Variable elements = reshape(x, kRows * kColumns);
  Eigen::Matrix<Variable, kRows, kColumns> matrix;
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      matrix(row, column) = select(input(elements), 0, (row * kColumns) + column);
    }
  }
  return matrix;
}

/// Joins a matrix, array or expression of scalar variables into one variable. A vector gives rank 1, and anything else
/// rank 2. At least one element must not be a literal.
template <class Dense>
  requires std::same_as<typename Dense::Scalar, Variable>
Variable to_variable(const Eigen::DenseBase<Dense>& dense, SourceLocation where = SourceLocation::current()) {
  const auto& matrix = dense.derived().eval();
  Variables elements;
  elements.reserve(matrix.size());
  for (Eigen::Index row = 0; row < matrix.rows(); ++row) {
    for (Eigen::Index column = 0; column < matrix.cols(); ++column) elements.push_back(matrix(row, column));
  }
  Variable joined = stack(elements, 0, where);
  if (Dense::IsVectorAtCompileTime == 0) joined = reshape({joined, where}, {matrix.rows(), matrix.cols()});
  return joined;
}

}  // namespace dodiff

// What follows tells Eigen about the scalar type, and replaces those of its algorithms that branch on a value.
/// @cond
namespace dodiff::eigen_detail {

template <class Dense>
concept HoldsVariables = std::same_as<typename Eigen::internal::traits<std::remove_cvref_t<Dense>>::Scalar, Variable>;

// Eigen has formulas for matrices up to this size, and pivots beyond it.
constexpr bool needs_pivots(int size) { return size > 4 || size == Eigen::Dynamic; }

// Applies an op to the matrix as one variable, and returns the elements of the result in row-major order.
template <class Dense>
Variables apply_to_matrix(const Dense& dense, Variable (*op)(const Input&)) {
  typename Dense::PlainObject matrix = dense;
  const bool has_graph = std::any_of(matrix.data(), matrix.data() + matrix.size(), [](const Variable& element) {
    return element.defined() && !element.is_literal();
  });
  if (!has_graph && matrix.size() > 0) matrix(0, 0) *= Graph().constant(1.0);
  const Variable result = reshape(op(to_variable(matrix)), -1);
  if (!has_graph) {
    const std::vector<double> numbers = eval(result).to_vector<double>();
    return {numbers.begin(), numbers.end()};
  }
  Variables elements(result.shape()[0].size());
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = select(result, 0, i);
  return elements;
}

// The sum of the squares, or 1 in place of 0, so that dividing by it leaves a zero vector unchanged.
inline Variable nonzero_squared_norm(std::span<const Variable> elements) {
  Variable total = square(elements.front());
  for (const Variable& element : elements.subspan(1)) total += square(element);
  return where(total > 0, total, 1);
}

inline void normalize(std::span<Variable> elements) {
  const Variable norm = sqrt(nonzero_squared_norm(elements));
  for (Variable& element : elements) element /= norm;
}

}  // namespace dodiff::eigen_detail

namespace Eigen {

template <>
struct NumTraits<dodiff::Variable> : GenericNumTraits<dodiff::Variable> {
  // Each operation adds a node. A high cost makes Eigen store a subexpression that it reads twice.
  enum { ReadCost = 1, AddCost = 1000, MulCost = 1000 };
  static Real dummy_precision() { return NumTraits<double>::dummy_precision(); }
};

template <std::floating_point Plain, class Operation>
struct ScalarBinaryOpTraits<dodiff::Variable, Plain, Operation> {
  using ReturnType = dodiff::Variable;
};
template <std::floating_point Plain, class Operation>
struct ScalarBinaryOpTraits<Plain, dodiff::Variable, Operation> {
  using ReturnType = dodiff::Variable;
};

namespace numext {

template <>
inline dodiff::Variable maxi(const dodiff::Variable& x, const dodiff::Variable& y) {
  return maximum(x, y);
}
template <>
inline dodiff::Variable mini(const dodiff::Variable& x, const dodiff::Variable& y) {
  return minimum(x, y);
}

}  // namespace numext

namespace internal {

// Products of every size use the plain formula. Eigen's blocked kernels compare their scalars.
template <class Left, class Right>
  requires dodiff::eigen_detail::HoldsVariables<Left> || dodiff::eigen_detail::HoldsVariables<Right>
struct product_type<Left, Right> {
  enum {
    value = traits<std::remove_cvref_t<Left>>::RowsAtCompileTime == 1 &&
                    traits<std::remove_cvref_t<Right>>::ColsAtCompileTime == 1
                ? InnerProduct
                : CoeffBasedProductMode,
    ret = value,
  };
};

template <dodiff::eigen_detail::HoldsVariables Dense, int kSize>
  requires(dodiff::eigen_detail::needs_pivots(kSize))
struct determinant_impl<Dense, kSize> {
  static dodiff::Variable run(const Dense& matrix) {
    return dodiff::eigen_detail::apply_to_matrix(matrix, dodiff::det).front();
  }
};

template <dodiff::eigen_detail::HoldsVariables Dense, class Result, int kSize>
  requires(dodiff::eigen_detail::needs_pivots(kSize))
struct compute_inverse<Dense, Result, kSize> {
  static void run(const Dense& matrix, Result& result) {
    const dodiff::Variables elements = dodiff::eigen_detail::apply_to_matrix(matrix, dodiff::inverse);
    for (Index i = 0; i < result.size(); ++i) result.coeffRef(i / result.cols(), i % result.cols()) = elements[i];
  }
};

}  // namespace internal

// A member of Eigen's base classes can be replaced only for one derived type at a time.
#define DODIFF_NORMALIZE_WITHOUT_BRANCH(SIZE)                                                                    \
  template <>                                                                                                    \
  inline void MatrixBase<Matrix<dodiff::Variable, (SIZE), 1>>::normalize() {                                     \
    dodiff::eigen_detail::normalize({derived().data(), (SIZE)});                                                 \
  }                                                                                                              \
  template <>                                                                                                    \
  inline const Matrix<dodiff::Variable, (SIZE), 1> MatrixBase<Matrix<dodiff::Variable, (SIZE), 1>>::normalized() \
      const {                                                                                                    \
    PlainObject result = derived();                                                                              \
    result.normalize();                                                                                          \
    return result;                                                                                               \
  }
// NOLINTBEGIN(readability-const-return-type): Eigen declares it so.
DODIFF_NORMALIZE_WITHOUT_BRANCH(2)
DODIFF_NORMALIZE_WITHOUT_BRANCH(3)
DODIFF_NORMALIZE_WITHOUT_BRANCH(4)
// NOLINTEND(readability-const-return-type)
#undef DODIFF_NORMALIZE_WITHOUT_BRANCH

template <>
inline Quaternion<dodiff::Variable> QuaternionBase<Quaternion<dodiff::Variable>>::inverse() const {
  const dodiff::Variable size = dodiff::eigen_detail::nonzero_squared_norm({coeffs().data(), 4});
  return {w() / size, -x() / size, -y() / size, -z() / size};
}

}  // namespace Eigen
/// @endcond
